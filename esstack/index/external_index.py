"""An index that someone else built. It is only ever read, with its own analyzers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from esstack.core import LIST_FIELDS, LIST_SEPARATOR, TEXT_FIELDS, AttributeType, Product, Request, TextKind
from esstack.core.errors import ModelError, UsageError
from esstack.core.field_names import PASSAGE_NAMES, column_name
from esstack.core.progress import log
from esstack.core.settings import Settings
from esstack.core.settings.sections import MAX_DEPTH
from esstack.data.cleaning import clean
from esstack.index.connection import Client
from esstack.index.external_mapping import ExternalMapping
from esstack.index.reading import multi_search, scan
from esstack.index.requests import NOTHING, Json, any_of, filtered, multi_match, word_match
from esstack.index.search_index import Encode, SearchIndex, Vectors
from esstack.index.template import load_templates
from esstack.index.terms import NAMING_FIELDS, VALUE_FIELDS
from esstack.index.words.word_forms import QueryWord

GENTLE_RATE = 10  # Queries a second, since the index may be serving shoppers.
CHECKED_DOCUMENTS = 6
SHORTEST_STEM, LONGEST_ENDING = 5, 3
# Lower than for esstack's own indices, since the text that was embedded can only be guessed.
SAME_MODEL_COSINE = 0.9


@dataclass
class ExternalIndex(SearchIndex):
    searched: list[str]
    parts: dict[str, list[str]]
    """The fields that make up each part of a product."""
    members: int
    """The indices behind the name."""
    unread: list[str]
    unsearchable: set[str]
    doubtful: list[str]
    """Subfields that a template searches and the mapping does not list."""

    @classmethod
    def of(cls, client: Client, name: str, mappings: Sequence[Json], settings: Settings) -> "ExternalIndex":
        mapping = ExternalMapping(name, mappings)
        templates = load_templates(settings)
        doubtful = mapping.check(templates)
        templated = [path for template in templates for path, for_text in template.fields.items() if for_text]
        searched, parts = mapping.text_fields(settings.text_fields, templated)
        parts = {role: paths for role, paths in parts.items() if paths}
        fields = mapping.fields()
        fields = {role: fields[parts[role][0]] for role in LIST_FIELDS if role in parts} | fields
        category = fields.get("category")
        fields = {name: replace(f, is_tree=True) if f == category else f for name, f in fields.items()}
        vectors = None
        if settings.vector_field:
            leaf = mapping.leaf(settings.vector_field, "vector", ["dense_vector"])
            if leaf.get("element_type", "float") in ("byte", "bit"):
                raise UsageError(
                    f"'{settings.vector_field}' holds {leaf['element_type']}s; only float vectors work."
                )
            if not settings.encoder:
                raise UsageError(f"Name the model that made '{settings.vector_field}' with --encoder.")
            similarity = leaf.get("similarity", "cosine")
            vectors = Vectors(settings.vector_field, settings.encoder, settings.query_prompt, similarity)
        reads_as_passage = {path for paths in parts.values() for path in paths} & PASSAGE_NAMES
        kind: TextKind = (
            "passages" if reads_as_passage and not {"price", "brand"} & set(fields) else "products"
        )
        # Shards are left as 1: the user's own searches do not gather statistics across them either.
        return cls(
            client, name, name, settings.kind or kind, (settings.locale,), "plain",
            mapping.id_path(settings.id_field), fields, vectors, 1, searched, parts, len(mappings), mapping.unread(),
            mapping.unsearchable(), doubtful, queries_per_second=settings.queries_per_second or GENTLE_RATE,
        )  # fmt: skip

    @property
    def word_fields(self) -> list[str]:
        return [field.partition("^")[0] for field in self._indexed()]

    @property
    def name_fields(self) -> dict[str, str]:
        searched = self.word_fields
        named = {role: self.parts[role][0] for role in NAMING_FIELDS if role in self.parts}
        # A field may be searched through a subfield, such as name.english.
        return {
            role: path
            for role, path in named.items()
            if any(f"{s}.".startswith(f"{path}.") for s in searched) and path not in self.unsearchable
        }

    def announce(self) -> None:
        log.info("%s", self.describe())

    def describe(self) -> str:
        taken = "; ".join(f"{', '.join(paths)} -> {role}" for role, paths in self.parts.items())
        return (
            f"esstack did not make '{self.name}', and only reads it. Fields: {self.id_field} -> id; {taken}."
            + (f" Not read, for their type: {', '.join(self.unread)}." if self.unread else "")
            + "".join(
                f" The template's '{path}' is not in the mapping, and may match nothing."
                for path in self.doubtful
            )
        )

    @property
    def attributes(self) -> dict[str, AttributeType]:
        return {name: self.fields[path].kind for path, name in self._attribute_names().items()}

    def lexical_weights(
        self, field_weights: Mapping[str, float], text_fields: Sequence[str]
    ) -> Mapping[str, float]:
        fields = (field.partition("^") for field in self._indexed(text_fields))
        try:
            return {name: float(boost or 1) for name, _, boost in fields}
        except ValueError:
            raise UsageError("In --text-fields, a boost is a number, as in name^2.") from None

    def lexical_query(self, request: Request, weights: Mapping[str, float], *, analysed: bool = True) -> Json:
        return multi_match(
            request.text, [f"{name}^{boost:g}".removesuffix("^1") for name, boost in weights.items()]
        )

    def with_word(self, word: QueryWord, locale: str, fields: Collection[str]) -> Json:
        def searched(roles: Sequence[str]) -> list[str]:
            return [
                path for path in self.word_fields if any(path in self.parts.get(role, ()) for role in roles)
            ]

        groups = {
            "all": self.word_fields,
            "names": searched(NAMING_FIELDS) or self.word_fields,
            "values": searched(VALUE_FIELDS),
        }
        paths = [path for name in fields for path in groups.get(name, [name])]
        return word_match(word.text, paths) if paths else NOTHING

    def with_beginning(self, start: str, locale: str) -> Json:
        # An analyzer may drop "a" as a stop word, and have cut "charging" to "charg".
        stem = start[: max(SHORTEST_STEM, len(start) - LONGEST_ENDING)]
        cut = [
            {"prefix": {path: {"value": stem, "case_insensitive": True}}}
            for path in self.name_fields.values()
        ]
        return any_of([super().with_beginning(start, locale), *cut]) if cut else NOTHING

    def field_queries(self, request: Request) -> dict[str, Json]:
        return {field: multi_match(request.text, [field]) for field in self.word_fields}

    def fetch(self, wanted: Sequence[tuple[Request, Sequence[str]]]) -> list[dict[str, Product]]:
        """By a search, which unlike a get works through an alias of several indices and with custom routing."""
        # With the request's filters, so that of several variants one that matched is read.
        bodies = [
            self._product_options()
            | self.one_of_each(ids)
            | {"query": filtered(self.by_id(ids), self.restrictions(request))}
            for request, ids in wanted
            if ids
        ]
        searches = [("to fetch products", {"index": self.target}, body) for body in bodies]
        replies = iter(multi_search(self.client, searches))
        return [{p.id: p for p in map(self._product, next(replies))} if ids else {} for _, ids in wanted]

    def products(self) -> Iterator[Product]:
        return map(
            self._product,
            scan(self.client, self.target, source=False, fields=self._product_options()["fields"]),
        )

    def check_encoder(self, model: str, weights_hash: str, encode: Encode, document_prompt: str) -> None:
        """Embeds a few documents again, from each text that their vectors may have been made of."""
        assert self.vectors
        field = self.vectors.field
        options = self._product_options()
        body = options | {
            "query": {"exists": {"field": field}},
            "size": CHECKED_DOCUMENTS,
            "fields": [*options["fields"], field],
        }
        (hits,) = multi_search(self.client, [("to read some vectors", {"index": self.target}, body)])
        hits = [hit for hit in hits if field in hit.get("fields", {})]
        if not hits:
            raise ModelError(
                f"No vector can be read from '{field}', so its model cannot be checked. Leave it out."
            )
        stored = np.array([hit["fields"][field] for hit in hits], np.float32).reshape(len(hits), -1)
        best = 0.0
        for texts in zip(*map(_likely_texts, map(self._product, hits)), strict=True):
            vectors = encode([document_prompt + text for text in texts])
            if vectors.shape != stored.shape:
                raise ModelError(
                    f"'{model}' gives {vectors.shape[1]} dimensions, but '{field}' has {stored.shape[1]}. "
                    "Name the model that made it with --encoder."
                )
            lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(stored, axis=1)
            best = max(best, float(np.median((vectors * stored).sum(axis=1) / lengths)))
            if best >= SAME_MODEL_COSINE:
                log.info("'%s' reproduces the vectors in '%s' (cosine %.2f).", model, field, best)
                return
        raise ModelError(
            f"'{model}' does not reproduce the vectors in '{field}' (cosine {best:.2f} at best). Name the model "
            "that made them with --encoder, the fields that it read with --text-fields, and any document_prompt."
        )

    def provenance(self) -> dict[str, Any]:
        return {"data_hash": f"unknown; {self.count()} documents", "searched": self.searched}

    def one_of_each(self, ids: Sequence[str]) -> Json:
        if self.id_field == "_id":
            return {"size": min(len(ids) * self.members, MAX_DEPTH)}
        return {"size": len(ids), "collapse": {"field": self.id_field}}

    def _indexed(self, text_fields: Sequence[str] = ()) -> list[str]:
        fields = [
            field
            for field in text_fields or self.searched
            if field.partition("^")[0] not in self.unsearchable
        ]
        if not fields:
            raise UsageError(
                f"'{self.name}' stores {', '.join(self.searched)} with `index: false`, so there is nothing to "
                "search. Add an indexed field to --text-fields."
            )
        return fields

    def _attribute_names(self) -> dict[str, str]:
        used = {*self.parts, *(path for paths in self.parts.values() for path in paths)}
        names = {
            path: column_name(path)
            for path, f in self.fields.items()
            if path not in used and f.path != self.id_field
        }
        return {
            path: f"{name}_field" if name in ("id", "locale", "attributes", *TEXT_FIELDS) else name
            for path, name in names.items()
        }

    def _product_options(self) -> Json:
        dates = {"format": "strict_date_optional_time"}
        wanted = [
            {"field": path} | (dates if field.kind == "date" else {}) for path, field in self.fields.items()
        ]
        return {
            "_source": False,
            "fields": wanted + [{"field": self.id_field}] * (self.id_field not in ("_id", *self.fields)),
        }

    def _product(self, hit: Json) -> Product:
        values = hit.get("fields", {})
        text: dict[str, Any] = {
            role: clean(
                (LIST_SEPARATOR if role in LIST_FIELDS else " ").join(
                    str(value) for path in paths for value in values.get(path, ())
                )
            )
            for role, paths in self.parts.items()
        }
        attributes = {
            name: values[path][0] if len(values[path]) == 1 else values[path]
            for path, name in self._attribute_names().items()
            if path in values
        }
        return Product(self.id_of(hit), locale=self.locales[0], attributes=attributes, **text)


def _likely_texts(product: Product) -> list[str]:
    body = product.description or product.bullets
    return [product.text(), product.title, f"{product.title} {body}", body]
