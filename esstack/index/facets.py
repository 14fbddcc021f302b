"""Counts the values of fields among a search's matches. Each count is the total that its filter leads to."""

import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any

from esstack.core import Request
from esstack.core.filters import parse_filter
from esstack.index.buckets import ALL_RANGES, EVERYTHING, NARROW_RANGES, Range, choose_buckets
from esstack.index.fields import BOOLEANS, VARIANT_DOCS, Field, exact_field, find_field, variant_clauses
from esstack.index.mappings import CATEGORY_PATHS
from esstack.index.requests import Json, all_of, none_of
from esstack.index.search_index import SearchIndex
from esstack.index.words.spellings import PATH_SEPARATOR, lineage, path_parts

MOST_VALUES = 1000
"""How many values are read where counts are put together from several of the server's."""
SPARE_VALUES = 40
"""Read beyond twice those shown, since the commonest keys and the commonest spellings differ a little."""


class FacetSearch:
    """`matching` is a clause for the match set without the request's restrictions.

    A field's own filters do not narrow its facet, so that a shopper can choose several of its values.
    """

    def __init__(
        self, index: SearchIndex, request: Request, matching: Json, names: Sequence[str], size: int
    ) -> None:
        fields = {name: exact_field(name, index.fields) for name in names}
        shared = _without_filters_on(fields.values(), request, index)
        self._facets = {name: _kind_of(field)(index, request, name, size) for name, field in fields.items()}
        aggregations: Json = {}
        for number, facet in enumerate(self._facets.values()):
            parts = {f"{number}:{part}": each for part, each in facet.aggregations().items()}
            if facet.request != shared:
                parts = {str(number): {"filter": all_of(index.restrictions(facet.request)), "aggs": parts}}
            aggregations |= parts
        query = all_of([matching, *index.restrictions(shared)])
        self.body: Json = {"query": query, "size": 0, "track_total_hits": False, "aggs": aggregations}

    def read(self, reply: Json) -> dict[str, Any]:
        facets = {}
        for number, (name, facet) in enumerate(self._facets.items()):
            found, prefix = reply["aggregations"].get(str(number), reply["aggregations"]), f"{number}:"
            parts = {part.removeprefix(prefix): found[part] for part in found if part.startswith(prefix)}
            facets[name] = facet.read(parts)
        return facets


class Facet(ABC):
    def __init__(self, index: SearchIndex, request: Request, name: str, size: int) -> None:
        self.index, self.size = index, size
        self.field = find_field(name, index.fields)
        self.request = _without_filters_on([self.field], request, index)
        self._own_filters = [parse_filter(f) for f in request.filters if f not in self.request.filters]
        self._passing = variant_clauses(self.request, index.fields) if self.field.variant else []

    @abstractmethod
    def _counting(self, field: Field, per_bucket: Json) -> Json:
        """Aggregations of a product's field or of a variant's. `per_bucket` goes into those with buckets."""

    @abstractmethod
    def read(self, found: Json) -> Any: ...

    def aggregations(self) -> Json:
        """Under filters on variants, only the values of the variants that pass them count."""
        field, of_products = self.field, self._counting(self.field, {})
        if not (field.variant and self._passing):
            return of_products
        passing = {
            "filter": all_of([field.variant.varies(), *self._passing]),
            "aggs": self._counting(field.variant, {"aggs": {"products": {"reverse_nested": {}}}}),
        }
        return {
            "unvarying": {"filter": none_of([field.varies()]), "aggs": of_products},
            "variants": {"nested": {"path": VARIANT_DOCS}, "aggs": {"passing": passing}},
        }

    def _parts(self, found: Json) -> list[Json]:
        """The replies to `_counting`. No product is in two of them."""
        return [found["unvarying"], found["variants"]["passing"]] if self._passing else [found]


class RangeFacet(Facet):
    def read(self, found: Json) -> Json:
        parts = [part for part in self._parts(found) if part["stats"]["count"]]
        count = sum(_products(part["having"]) for part in parts)
        least, most = _extreme("min", parts), _extreme("max", parts)
        facet = {"min": least, "max": most, "count": count}
        if self.field.kind == "number":
            counts = {EVERYTHING: count} | self._counts(parts)
            facet["buckets"] = choose_buckets(counts, least, most) if parts else []
        return facet

    def _counting(self, field: Field, per_bucket: Json) -> Json:
        having = {"filter": {"exists": {"field": field.path}}} | per_bucket
        return {"stats": {"stats": {"field": field.path}}, "having": having} | {
            f"ranges{n}": {"range": {"field": field.path, "ranges": list(map(_bounds, ranges))}} | per_bucket
            for n, ranges in enumerate(self._ranges())
        }

    def _ranges(self) -> list[list[Range]]:
        """The wider ones cost time, and are for products with several values, as those with variants have."""
        if self.field.kind == "date":
            return []
        knows_variants = any(field.keyed for field in self.index.fields.values())
        return NARROW_RANGES if knows_variants and not self.field.variant else ALL_RANGES

    def _counts(self, parts: Sequence[Json]) -> dict[Range, int]:
        return {
            bounds: count
            for n, ranges in enumerate(self._ranges() if parts else ())
            for bounds, *buckets in zip(
                ranges, *(part[f"ranges{n}"]["buckets"] for part in parts), strict=True
            )
            if (count := sum(map(_products, buckets)))
        }


class ValueFacet(Facet):
    """Counts come from the keys, and spellings from the values as written. Without keys, both come from those."""

    def aggregations(self) -> Json:
        aggregations = super().aggregations() | self._spellings(self._values_read)
        if self._listed:
            # By their very filters, since they may be too rare to be among the values read.
            filters = [self._filtered_by([value]) for value in self._listed.values()]
            aggregations["listed"] = {"filters": {"filters": filters}}
        return aggregations

    def read(self, found: Json) -> list[Json]:
        rows = self._rows(found)
        return [row for place, (key, row) in enumerate(rows.items()) if self._is_shown(key, place)]

    def _rows(self, found: Json) -> dict[str, Json]:
        """By key, commonest first."""
        counts, spellings = self._counts(self._parts(found)), self._listed | self._commonest_spellings(found)
        for key, bucket in zip(self._listed, found["listed"]["buckets"] if self._listed else (), strict=True):
            counts[key] = bucket["doc_count"]
        ranked = sorted(counts.keys() & spellings.keys(), key=lambda key: (-counts[key], key))
        rows: dict[str, Json] = {key: {"value": spellings[key], "count": counts[key]} for key in ranked}
        for value in self._selected:
            rows[self.field.key(value)]["selected"] = True
        return rows

    def _is_shown(self, key: str, place: int) -> bool:
        return place < self.size or key in self._listed

    @cached_property
    def _selected(self) -> list[str]:
        values = [each.value for each in self._own_filters if each.operator == "="]
        if self.field.kind == "boolean":
            return [str(BOOLEANS.get(value.lower(), value)).lower() for value in values]
        return values

    @cached_property
    def _listed(self) -> dict[str, str]:
        """Those that are shown however rare they are."""
        return {
            key: spelling for value in self._selected for key, spelling in self._counted_as(value).items()
        }

    def _counted_as(self, value: str) -> dict[str, str]:
        """The keys that a value counts towards, with their spellings."""
        return {self.field.key(value): value}

    @property
    def _values_read(self) -> int:
        is_summed = self._passing or not self.field.keyed
        return max(2 * self.size + SPARE_VALUES, MOST_VALUES if is_summed else 0)

    def _counting(self, field: Field, per_bucket: Json) -> Json:
        return {"values": _terms(field.exact_path, self._values_read) | per_bucket}

    def _spellings(self, size: int) -> Json:
        path = CATEGORY_PATHS if self.field.is_tree else self.field.path
        return {"spellings": _terms(path, size)} if self.field.keyed else {}

    def _filtered_by(self, values: Sequence[str]) -> Json:
        name = self._own_filters[0].field
        filters = (*self.request.filters, *(f'{name}="{value}"' for value in values))
        return all_of(self.index.restrictions(replace(self.request, filters=filters)))

    def _counts(self, parts: Sequence[Json]) -> dict[str, int]:
        counts: defaultdict[str, int] = defaultdict(int)
        for bucket in (bucket for part in parts for bucket in part["values"]["buckets"]):
            for key in [bucket["key"]] if self.field.keyed else self._counted_as(_text(bucket)):
                counts[key] += _products(bucket)
        return counts

    def _commonest_spellings(self, found: Json) -> dict[str, str]:
        if self.field.keyed:  # The commonest comes first, and so it is the last to be written.
            return {self.field.key(b["key"]): b["key"] for b in reversed(found["spellings"]["buckets"])}
        uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for bucket in found["values"]["buckets"]:
            for key, spelling in self._counted_as(_text(bucket)).items():
                uses[key][spelling] += bucket["doc_count"]
        return {key: max(counts, key=counts.__getitem__) for key, counts in uses.items()}


class TreeFacet(ValueFacet):
    """Each category comes before those below it. A selected one brings its children, to go on from."""

    def aggregations(self) -> Json:
        aggregations = super().aggregations()
        if self._selected and self.field.keyed:
            below = {"values": _terms(self.field.exact_path, MOST_VALUES)} | self._spellings(MOST_VALUES)
            aggregations["below"] = {"filter": self._filtered_by(self._selected), "aggs": below}
        return aggregations

    def read(self, found: Json) -> list[Json]:
        rows = self._rows(found)
        shown = {key for place, key in enumerate(rows) if self._is_shown(key, place)}
        if "below" in found:
            rows = self._with_those_below(rows, found["below"])
        children = defaultdict(list)
        for key, row in rows.items():
            children[self._parent(row["value"])].append(key)
        if children.keys() <= {None}:
            return [row for key, row in rows.items() if key in shown]

        def subtree(key: str | None, parent: Json) -> Iterator[Json]:
            for place, child in enumerate(children[key]):
                if child in shown or (parent.get("selected") and place < self.size):
                    row = _under(parent, rows[child])
                    yield from (row, *subtree(child, row))

        return list(subtree(None, {}))

    def _with_those_below(self, rows: Mapping[str, Json], below: Json) -> dict[str, Json]:
        selected, counts = set(map(self.field.key, self._selected)), self._counts([below])
        more = {
            key: {"value": path, "count": counts[key]}
            for key, path in self._commonest_spellings(below).items()
            if key in counts and self._parent(path) in selected
        }
        return dict(sorted({**more, **rows}.items(), key=lambda item: (-item[1]["count"], item[0])))

    def _parent(self, path: str) -> str | None:
        above = PATH_SEPARATOR.join(path_parts(path)[:-1])
        return self.field.key(above) if above else None

    def _counted_as(self, value: str) -> dict[str, str]:
        return {self.field.key(path): path for path in lineage(value)}


def _kind_of(field: Field) -> type[Facet]:
    if field.kind in ("number", "date"):
        return RangeFacet
    return TreeFacet if field.is_tree else ValueFacet


def _without_filters_on(fields: Collection[Field], request: Request, index: SearchIndex) -> Request:
    kept = (f for f in request.filters if find_field(parse_filter(f).field, index.fields) not in fields)
    return replace(request, filters=tuple(kept))


def _under(parent: Json, row: Json) -> Json:
    """Its path is spelt as its parent's is."""
    label = path_parts(row["value"])[-1]
    if not parent:
        return row | {"label": label, "depth": 0, "parent": None}
    path = parent["value"] + PATH_SEPARATOR + label
    return row | {"value": path, "label": label, "depth": parent["depth"] + 1, "parent": parent["value"]}


def _terms(path: str, size: int) -> Json:
    return {"terms": {"field": path, "size": size, "shard_size": max(size, MOST_VALUES)}}


def _bounds(bounds: Range) -> Json:
    return {end: edge for end, edge in zip(("from", "to"), bounds, strict=True) if math.isfinite(edge)}


def _extreme(end: str, parts: Sequence[Json]) -> Any:
    """A date comes as text."""
    ranked = sorted((part["stats"] for part in parts), key=itemgetter(end), reverse=end == "max")
    return ranked[0].get(f"{end}_as_string", ranked[0][end]) if ranked else None


def _products(bucket: Json) -> int:
    return int(bucket.get("products", bucket)["doc_count"])


def _text(bucket: Json) -> str:
    return str(bucket.get("key_as_string", bucket["key"]))
