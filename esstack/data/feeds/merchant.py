"""A Google Merchant feed, in which each item is a variant, and those of one product share an `item_group_id`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from esstack.core import TEXT_FIELDS
from esstack.data.changes import Formula
from esstack.data.cleaning import clean
from esstack.data.feeds.feed import Feed, FeedRows, Numbered, Row, grouped, product_cells, with_stock
from esstack.data.feeds.formulas import HIDING, PRICE_TO_PAY, category_paths
from esstack.data.tables.table import Cells, Rows, Table
from esstack.data.tables.values import as_text
from esstack.data.variants import VISIBILITY, distinct, is_left_out, listed

OPTIONS = ("color", "size", "material", "pattern", "gender", "age_group", "size_type", "condition")
ALWAYS_OPTIONS = ("color", "size")
OF_A_VARIANT = ("sku", "gtin", "mpn", "price", *PRICE_TO_PAY.sources, "stock", "image", "link", *VISIBILITY)
MARKS = {"link", "image_link", "google_product_category", "sale_price", "sale_price_effective_date"}
BETWEEN_DATES = re.compile(r"\s*/\s*(?=\d{4}-|$)")
UNITS = "ml|cl|l|g|kg|oz|lbs?|gb|tb|mm|cm|in|ft|mah|pack"
TITLE_WORD = re.compile(rf"([\s,/|:–—-]*)([\d.]+ (?:{UNITS})\b|[^\s,/|]*[^\s,/|:–—-])", re.IGNORECASE)
"""After what parts it from the word before. A number and its unit are one word."""


def _recognises(names: Collection[str]) -> bool:
    has_marks = "availability" in names and "price" in names and bool(MARKS.intersection(names))
    return "g_id" in names or ("id" in names and ("item_group_id" in names or has_marks))


def without_prefixes(table: Table) -> Table:
    """`g:title` is the title, also where the item has one of RSS or Atom."""
    names = {name: name.removeprefix("g_") for name in table.headers}

    def rows() -> Rows:
        for number, cells in table.rows():
            given = [name for name in cells.spoken_of if f"g_{name}" not in cells]
            yield number, Cells((names[name], cells.get(name)) for name in given)

    return replace(table, headers={names[name]: header for name, header in table.headers.items()}, rows=rows)


def _fold(rows: FeedRows) -> Rows:
    for group in grouped(rows, lambda row: row["id"]):
        items = [(number, _fields(row)) for number, row in group]
        number, first = items[0]
        if not first["id"] or all(first["id"] == as_text(item.get("sku")) for _, item in items):
            yield from ((number, product_cells(item)) for number, item in items)
        else:
            yield number, _product(list({repr(item): (at, item) for at, item in items}.values()))


def _fields(row: Row) -> Row:
    if "sale_price_effective_date" in row:
        starts, *ends = BETWEEN_DATES.split(as_text(row.pop("sale_price_effective_date") or ""))
        row |= {"sale_starts": starts, "sale_ends": "".join(ends)}
    if isinstance(types := row.get("product_type"), str) and all(">" in part for part in types.split(",")):
        row["product_type"] = types.split(",")
    for name in row.keys() & {"image", "link"}:
        row[name] = next(iter(listed(row[name])), None)
    return with_stock(row)


def _product(items: Sequence[Numbered]) -> Cells:
    rows = [row for _, row in items]
    product = {name: distinct(row.get(name) for row in rows) for row in rows for name in row}
    for name in product.keys() & TEXT_FIELDS:
        product[name] = next(filter(None, (row.get(name) for row in rows)), None)
    differing = [name for name in OPTIONS if isinstance(product.get(name), list)]
    own = [name for name in product if name in (*OF_A_VARIANT, *ALWAYS_OPTIONS, *differing)]
    variants = [(number, {name: row[name] for name in own if name in row}) for number, row in items]
    if len(titles := listed(distinct(row.get("title") for row in rows))) > 1:
        product["title"] = _shared_title(list(map(as_text, titles)))
        for (_, variant), row in zip(variants, rows, strict=True):
            said = [product["title"], *(variant.get(name) for name in OPTIONS)]
            variant["variant_title"] = _other_words(row.get("title"), said)
    if title := product.pop("item_group_title", None):
        product["title"] = listed(title)[0]
    telling = next((row for row in rows if not is_left_out(row)), rows[0])
    product = {name: value for name, value in product.items() if name not in own}
    cells = product_cells(product | {name: telling[name] for name in VISIBILITY if name in telling}, variants)
    cells.of_given_variants = True
    (sku, count), *_ = Counter(row.get("sku") for row in rows).most_common(1)
    if count > 1 or sku is None:
        cells.problem = f"in the group '{product['id']}', an item's id is " + (
            f"repeated: '{sku}'" if sku else "missing"
        )
    return cells


def _shared_title(titles: Sequence[str]) -> str:
    """Of `Mug - Red` and `Mug - Blue` it is `Mug`."""
    shared, kept, gap = set.intersection(*map(_word_set, titles)), "", ""
    for before, word in _words(titles[0]):
        gap = gap or before
        if word.lower() in shared:
            kept, gap = kept + gap * bool(kept) + word, ""
    return kept or titles[0]


def _other_words(title: Any, said: Iterable[Any]) -> str:
    """What only its title tells of a variant, such as 128GB."""
    known = set[str]().union(*map(_word_set, said))
    return " ".join(word for _, word in _words(title) if word.lower() not in known)


def _words(text: Any) -> list[tuple[str, str]]:
    plain = unicodedata.normalize("NFC", clean(as_text(text or "")))
    return TITLE_WORD.findall(" ".join(re.sub(r"[()]", " ", plain).split()))


def _word_set(text: Any) -> set[str]:
    return {word.lower() for _, word in _words(text)}


def _categories(product_type: Any, google_product_category: Any) -> Any:
    return category_paths(product_type) or category_paths(google_product_category)


MERCHANT = Feed(
    "Google Merchant",
    _recognises,
    ("item_group_id", "id"),
    {
        "description": ["description", "summary", "content"],
        "bullets": ["product_highlight"],
        "category": [],
        "price": [],
        "stock": ["stock", "quantity", "quantity_to_sell_on_facebook", "inventory"],
        "image": ["image_link", "image"],
    },
    {"id": "sku", "price": "regular_price"},
    _fold,
    [HIDING, PRICE_TO_PAY, Formula("category", ("product_type", "google_product_category"), _categories)],
)
