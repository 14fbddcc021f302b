"""Groups of queries that tend to fail for different reasons."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from esstack.core import JudgedQuery
from esstack.ranking.understanding.negated_words import find_negation

MODEL_CODE = re.compile(r"\b[a-z]+-?\d{2,}|\b[a-z]+\d+[a-z]+", re.IGNORECASE)
LENGTHS = ((2, "1-2 words"), (4, "3-4 words"), (float("inf"), "5+ words"))


def slice_queries(
    queries: Sequence[JudgedQuery], brands: Mapping[str, Collection[str]], trained_on: Collection[str] = ()
) -> dict[str, list[str]]:
    """Query ids by slice. `brands` are those of each query's hits. A slice of all queries is left out."""
    slices = defaultdict(list)
    for query in queries:
        for name in dict.fromkeys(_slices_of(query, brands.get(query.id, ()))):
            slices[name].append(query.id)
    seen = set(trained_on)
    for query in queries if seen else ():
        slices["trained on" if query.id in seen else "not trained on"].append(query.id)
    counted = sorted((query for query in queries if query.traffic), key=lambda query: -(query.traffic or 0))
    total, before = sum(query.traffic_weight for query in counted), 0.0
    for query in counted:
        slices[f"traffic: {('head', 'torso', 'tail')[min(2, int(3 * before / total))]}"].append(query.id)
        before += query.traffic_weight
    return {name: ids for name, ids in sorted(slices.items()) if len(ids) < len(queries)}


def _slices_of(query: JudgedQuery, brands: Collection[str]) -> Iterator[str]:
    words = _words(query.text)
    if find_negation(query.text):
        yield "has a negation"
    if re.search(r"\d", query.text):
        yield "has a number"
    if MODEL_CODE.search(query.text):
        yield "has a model code"
    if any(len(brand) > 1 and _words(brand).strip() and _words(brand) in words for brand in brands):
        yield "has a brand"
    yield "length: " + next(name for most, name in LENGTHS if len(query.text.split()) <= most)
    if query.locale:
        yield f"locale: {query.locale}"
    yield from (f"tag: {tag}" for tag in query.tags)


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "
