"""Any number of distinct, product-like titles, recombined from real ones, in ESCI's layout."""

import random
import shutil
from itertools import islice

import pyarrow
import pyarrow.parquet

from esstack.data.catalogue import Selection
from esstack.data.esci import EXAMPLES_FILE, PRODUCTS_FILE, TEXT_COLUMNS, read_esci

COLUMNS = ["product_id", "product_locale", *TEXT_COLUMNS.values()]


def titles(esci, size):
    """With their brands. A title is a brand, words from two real titles, and a model code."""
    real = [(p.brand, p.title.split()) for p in read_esci(esci, Selection()).products() if p.title]
    draw = random.Random(size)

    def run_of(words, length):
        start = draw.randrange(max(1, min(6, len(words) - length)))
        return words[start : start + length]

    for number in range(size):
        (brand, extra), (_, words) = draw.choice(real), draw.choice(real)
        yield (
            " ".join([*brand.split()[:1], *run_of(words, 5), *run_of(extra, 1), str(number)]),
            brand.split(" ")[0],
        )


def generate(esci, folder, size):
    rows = (
        dict(zip(COLUMNS, [f"G{number}", "us", title, brand, "", "", ""], strict=True))
        for number, (title, brand) in enumerate(titles(esci, size))
    )
    folder.mkdir(parents=True, exist_ok=True)
    schema = pyarrow.schema(dict.fromkeys(COLUMNS, pyarrow.string()))
    with pyarrow.parquet.ParquetWriter(folder / PRODUCTS_FILE, schema) as file:
        while page := list(islice(rows, 50_000)):
            file.write_table(pyarrow.Table.from_pylist(page, schema))
    # Real queries to time with. Their judgments mean nothing here.
    shutil.copyfile(esci / EXAMPLES_FILE, folder / EXAMPLES_FILE)
    return folder
