"""Checks that judgments speak of the products that the index holds."""

from collections import defaultdict
from itertools import islice

from esstack.elastic.index import SearchIndex
from esstack.errors import DataError
from esstack.progress import log
from esstack.records import Judgments, Request

LEAST_SHARE_FOUND = 0.25
PAGE = 1000


def missing_products(index: SearchIndex, judgments: Judgments) -> list[str]:
    """The judged ids that the index lacks. Raises if so few are there that a score would mean nothing."""
    by_locale: defaultdict[str, set[str]] = defaultdict(set)
    for query in judgments.queries:
        by_locale[query.locale].update(query.grades)
    missing = []
    for locale, judged in by_locale.items():
        ids = sorted(judged)
        for start in range(0, len(ids), PAGE):
            page = ids[start : start + PAGE]
            present = index.present(Request("", locale, tuple(page)))
            missing += [id for id in page if id not in present]
    total = sum(map(len, by_locale.values()))
    if total - len(missing) < LEAST_SHARE_FOUND * total:
        held = ", ".join(f"'{product.id}'" for product in islice(index.products(), 3))
        raise DataError(
            f"Only {total - len(missing):,} of {total:,} judged ids are in '{index.name}', so a score would mean "
            f"nothing. The judgments have ids like '{missing[0]}'; the index has {held or 'none'}. Check the id "
            "column or --id-field, and for zeros that a spreadsheet dropped."
        )
    if missing:
        log.warning(
            "%s of %s judged ids are not in the index, such as %s. No stage can find them, which lowers every score.",
            f"{len(missing):,}", f"{total:,}", ", ".join(missing[:3]),
        )  # fmt: skip
    return missing
