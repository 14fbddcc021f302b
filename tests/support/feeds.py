"""Small exports, as the shop systems write them."""

from xml.sax.saxutils import escape

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,\
Option2 Name,Option2 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Price,\
Variant Compare At Price,Image Src,Status
dress,Patchwork Dress,<p>Cut from cotton</p>,Acme,Apparel > Dresses,Frocks,"summer, boho",true,SIZE,Small,Colour,Black,\
'001,shopify,0,40.00,50.00,https://shop.test/a.jpg,active
dress,,,,,,,,,Medium,,Navy,D-M,shopify,2,90.00,,https://shop.test/b.jpg,
dress,,,,,,,,,,,,,,,,,https://shop.test/c.jpg,
scarf,Scarf,,Brio,,Neckwear,,true,Title,Default Title,,,S-1,,0,15.50,,,active
cape,Patchwork Cape,,Acme,,,,true,Size,Small,,,C-S,shopify,3,70.00,,,draft
"""
NEW_SHOPIFY_HEADER = (
    "URL handle,Title,Description,Vendor,Product category,Type,Tags,Published on online store,Option1 name,"
    "Option1 value,Option2 name,Option2 value,SKU,Inventory tracker,Inventory quantity,Price,Compare-at price,"
    "Product image URL,Status"
)
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Description,Date sale price ends,In stock?,Stock,\
Sale price,Regular price,Categories,Images,Parent,Attribute 1 name,Attribute 1 value(s),\
Attribute 2 name,Attribute 2 value(s)
21,variation,hood-red,Hoodie - Red,1,visible,,,1,4,42,45,,,hood,Color,Red,Size,
20,variable,hood,Hoodie,1,visible,Warm\\nand soft,,1,,,,"Clothing > Hoodies, Hats\\, scarves",\
"https://shop.test/a.jpg, https://shop.test/b.jpg",,Color,"Red, Blue, Green",Size,"S, M"
22,variation,hood-blue,Hoodie - Blue,1,visible,,2001-01-31 23:59:59,0,,30,45,,,id:20,Color,Blue,Size,M
23,variation,hood-green,Hoodie - Green,0,visible,,,1,,,45,,,hood,Color,Green,Size,M
30,simple,beanie,Beanie,1,visible,,9999-12-31,1,,18,20,Clothing > Hats,,,Color,Red,,
31,simple,pocket,Hoodie with Pocket,1,hidden,,,1,,,45,Clothing > Hoodies,,,,,,
32,simple,zip,Hoodie with Zip,'-1,visible,,,backorder,,,45,Clothing > Hoodies,,,,,,
"""
MERCHANT_TSV = """\
id\ttitle\tprice\tsale_price\tsale_price_effective_date\titem_group_id\tavailability\tproduct_type\tcolor\timage_link
M-R\tCafé mug - Red, 350 ml\t12.99 USD\t9.99 USD\t2001-02-24T13:00-0800/2999-02-28T15:30-0800\tM\tin stock\t\
Home > Kitchen > Mugs\tRed\thttps://shop.test/r.jpg
T\tTravel mug\t20.00 USD\t15.00 USD\t2998-01-01T00:00Z/2999-01-01T00:00Z\t\tout_of_stock\tHome > Kitchen > Mugs\t\t
M-B\tCafé mug - Blue, 500 ml\t14.99 USD\t\t\tM\tout_of_stock\tHome > Kitchen > Mugs\tBlue\thttps://shop.test/b.jpg
R\tRake & hoe\t1,030.00 USD\t\t\t\tin_stock\tHome > Garden\t\t
"""


def merchant_xml(*, atom=False):
    names, *rows = (line.split("\t") for line in MERCHANT_TSV.splitlines())
    items = [
        "".join(f"<g:{name}>{escape(cell)}</g:{name}>" for name, cell in zip(names, row, strict=True) if cell)
        for row in rows
    ]
    start, google = '<?xml version="1.0"?>\n', 'xmlns:g="http://base.google.com/ns/1.0"'
    if atom:
        entries = "".join(f"<entry><id>urn:{n}</id>{item}</entry>\n" for n, item in enumerate(items))
        return (
            f'{start}<feed xmlns="http://www.w3.org/2005/Atom" {google}><title>Shop</title>{entries}</feed>'
        )
    entries = "".join(f"<item>{item}</item>\n".replace("g:title", "title") for item in items)
    return f'{start}<rss version="2.0" {google}><channel><title>Shop</title>{entries}</channel></rss>'
