"""The rewriters that the settings ask for, in the order that they run."""

from collections.abc import Callable
from typing import Any

from esstack.defaults import Choices
from esstack.elastic.index import SearchIndex
from esstack.settings import Settings
from esstack.understanding.codes import Codes
from esstack.understanding.constraints import Constraints
from esstack.understanding.names import Names
from esstack.understanding.negation import Negations
from esstack.understanding.spelling import Spelling

# Constraints go before negation, which would take "no more than $20" for its own.
REWRITERS: dict[str, Callable[[SearchIndex], Any]] = {
    "spelling": Spelling,
    "constraints": lambda index: Constraints(index.fields),
    "codes": Codes,
    "names": Names,
    "negation": lambda index: Negations(),
}


def rewriters_for(index: SearchIndex, settings: Settings, choices: Choices) -> list[Any]:
    chosen = {name: make(index) for name, make in REWRITERS.items() if name in choices.understand}
    rewriters = list(chosen.values())
    if settings.synonyms:
        from esstack.data.synonym_files import read_synonyms
        from esstack.data.tables.table import Dialect
        from esstack.understanding.synonyms import Synonyms

        meanings = read_synonyms(settings.synonyms, Dialect.of(settings, index.locales[0]))
        if "spelling" in chosen:  # An abbreviation in that file is no typing error.
            chosen["spelling"].exempt = {word for phrase in meanings for word in phrase}
        rewriters.insert(len(chosen.keys() & {"spelling", "constraints"}), Synonyms(meanings))
    if settings.llm_rewrite:
        from esstack.understanding.by_llm import llm_rewriters

        rewriters += llm_rewriters(settings, settings.kind or index.kind)
    return rewriters
