"""Small catalogues for tests."""

import pyarrow
import pyarrow.parquet

from esstack.core import Product
from esstack.data.catalogue import Catalogue
from esstack.data.esci import EXAMPLES_FILE, PRODUCTS_FILE, TEXT_COLUMNS
from esstack.index.building.ingest import IndexLoader
from esstack.index.building.lease import leased
from esstack.index.builds import list_builds


def catalogue(titles, locale="us", **options):
    """`titles` is by id, or a list of products."""
    products = (
        [Product(id, title, locale=locale) for id, title in titles.items()]
        if isinstance(titles, dict)
        else titles
    )
    return Catalogue("test", lambda: iter(products), len(products), (locale,), **options)


def load(stack, name, titles, **options):
    return load_catalogue(stack, name, catalogue(titles, **options))


def load_catalogue(stack, name, catalogue):
    """Whatever the index held may go."""
    with leased(stack.client, name, stack.settings.home, "ingest") as lease:
        return IndexLoader(lease, stack.settings, stack.models).load(catalogue, allow_shrink=True)


def ids(hits):
    return [hit.id for hit in hits]


def held(stack, name):
    return {product.id: product.title for product in stack.pipeline(name).index.products()}


def build_names(stack, name):
    return [build.index for build in list_builds(stack.client, name)]


def example(query_id, query, product, label="E", locale="us", split="test", small=1):
    return {
        "query_id": query_id, "query": query, "product_id": product, "product_locale": locale,
        "esci_label": label, "small_version": small, "large_version": 1, "split": split,
    }  # fmt: skip


def listing(id, title, locale="us", **text):
    columns = {column: text.get(field) for field, column in TEXT_COLUMNS.items()}
    return {"product_id": id, "product_locale": locale, **columns, "product_title": title}


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)


def write_esci(folder, examples, listings):
    write_parquet(folder / EXAMPLES_FILE, examples)
    write_parquet(folder / PRODUCTS_FILE, listings)
    return folder
