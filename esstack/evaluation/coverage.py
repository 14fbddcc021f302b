"""Checks that judgments speak of the products that the index holds."""

from collections import defaultdict
from itertools import islice

from esstack.core import Judgments, Request
from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.tables.values import as_text
from esstack.index.external_index import ExternalIndex
from esstack.index.fields import Field
from esstack.index.reading import multi_search
from esstack.index.search_index import SearchIndex

LEAST_SHARE_FOUND = 0.25
PAGE = 1000
IDS_TRIED = 50


def missing_products(index: SearchIndex, judgments: Judgments) -> set[tuple[str, str]]:
    """The locales and ids of judged products that the index lacks. Raises if a score would mean nothing."""
    by_locale: defaultdict[str, set[str]] = defaultdict(set)
    for query in judgments.queries:
        by_locale[query.locale].update(query.grades)
    lacking = []
    for locale, judged in by_locale.items():
        ids = sorted(judged)
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            present = index.present(Request("", locale, tuple(page)))
            lacking += [(locale, id) for id in page if id not in present]
    missing = [id for _, id in lacking]
    total = sum(map(len, by_locale.values()))
    if total - len(missing) < LEAST_SHARE_FOUND * total:
        held = ", ".join(f"'{product.id}'" for product in islice(index.products(), 3))
        fix = _fix(index, missing[:: len(missing) // IDS_TRIED + 1])
        raise DataError(
            f"Only {total - len(missing):,} of {total:,} judged ids are in '{index.name}', so a score would mean "
            f"nothing. The judgments have ids like '{missing[0]}'; the index has {held or 'none'}. {fix}"
        )
    if missing:
        log.warning(
            "%s of %s judged ids are not in the index, such as %s. No stage can find them, which lowers every score.",
            f"{len(missing):,}", f"{total:,}", ", ".join(missing[:3]),
        )  # fmt: skip
    return set(lacking)


def _fix(index: SearchIndex, ids: list[str]) -> str:
    if not (holder := _field_holding(index, ids)):
        return "Check the id column or --id-field, and for zeros that a spreadsheet dropped."
    if isinstance(index, ExternalIndex):
        return f"The field '{holder}' holds them: pass --id-field {holder}"
    return f"The field '{holder}' holds them: ingest with --column id={holder}"


def _field_holding(index: SearchIndex, ids: list[str]) -> str | None:
    """The field that holds most of these ids, if over half."""
    fields = {
        name: field
        for name, field in index.fields.items()
        if field.kind in ("keyword", "number") and field.has_doc_values and not field.analysed
    }
    if isinstance(index, ExternalIndex):
        fields["_id"] = Field("keyword", "_id")
    counts = {}
    for name, field in fields.items():
        body = {
            "query": {"terms": {field.path: field.possible_codes(ids)}},
            "size": PAGE,
            "_source": False,
            "docvalue_fields": [field.path] if name != "_id" else [],
        }
        (hits,) = multi_search(index.client, [("to find the judged ids", {"index": index.target}, body)])
        values = (hit.get("fields", {}).get(field.path, [hit["_id"]]) for hit in hits)
        counts[name] = len({as_text(value) for listed in values for value in listed}.intersection(ids))
    return max((name for name in counts if 2 * counts[name] > len(ids)), key=counts.__getitem__, default=None)
