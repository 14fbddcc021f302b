"""The only way in which a product's text reaches a language model."""

import unicodedata

from esstack.core import TEXT_FIELDS, Product
from esstack.core.settings.sections import PromptSettings
from esstack.models.text import model_text

CHARACTERS_PER_WORD = 10  # What a word counts for in text that has no spaces.
QUERY_WORDS = 100

# Square brackets mark candidates, and angle brackets the special tokens of chat templates.
DEFUSED = str.maketrans("[]【】<>", "()()‹›")


def as_data(text: str, words: int) -> str:
    """The first words, on one line, with nothing that could pass for the prompt's own structure."""
    limit = words * CHARACTERS_PER_WORD
    plain = unicodedata.normalize("NFKC", " ".join(text.split(maxsplit=words)[:words])[:limit])
    return "".join(filter(str.isprintable, plain.translate(DEFUSED)))[:limit]


def llm_text(product: Product, settings: PromptSettings) -> str:
    """At most `llm_words` words, from `llm_fields` alone."""
    shown = Product("", **{name: product.value(name) for name in TEXT_FIELDS if name in settings.llm_fields})
    values = {name: product.value(name) for name in settings.llm_fields if name not in TEXT_FIELDS}
    facts = "".join(f"{name}: {value}; " for name, value in values.items() if value is not None)
    return as_data(facts + model_text(shown, settings.text_style), settings.llm_words)
