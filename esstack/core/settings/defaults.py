"""The settings whose default depends on the text: its language, and products or passages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from esstack.core import TEXT_FIELDS, TextKind
from esstack.core.languages import language_of
from esstack.core.settings import Settings
from esstack.core.settings.sections import RetrievalSettings

ENGLISH_MODELS: dict[str, Any] = {
    "encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
MULTILINGUAL_MODELS: dict[str, Any] = {
    "encoder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "reranker": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
}
BUDGETS: dict[TextKind, dict[str, Any]] = {
    "products": {
        "embed_tokens": 96,
        "field_weights": {"all": 1.0, "title": 1.0},
        "rerank_depth": 30,
        "rerank_tokens": 28,
        "blend": 0.5,
        "neighbour_weight": 0.75,
        "negation_weight": 2.5,
        "condense": True,
        "understand": ["spelling", "constraints", "codes", "negation"],
    },
    "passages": {
        "embed_tokens": 256,
        "field_weights": {"all": 1.0, "title": 0.25},
        "rerank_depth": 20,
        "rerank_tokens": 192,
        "blend": 0.3,
        "neighbour_weight": 0.0,
        "negation_weight": 0.0,
        "condense": False,
        "understand": ["spelling", "negation"],
    },
}


@dataclass(frozen=True)
class TextDefaults:
    encoder: str
    reranker: str
    embed_tokens: int
    field_weights: Mapping[str, float]
    rerank_depth: int
    rerank_tokens: int
    blend: float
    neighbour_weight: float
    negation_weight: float
    condense: bool
    understand: Sequence[str]


def text_defaults(settings: Settings, kind: TextKind, locales: Sequence[str]) -> TextDefaults:
    """What the user set, else what suits the text."""
    english = all(language_of(locale) == "en" for locale in locales)
    defaults = BUDGETS[kind] | (ENGLISH_MODELS if english else MULTILINGUAL_MODELS)
    if not english:  # A multilingual vocabulary needs more tokens for the same words.
        defaults["rerank_tokens"] = max(defaults["rerank_tokens"], 48)
    if not {language_of(locale) for locale in locales} & {"en", "es"}:
        defaults["negation_weight"] = 0.0  # Elsewhere "no" and "sin" are other words.
    if settings.template:  # The user's own query is measured on what their shoppers type.
        defaults["understand"] = ["negation"]
    chosen = defaults | settings.model_dump(include=set(defaults), exclude_none=True)
    if chosen["field_weights"].keys().isdisjoint({"all", *TEXT_FIELDS}):
        chosen["field_weights"] = defaults["field_weights"] | chosen["field_weights"]  # Columns come besides.
    if not chosen["negation_weight"]:
        chosen["understand"] = [name for name in chosen["understand"] if name != "negation"]
    return TextDefaults(**chosen)


@dataclass(frozen=True)
class Floor:
    """Cosines that tell a kNN hit from a mere neighbour."""

    each: float
    without_words: float
    """What the best hit needs when no product has any of the query's words."""
    sold: float
    """What it needs for a product to match without them all: then the catalogue has such things."""
    sold_if_named: float
    """The same, for a product that is named as the query's subject."""
    covered: float
    """The same for passages, which are less like their queries."""


# Models differ too much for one pair of values to serve: E5 gives 0.7 to anything.
FLOORS = {
    models["encoder"]: Floor(0.2, 0.45, 0.5, 0.42, 0.3) for models in (ENGLISH_MODELS, MULTILINGUAL_MODELS)
}


def similarity_floor(settings: RetrievalSettings, encoder: str) -> Floor | None:
    given = settings.min_similarity
    return FLOORS.get(encoder) if given is None else Floor(*[given] * len(fields(Floor)))


def dense_share(settings: RetrievalSettings, encoder: str) -> float:
    """The small multilingual encoder is far weaker than BM25 on products, and an equal vote drags fusion down."""
    usual = 0.2 if encoder == MULTILINGUAL_MODELS["encoder"] else 0.5
    return usual if settings.dense_weight is None else settings.dense_weight
