"""An index that esstack built."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from esstack.core import LIST_FIELDS, TEXT_FIELDS, AttributeType, Judgments, Product, Request
from esstack.core.errors import UsageError
from esstack.core.field_names import column_name
from esstack.core.products import HIDDEN
from esstack.core.progress import log
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.fields import VARIANT_DOCS, VARYING
from esstack.index.mappings import CATEGORY_PATHS, PRODUCT_FIELDS, filterable_fields, to_product
from esstack.index.reading import get_sources, scan
from esstack.index.record import FORMAT, IndexConfig
from esstack.index.requests import Json, any_of
from esstack.index.search_index import Encode, SearchIndex, Vectors
from esstack.index.stored_judgments import load_judgments
from esstack.index.term_queries import TermQueries, original_text_query
from esstack.index.terms import term_path
from esstack.index.words.analysis import without_accents
from esstack.index.words.word_forms import QueryWord

SHORTEST_STEM = 3


@dataclass
class ManagedIndex(SearchIndex):
    """Bound to one build, so that a swap of the alias cannot mix two builds in one ranking."""

    build: Build
    keeps_words_whole = True
    internal_fields = "vector", "terms", "keys", CATEGORY_PATHS, VARYING, VARIANT_DOCS

    @property
    def word_fields(self) -> list[str]:
        return list(TEXT_FIELDS)

    @property
    def name_fields(self) -> dict[str, str]:
        return {name: name for name in ("title", *LIST_FIELDS)}

    @property
    def name_doc_values(self) -> dict[str, str]:
        listed = {name: self.fields[name].path for name in LIST_FIELDS}
        return {"title": "title.whole", **listed} if self.recipe.format > 1 else {}

    @classmethod
    def of(cls, client: Client, build: Build) -> "ManagedIndex":
        recipe = build.record.recipe
        embedding = recipe.embedding
        vectors = Vectors("vector", embedding.model, embedding.query_prompt, embedding.similarity)
        return cls(
            client, build.record.name, build.index, recipe.kind, recipe.locales, recipe.text_style, "id",
            filterable_fields(recipe), vectors, recipe.shards, build,
        )  # fmt: skip

    @property
    def recipe(self) -> IndexConfig:
        return self.build.record.recipe

    @property
    def attributes(self) -> Mapping[str, AttributeType]:
        return self.recipe.attributes

    @property
    def has_word_forms(self) -> bool:
        return self.recipe.has_word_forms

    @property
    def variant_fields(self) -> Sequence[str]:
        return self.recipe.variant_fields

    @property
    def searched_attributes(self) -> Sequence[str]:
        return self.recipe.searched_attributes

    def announce(self) -> None:
        if self.recipe.format < FORMAT:
            _suggest_upgrade(self.name, self.target)

    def restrictions(self, request: Request) -> list[Json]:
        locale = (
            [{"term": {"locale": self.recipe.locale_for(request.locale)}}] if len(self.locales) > 1 else []
        )
        hides = self.recipe.format > 1 and self.attributes.get(HIDDEN) == "boolean"
        shown = [{"bool": {"must_not": {"term": {self.fields[HIDDEN].path: True}}}}] if hides else []
        return [*locale, *shown, *super().restrictions(request)]

    def lexical_weights(
        self, field_weights: Mapping[str, float], text_fields: Sequence[str]
    ) -> Mapping[str, float]:
        known = ("all", *TEXT_FIELDS, *self.recipe.text_attributes)
        if unknown := [name for name in field_weights if column_name(name) not in known]:
            upgrade = " To weigh other columns, run `esstack upgrade`." * (self.recipe.format == 1)
            listed = ", ".join(known)
            raise UsageError(
                f"field_weights names '{unknown[0]}'. This index has text in: {listed}.{upgrade}"
            )
        return {column_name(name): weight for name, weight in field_weights.items() if weight}

    def lexical_query(self, request: Request, weights: Mapping[str, float], *, analysed: bool = True) -> Json:
        if not analysed and self.recipe.analysis != "server":
            return original_text_query(request.text, weights)
        return self._terms(request.locale).scoring(request.text, weights)

    def with_word(self, word: QueryWord, locale: str, fields: Collection[str]) -> Json:
        return self._terms(locale).with_word(word, fields)

    def with_beginning(self, start: str, locale: str) -> Json:
        as_written = super().with_beginning(start, locale)
        if len(start) < SHORTEST_STEM or not start.isalpha():
            return as_written
        # The terms have no accents, but neither have they endings.
        stem = {"prefix": {term_path("title", self.language(locale)): without_accents(start)}}
        return any_of([as_written, stem, self.having(start, locale, ["names"])])

    def with_code(self, beginning: str, locale: str) -> Json:
        return self._terms(locale).with_code(beginning)

    def of_kind(self, word: QueryWord, locale: str) -> Json:
        return self._terms(locale).of_kind(word)

    def made_for(self, word: QueryWord, locale: str) -> Json:
        return self._terms(locale).made_for(word)

    def _terms(self, locale: str) -> TermQueries:
        return TermQueries(self.recipe, self.recipe.locale_for(locale))

    def stored_judgments(self) -> Judgments | None:
        return load_judgments(self.client, self.build)

    def field_queries(self, request: Request) -> dict[str, Json]:
        return {name: self.lexical_query(request, {name: 1}) for name in ("all", *TEXT_FIELDS)}

    def tie_break(self) -> Json:
        # Else it is the order of loading, which differs from build to build.
        return {"sort": ["_score", "id"]}

    def check_encoder(self, model: str, weights_hash: str, encode: Encode, document_prompt: str) -> None:
        self.recipe.embedding.check(model, weights_hash, encode)

    def fetch(self, wanted: Sequence[tuple[Request, Sequence[str]]]) -> list[dict[str, Product]]:
        keys = [
            {id: self.recipe.document_id(id, self.recipe.locale_for(request.locale)) for id in ids}
            for request, ids in wanted
        ]
        distinct = list({key: None for by_id in keys for key in by_id.values()})
        sources = get_sources(self.client, self.target, distinct, PRODUCT_FIELDS)
        return [
            {id: to_product(sources[key]) for id, key in by_id.items() if key in sources} for by_id in keys
        ]

    def products(self) -> Iterator[Product]:
        return (to_product(hit["_source"]) for hit in scan(self.client, self.target, source=PRODUCT_FIELDS))

    def provenance(self) -> dict[str, Any]:
        recipe = self.recipe.model_dump(mode="json", exclude={"embedding": {"probe"}}, exclude_defaults=True)
        return {"data_hash": self.build.record.data_hash, "recipe": recipe}


@cache
def _suggest_upgrade(name: str, build: str) -> None:
    """Once for each build, however often it is opened."""
    log.info(
        "'%s' is in an earlier format, which misses some of what shoppers type. `esstack upgrade --index %s` "
        "mends that, with no source file and no new embeddings.",
        name,
        name,
    )
