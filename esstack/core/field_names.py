"""What shops usually call the parts of a product, in a file or in an index. Likeliest first."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

Roles = Mapping[str, Sequence[str]]
"""The usual names for each role."""

PRODUCT_ROLES = {
    role: names.split()
    for role, names in {
        "id": "id product_id item_id doc_id sku product_sku handle variant_sku asin item_number item_no article_number "
        "product_code item_code part_number object_id uniq_id pid artikelnummer referencia ean gtin upc art_nr",
        "title": "title product_title name product_name item_name item_title display_name product headline "
        "titel bezeichnung artikelname nombre titulo título nom titre 商品名 artikelbezeichnung",
        "description": "description product_description long_description item_description body_html desc "
        "short_description details beschreibung descripcion descripción text body content contents abstract passage",
        "brand": "brand product_brand brand_name manufacturer vendor make marke hersteller marca marque",
        "category": "category product_category categories category_name product_class product_type department "
        "kategorie categoria categoría catégorie warengruppe",
        "color": "color colour product_color color_name farbe couleur",
        "bullets": "bullets bullet_points product_bullet_point features product_features highlights",
        "price": "price unit_price product_price variant_price regular_price retail_price list_price price_usd "
        "price_eur price_gbp sale_price preis precio prix 価格",
        "stock": "stock in_stock stock_quantity inventory inventory_quantity variant_inventory_qty quantity qty "
        "availability bestand lagerbestand",
        "image": "image image_url image_link image_src img images thumbnail picture photo",
    }.items()
}
# A body under one of these names, with no price or brand beside it, is a passage to be read.
PASSAGE_NAMES = frozenset({"text", "body", "content", "contents", "abstract", "passage"})


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """`Unit Price (€)` and `unitPrice` are both `unit_price`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-zD]|Id$)", " ", unicodedata.normalize("NFKC", header))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def match_roles(names: Sequence[str], roles: Roles, chosen: Mapping[str, str]) -> dict[str, str]:
    """A role that was chosen as "" is left empty."""
    free = {name.replace("_", ""): name for name in reversed(names) if name not in chosen.values()}
    found = dict(chosen)
    for role, usual in roles.items():
        if role not in found:
            keys = (name.replace("_", "") for name in usual)
            found[role] = next((free.pop(key) for key in keys if key in free), "")
    return {role: found[role] for role in roles if found[role]}
