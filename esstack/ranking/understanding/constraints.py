"""Turns "under $500", "over 2 kg" and "in stock" into filters, where the index has such a field."""

import re
from collections.abc import Iterator
from functools import partial

from esstack.core import Request
from esstack.core.annotations import OnlyFilters
from esstack.core.field_names import PRODUCT_ROLES, column_name, match_roles
from esstack.index.search_index import SearchIndex
from esstack.index.vocabulary import Vocabulary
from esstack.ranking.understanding.bare_prices import is_plausible_price
from esstack.ranking.understanding.base import QueryRewriter

OPERATORS = {
    "<": "under|below|less than|cheaper than|menos de|por debajo de|unter|weniger als|onder|moins de|meno di|<",
    "<=": "up to|at most|hasta|m[aá]ximo|bis zu|bis|tot|<=",
    ">": "over|above|more than|m[aá]s de|por encima de|über|mehr als|boven|plus de|>",
    ">=": "at least|desde|m[ií]nimo|>=",
}
DENIAL = r"(?P<denied>(?:no|not|nothing|nada de|never) )?"
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
AFTERWARDS = {
    "<=": "(?:or|and|&) (?:less|under|below)|o menos",
    ">=": "(?:or|and|&) (?:more|up|above)|o m[aá]s",
}
NUMBER = r"\d{1,3}(?:[.,]\d{3}){1,2}(?:[.,]\d{1,2})?(?![.,]?\d)|\d{1,9}(?:[.,]\d{1,2})?(?![.,]?\d)"
SIGN = "[$€£¥]"
CURRENCY = rf"(?:{SIGN}|(?:dollars?|bucks|usd|euros?|eur|gbp|d[oó]lares)\b)"
START = r"(?<![\w$€£¥])(?:(?:for|por|de) )?"
# "Laptop under 500" names a price; "toys under 3", "women under 50" and "40 under 40" do not.
LOWEST_BARE_PRICE, HIGHEST = 10, 2**31 - 1  # An integer field refuses more.
NO_PRICE_BEFORE = re.compile(
    r"(?:\d|\b(?:wo)?men|\b(?:kids|boys|girls|children|adults|ages?|people|dogs|cats))\s*$", re.IGNORECASE
)
IN_STOCK = re.compile(r"(?<!not )(?<!no )(?<!ed )\b[ie]n stock$|^in stock\b(?! (?:pot|tank))", re.IGNORECASE)
UNIT = r" ?(?:[mck]?[gm]|lbs?|oz|pounds?|ounces?|grams?|in|inch(?:es)?|ft|feet|ml|l)\b"


class Constraints(QueryRewriter):
    name = "constraints"

    def __init__(self, index: SearchIndex) -> None:
        super().__init__(index.key)
        self.index, fields = index, index.fields
        names = {column_name(name): name for name in fields}
        roles = match_roles(list(names), {role: PRODUCT_ROLES[role] for role in ("price", "stock")}, {})
        price, stock = (names.get(roles.get(role, "")) for role in ("price", "stock"))
        self._price = price if price and fields[price].kind == "number" else None
        self._in_stock = stock and {"number": f"{stock}>0", "boolean": f"{stock}=true"}.get(
            fields[stock].kind
        )
        self._measures = {
            name: simple.split("_")
            for simple, name in names.items()
            if simple and fields[name].kind == "number" and name not in (price, stock)
        }

    def understand(self, request: Request) -> Request:
        text = " ".join(request.text.split())
        filters: list[str] = []
        for field, pattern in self._patterns(text.lower()) if re.search(r"\d", text) else ():
            for match in reversed(list(re.finditer(pattern, text, re.IGNORECASE))):
                found, is_bare = _bounds(field, match), "bare" in match.groupdict()
                if found and (not is_bare or self._is_price(request, match)):
                    text, filters = f"{text[: match.start()]} {text[match.end() :]}", [*filters, *found]
        if self._in_stock and IN_STOCK.search(text := text.strip()):
            text, filters = IN_STOCK.sub(" ", text), [*filters, self._in_stock]
        if not filters or request.candidates is not None:
            return request
        browses = not re.search(r"\w", text)
        rest = request.text if browses else " ".join(text.split()).strip(" ,")
        note = f"Filtered by {' and '.join(filters)}."
        return self.changed(
            request, note, *[OnlyFilters()] * browses, text=rest, scope=(*request.scope, *filters)
        )

    def _is_price(self, request: Request, bare: re.Match[str]) -> bool:
        vocabulary, price = Vocabulary(self.index, request), self.index.fields[str(self._price)]
        return is_plausible_price(_value(bare, "one"), bare.string[: bare.start()], vocabulary, price)

    def _patterns(self, text: str) -> Iterator[tuple[str, str]]:
        for field, (*quantity, last) in self._measures.items():
            name, unit = " ".join(quantity or [last]), last if quantity else "stars?" * (last == "rating")
            if name in text and name != "size":  # "Size 9-10" is a label.
                named = rf"(?:with )?(?:an? )?{re.escape(name)}(?: {re.escape(last)})? (?:of )?"
                yield from ((field, p) for p in _phrasings(named, "", rf"(?: ?{unit}\b|(?!{UNIT}))"))
            # "Up to 20 kg" is as often what a thing holds as what it weighs, so a unit alone names no field.
            if last == "rating" and "star" in text:
                yield from ((field, p) for p in _phrasings("", "", rf" ?{unit}\b"))
        if self._price:
            for before, after in ((f"{SIGN} ?", f"(?: ?{CURRENCY})?"), ("", f" ?{CURRENCY}")):
                yield from ((self._price, p) for p in _phrasings("", before, after))
            yield from ((self._price, p) for p in _phrasings("(?:priced?|precio) ", "", ""))
            yield (
                self._price,
                rf"{START}{DENIAL}(?P<bare>(?P<operator>{OPERATORS['<']}) ?(?P<one>{NUMBER}))\s*$",
            )


def _phrasings(name: str, before: str, after: str) -> Iterator[str]:
    def amount(group: str, marks: str = "") -> str:
        return rf"(?:{before}){marks}(?P<{group}>{NUMBER})(?P<{group}_k>k\b)?(?:{after}){marks}(?![\w/])"

    operators = "|".join(sorted("|".join(OPERATORS.values()).split("|"), key=len, reverse=True))
    joint = r"(?: ?- ?| (?:and|to|y|a) )"
    opening = r"(?:(?:between|from|entre) )"
    yield rf"{START}{name}{opening}?{amount('low')}{joint}{amount('high', '?')}"
    # "iPhone 15 - $799" is no range.
    yield rf"{START}{name}{opening}{'?' * (not before)}{amount('low', '?')}{joint}{amount('high')}"
    yield rf"{START}{name}{DENIAL}(?P<operator>{operators}) ?{amount('one')}"
    yield rf"{START}{name}{amount('one')} (?P<operator>{'|'.join(AFTERWARDS.values())})\b"


def _value(match: re.Match[str], group: str) -> float:
    whole, *fraction = re.split(r"[.,](?=\d{1,2}$)", match[group])
    number = float(".".join([re.sub(r"\D", "", whole), *fraction]))
    return number * (1000 if match.groupdict().get(f"{group}_k") else 1)


def _bounds(field: str, match: re.Match[str]) -> list[str]:
    found, value = match.groupdict(), partial(_value, match)
    if "low" in found:
        low, high = value("low"), value("high")
        return [f"{field}>={low:.12g}", f"{field}<={high:.12g}"] * (low < high <= HIGHEST)
    if "bare" in found and (
        value("one") < LOWEST_BARE_PRICE or NO_PRICE_BEFORE.search(match.string[: match.start()])
    ):
        return []
    return [
        f"{field}{OPPOSITES[operator] if found.get('denied') else operator}{min(value('one'), HIGHEST):.12g}"
        for operator, words in (*OPERATORS.items(), *AFTERWARDS.items())
        if re.fullmatch(words, found["operator"], re.IGNORECASE)
    ]
