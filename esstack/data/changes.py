"""Applies what a file says of a product to the product. Loading one is a change to an empty product."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from esstack.core import LIST_SEPARATOR, TEXT_FIELDS, Product
from esstack.core.errors import DataError
from esstack.data.variants import (
    CODES,
    OWN_TEXT,
    UNNAMED_OPTION,
    VISIBILITY,
    distinct,
    is_left_out,
    listed,
    options_of,
    varying_fields,
)

Values = dict[str, Any]
"""By field. None erases."""


@dataclass(frozen=True)
class Formula:
    """A field that follows from others. It is worked out again when a change gives one of them, and not the field."""

    field: str
    sources: Sequence[str]
    compute: Callable[..., Any]


@dataclass(frozen=True)
class Change:
    id: str
    values: Values
    variants: Sequence[Values] = ()
    row: int = 0
    of_given_variants: bool = False
    """Its values are what its variants share, which is the product's own only if they are all of them."""


class UnknownVariantError(DataError):
    pass


def product_with(id: str, locale: str, values: Values, variants: Sequence[Values] = ()) -> Product:
    text = {name: LIST_SEPARATOR.join(listed(values[name])) for name in TEXT_FIELDS if name in values}
    attributes = {name: value for name, value in values.items() if name not in text}
    return Product(id, **text, locale=locale, attributes=attributes, variants=variants)


def changed(old: Product, change: Change, formulas: Sequence[Formula] = ()) -> Product:
    own = {name: text for name in TEXT_FIELDS if (text := getattr(old, name))} | dict(old.attributes)
    if not (old.variants or change.variants):
        return product_with(old.id, old.locale, _merged(own, change.values, formulas))
    varied, skus = varying_fields(old.variants), [variant.get("sku") for variant in old.variants]
    own_skus = [sku for sku in listed(own.get("sku")) if sku not in skus]
    sku, has_title = change.values.get("sku"), bool(change.values.get("title"))
    if not change.variants and sku not in (None, *own_skus) and (sku in skus or not has_title):
        change = for_a_variant(change, old)
    if change.of_given_variants and not {variant.get("sku") for variant in change.variants} >= set(skus):
        change = replace(change, values={})
    variants = _changed_variants(list(map(dict, old.variants)), change, formulas, may_add=has_title)
    own = _merged(own | {"sku": distinct(own_skus)}, change.values, formulas)
    own = {name: value for name, value in own.items() if name == "sku" or name not in varied}
    return product_with(old.id, old.locale, *_with_unions(own, variants))


def for_a_variant(change: Change, product: Product) -> Change:
    """A row that names one of the product's variants. Its text stays the product's, apart from the colour."""
    text = {name: value for name, value in change.values.items() if name in OWN_TEXT}
    varied = {*CODES, *VISIBILITY, *varying_fields(product.variants)}
    variant = {
        name: value
        for name, value in change.values.items()
        if name not in text and (name in varied or value != product.attributes.get(name))
    }
    return replace(change, id=product.id, values=text, variants=[variant])


def _merged(held: Values, given: Values, formulas: Sequence[Formula]) -> Values:
    values = held | given
    for formula in formulas:
        if formula.field not in given and any(source in given for source in formula.sources):
            values[formula.field] = formula.compute(*map(values.get, formula.sources))
    return {name: value for name, value in values.items() if value is not None}


def _changed_variants(
    held: list[Values], change: Change, formulas: Sequence[Formula], *, may_add: bool
) -> list[Values]:
    """Without `may_add`, a new variant must have options as the others do, so that a mistyped SKU adds none."""
    formulas = [formula for formula in formulas if formula.field not in TEXT_FIELDS]
    shared = {
        name: change.values[name]
        for name in varying_fields([*held, *change.variants])
        if name not in (*CODES, *VISIBILITY) and change.values.get(name) is not None
    }
    if not change.variants:  # A list is the union of their values, and says nothing of any one.
        shared = {name: value for name, value in shared.items() if not isinstance(value, list)}
        return [_merged(variant, shared, formulas) for variant in held]
    free, new, options = dict(enumerate(held)), [], {name for each in held for name in options_of(each)}
    # An export's variants take the place of the only one of a product that had no options.
    replaces = may_add and len(held) == 1 and not (options or change.of_given_variants)
    for own in change.variants:
        given = own | {name: value for name, value in shared.items() if own.get(name) is None}
        label = " / ".join(map(str, [*filter(None, map(own.get, CODES)), *options_of(own).values()]))
        if held and not label and len(change.variants) != len(held):
            raise UnknownVariantError(
                f"has {len(held)} variants, and the file gives {len(change.variants)} with no SKU or option"
            )
        position = _position(given, free) if label else None
        if position is None and (replaces or not label):
            position = next(iter(free), None)
        if position is not None:
            held[position] = _merged(
                held[position], _without_known_options(given, free.pop(position)), formulas
            )
        elif any(_is_same(given, variant) for variant in held):
            raise UnknownVariantError(f"has several rows for the variant {label}")
        elif may_add or not held or options.intersection(options_of(own)) or is_left_out(own):
            new.append(_merged({}, given, formulas))
        else:
            raise UnknownVariantError(f"has no variant {label}")
    return held + new


def _is_same(given: Values, variant: Values) -> bool:
    same_codes = all(variant.get(code) == given[code] for code in filter(given.get, CODES))
    return same_codes and all(_has_option(variant, *option) for option in options_of(given).items())


def _position(given: Values, held: Mapping[int, Values]) -> int | None:
    """A variant is known by a code or by its options. One of these is enough, so the rest may change."""
    options, coded = options_of(given), list[int]()
    for code in filter(given.get, CODES):
        if coded := [position for position, variant in held.items() if variant.get(code) == given[code]]:
            break
    if len(coded) == 1 and code in ("variant_id", "sku"):
        return coded[0]
    alike = [
        position
        for position in coded or held
        if all(_has_option(held[position], name, value) for name, value in options.items())
        and (coded or (options and len(options) == len(options_of(held[position]))))
    ]
    return alike[0] if alike and (options or len(alike) == 1) else None


def _has_option(variant: Values, name: str, value: Any) -> bool:
    return (
        value in options_of(variant).values()
        if UNNAMED_OPTION.fullmatch(name)
        else variant.get(name) == value
    )


def _without_known_options(given: Values, variant: Values) -> Values:
    """A file may give `Option1 Value` without its name, which the variant knows."""
    return {
        k: v for k, v in given.items() if not (UNNAMED_OPTION.fullmatch(k) and _has_option(variant, k, v))
    }


def _with_unions(own: Values, variants: Sequence[Values]) -> tuple[Values, Sequence[Values]]:
    shown = [
        {name: value for name, value in variant.items() if name not in VISIBILITY}
        for variant in variants
        if not is_left_out(variant)
    ]
    if variants and not shown and "stock" in varying_fields(variants):
        own["stock"] = 0
    for name in varying_fields(shown):
        if name in own and name not in CODES:  # Until now it was the product's, and so that of every variant.
            shown = [{name: own[name]} | variant for variant in shown]
        union = distinct([own.get(name) if name == "sku" else None, *(each.get(name) for each in shown)])
        are_numbers = isinstance(union, list) and all(isinstance(each, int | float) for each in union)
        own[name] = sorted(union) if are_numbers else union
    if "image" not in own and (images := [variant["image"] for variant in shown if "image" in variant]):
        own["image"] = images[0]
    return own, shown or ()
