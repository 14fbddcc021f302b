"""Numbers with units, and sizes such as 8x10, in one spelling: 6', 6 feet and 6-ft are all `6ft`."""

import re
from dataclasses import dataclass

# The first spelling is the one that is indexed.
UNITS = [
    spellings.split()
    for spellings in (
        "inch inches in \" '' ″ ” “ zoll pulgadas pouces pollici", "ft feet foot ' ′", "yd yds yard yards",
        "mm millimeter millimeters millimetre millimetres", "cm centimeter centimeters centimetre centimetres",
        "m meter meters metre metres metros mètres metri", "km",
        "mg", "mcg µg μg ug", "g gr gram grams gramm gramos grammes", "kg kgs kilo kilos kilogram kilograms",
        "oz ounce ounces floz fl.oz", "lb lbs pound pounds",
        "ml milliliter milliliters millilitre millilitres", "cl", "l liter liters litre litres litro litros ltr",
        "qt quart quarts", "gal gallon gallons",
        "kb", "mb", "gb gig gigs gigabyte gigabytes", "tb terabyte terabytes", "mp megapixel megapixels",
        "hz", "mhz", "ghz", "w watt watts", "kw", "v volt volts", "amp amps ampere a", "mah", "ah", "wh",
        "lumen lumens lm", "btu", "psi", "rpm", "hp", "iu",
        "pack packs pk pc pcs piece pieces ct count stück stk piezas unidades",
    )
]  # fmt: skip
UNIT_OF = {spelling: spellings[0] for spellings in UNITS for spelling in spellings}

SIGN = "|".join(
    sorted((spelling for spelling in UNIT_OF if not spelling[0].isalpha()), key=len, reverse=True)
)
NAME = "|".join(sorted((re.escape(s) for s in UNIT_OF if s[0].isalpha()), key=len, reverse=True))
NUMBER_TAIL = r"\d*(?:[.,]\d+)*(?:/\d\d?(?!\d))?"
NUMBER = rf"\d{NUMBER_TAIL}"
# "2 in 1", "7 in black" and "size 6 a line" have no unit.
NO_UNIT = r"[ -]?in[ -]?1\b| in (?!x)\w|[ -]a\b"
UNIT = rf"(?!{NO_UNIT})(?: ?(?:{SIGN})|[ -]?(?:fl\.? )?(?:{NAME})(?=x ?\d|(?![^\W_])))"
TIMES = r"\.? ?(?:[x×*]|by) ?"
AMOUNT = re.compile(rf"({NUMBER})({UNIT})?")
# It begins with the digit and only then looks behind, which is far quicker to search for.
QUANTITY = re.compile(
    rf"\d(?<![a-z\d]\d){NUMBER_TAIL}(?:{UNIT})?(?:{TIMES}{NUMBER}(?:{UNIT})?){{0,2}}(?![a-z\d]|[.,]\d)"
)
"""In lower-case text. It also finds a bare number."""


@dataclass(frozen=True)
class Quantity:
    term: str
    parts: tuple[str, ...]
    """What else it should be found by: its numbers, its unit, and each side of a size."""


def read_quantity(text: str, decimal_mark: str) -> Quantity:
    """Of a match of `QUANTITY`."""
    amounts = [(_number(number, decimal_mark), _unit(unit)) for number, unit in AMOUNT.findall(text)]
    numbers, sides = [number for number, _ in amounts], [number + unit for number, unit in amounts if unit]
    units = [unit for _, unit in amounts if unit]
    term = "x".join(numbers) if len(amounts) > 1 else "".join(amounts[0])
    parts = dict.fromkeys([*numbers, *units, *sides, "x".join(numbers[:2])])
    return Quantity(term, tuple(part for part in parts if part != term))


def _number(text: str, decimal_mark: str) -> str:
    """10,000 and 10000.0 are both 10000."""
    grouping = "," if decimal_mark == "." else r"\."
    plain = re.sub(rf"(?<!^0){grouping}(?=\d{{3}}(?!\d))", "", text).replace(",", ".")
    return plain.rstrip("0").removesuffix(".") if plain.count(".") == 1 and "/" not in plain else plain


def _unit(text: str) -> str:
    return UNIT_OF[text.replace("-", " ").split()[-1]] if text else ""
