"""An index opened for searching: what esstack's own indices and other people's have in common."""

import logging
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, TypeVar

from esstack.core import AttributeType, Judgments, Product, Request, TextKind, TextStyle
from esstack.core.errors import DataError
from esstack.core.languages import language_of
from esstack.core.progress import log
from esstack.core.rate_limiter import RateLimiter
from esstack.index.connection import Client
from esstack.index.fields import Field, filter_clauses
from esstack.index.reading import multi_search
from esstack.index.requests import NOTHING, Json, all_of
from esstack.index.words.analysis import FUNCTION_WORDS
from esstack.index.words.word_forms import QueryWord, word_forms

T = TypeVar("T")
BATCH = 16
MOST_REQUIRED_WORDS = 30
LABELS = ("size", "color", "colour", "talla", "taille", "taglia", "maat", "grösse", "groesse", "farbe")
Encode = Callable[[list[str]], Any]


@dataclass(frozen=True)
class Vectors:
    field: str
    model: str
    query_prompt: str | None
    """None leaves it to the model."""
    similarity: str

    def cosine(self, score: float) -> float:
        """From a kNN hit's score, for vectors of unit length."""
        if self.similarity == "l2_norm":
            return max(1.5 - 0.5 / score, -1)
        if self.similarity == "max_inner_product":
            return score - 1 if score >= 1 else max(1 - 1 / score, -1)
        return 2 * score - 1


@dataclass
class SearchIndex(ABC):
    client: Client
    name: str
    target: str
    """What requests are sent to."""
    kind: TextKind
    locales: tuple[str, ...]
    text_style: TextStyle
    id_field: str
    fields: Mapping[str, Field]
    vectors: Vectors | None
    shards: int
    queries_per_second: float | None = field(default=None, kw_only=True, repr=False)
    """For commands that send many."""
    _told: set[str] = field(default_factory=set, init=False, compare=False, repr=False)

    internal_fields: ClassVar[Sequence[str]] = ()
    """Of no use to an application."""
    keeps_words_whole: ClassVar[bool] = False
    """Whether the terms of `word_fields` are known to be the words as written."""

    @property
    @abstractmethod
    def word_fields(self) -> list[str]:
        """The text fields, the title's first."""

    @property
    @abstractmethod
    def name_fields(self) -> dict[str, str]:
        """The searchable fields that hold the title, brand, color and category."""

    @property
    def name_doc_values(self) -> dict[str, str]:
        """Where the same are kept whole, if they are. That is far quicker to read than a source with a vector."""
        return {}

    @property
    @abstractmethod
    def attributes(self) -> Mapping[str, AttributeType]:
        """The fields that a product has beside its text."""

    @abstractmethod
    def lexical_query(self, request: Request, weights: Mapping[str, float], *, analysed: bool = True) -> Json:
        """Without `analysed`, it is for an application that sends the text as it was typed."""

    def language(self, locale: str = "") -> str:
        return language_of(locale or self.locales[0])

    def words_of(self, text: str, locale: str = "") -> list[QueryWord]:
        """Those that a product must have to match."""
        language = self.language(locale)
        # In "size small" the field's name is no word of the product's.
        optional = {*FUNCTION_WORDS.get(language, ()), *LABELS}
        words = word_forms(language).of_query(text)
        return ([word for word in words if word.text not in optional] or words)[:MOST_REQUIRED_WORDS]

    @abstractmethod
    def with_word(self, word: QueryWord, locale: str, fields: Collection[str]) -> Json:
        """A clause for the products that have it in one of these: fields of `lexical_weights`, or their groups.

        The groups are `all`; `values`, which are brand, color and the searched attributes; and `names`, which
        add the title and category to those.
        """

    def having(self, text: str, locale: str = "", fields: Collection[str] = ("all",)) -> Json:
        """A clause for the products that have all of the text's words."""
        return all_of([self.with_word(word, locale, fields) for word in self.words_of(text, locale)])

    def with_beginning(self, start: str, locale: str) -> Json:
        """For those with a word in `name_fields` that begins so. Each field analyses it in its own way."""
        fields = list(self.name_fields.values())
        return {"multi_match": {"query": start, "fields": fields, "type": "bool_prefix", "operator": "and"}}

    def with_code(self, beginning: str, locale: str) -> Json:
        """For the products that have a code, or a part of one, which begins so. It has no separators."""
        return NOTHING

    def of_kind(self, word: QueryWord, locale: str) -> Json:
        """For those whose category says that they are one: "case" for Phone Cases."""
        return NOTHING

    def made_for(self, word: QueryWord, locale: str) -> Json:
        """For those that are none, but go with one: "phone" for Phone Cases."""
        return NOTHING

    @abstractmethod
    def field_queries(self, request: Request) -> dict[str, Json]:
        """A lexical query for each text field alone."""

    @abstractmethod
    def check_encoder(self, model: str, weights_hash: str, encode: Encode, document_prompt: str) -> None:
        """Raises unless this is the model that made the index's vectors."""

    @abstractmethod
    def fetch(self, wanted: Sequence[tuple[Request, Sequence[str]]]) -> list[dict[str, Product]]:
        """For each (request, ids), those products by id; all in one round trip."""

    @abstractmethod
    def products(self) -> Iterator[Product]: ...

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """What tells this index's content from another's, for the record of a result."""

    @abstractmethod
    def lexical_weights(
        self, field_weights: Mapping[str, float], text_fields: Sequence[str]
    ) -> Mapping[str, float]:
        """For `lexical_query`, from whichever of the two settings applies to this index."""

    @property
    def has_word_forms(self) -> bool:
        """Whether `having` is known to find a product by any word of its text."""
        return False

    @property
    def variant_fields(self) -> Sequence[str]:
        return ()

    @property
    def searched_attributes(self) -> Sequence[str]:
        """Those whose words count among a product's text."""
        return ()

    def stored_judgments(self) -> Judgments | None:
        return None

    @cached_property
    def key(self) -> str:
        """Equal for indices that answer alike."""
        return repr(self)

    def batches(self, queries: Iterable[T], size: int = BATCH) -> Iterator[list[T]]:
        """One query at a time and no faster than `queries_per_second`, where that is set."""
        rest, sent = iter(queries), -1
        while batch := list(islice(rest, 1 if self.queries_per_second else size)):
            if sent != self.client.requests_sent:  # A cache may have answered the last one.
                self._limiter.wait()
            sent = self.client.requests_sent
            yield batch

    @cached_property
    def _limiter(self) -> RateLimiter:
        return RateLimiter(self.queries_per_second)

    def announce(self) -> None:  # noqa: B027
        """Says how its fields were understood, where that was a guess."""

    def tell(self, notice: str, level: int = logging.INFO) -> None:
        """Once, however many pipelines are built on this index."""
        if notice not in self._told:
            self._told.add(notice)
            log.log(level, "%s", notice)

    def count(self) -> int:
        return int(self.client.count(index=self.target)["count"])

    def restrictions(self, request: Request) -> list[Json]:
        """The filters that every retriever applies before it ranks."""
        filters = filter_clauses(request.filters, self.fields, request.scope)
        if request.candidates is not None:
            filters.append(self.by_id(request.candidates))
        return filters

    def by_id(self, ids: Sequence[str]) -> Json:
        field = self.fields.get(self.id_field)
        return {"terms": {self.id_field: field.possible_codes(ids) if field else list(ids)}}

    def present(self, request: Request) -> set[str]:
        """Which of the request's candidates the index holds."""
        body = {"query": {"bool": {"filter": self.restrictions(request)}}}
        return set(self.search([(request, body | self.one_of_each(request.candidates or ()), 0)])[0])

    def one_of_each(self, ids: Sequence[str]) -> Json:
        """Search options under which each of these products has a hit."""
        return {"size": len(ids)}

    def search(self, searches: Sequence[tuple[Request, Json, int]]) -> list[dict[str, float]]:
        """For each (request, body, size), scores by product id in the server's order; all in one round trip."""
        options = {"track_total_hits": False} | self.ids_only()
        hit_lists = multi_search(
            self.client,
            [
                (
                    f"the search for '{request.text[:200]}'",
                    self.header(request),
                    {"size": size} | body | options,
                )
                for request, body, size in searches
            ],
        )
        found: list[dict[str, float]] = [{} for _ in hit_lists]
        for scores, hits in zip(found, hit_lists, strict=True):
            for hit in hits:
                scores.setdefault(self.id_of(hit), hit["_score"] or 0.0)  # Variants may share an id.
        return found

    def tie_break(self) -> Json:
        """Options that decide which of equally good hits make the cut."""
        return {}

    @property
    def last_sort_key(self) -> Json:
        """So that no tie is left to chance, and pages neither repeat nor skip."""
        return {"_doc" if self.id_field == "_id" else self.id_field: "asc"}

    def ids_only(self) -> Json:
        """Loading stored fields would take longer than the search, so ids come from doc values where they can."""
        return (
            {"_source": False}
            if self.id_field == "_id"
            else {"stored_fields": "_none_", "docvalue_fields": [self.id_field]}
        )

    def id_of(self, hit: Json) -> str:
        if self.id_field == "_id":
            return str(hit["_id"])
        if self.id_field not in hit.get("fields", {}):
            raise DataError(
                f"A document of '{self.name}' has no {self.id_field}. Name an id field that all have."
            )
        return str(hit["fields"][self.id_field][0])

    def header(self, request: Request) -> Json:
        # Replicas hold different HNSW graphs: one query always goes to the same ones, so it repeats itself.
        header = {"index": self.target, "preference": f"q{zlib.crc32(request.text.encode())}"}
        if self.shards > 1:
            header["search_type"] = "dfs_query_then_fetch"  # BM25 from the whole index's statistics.
        return header
