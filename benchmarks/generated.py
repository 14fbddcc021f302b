"""Any number of distinct, product-like titles, recombined from real ones, in ESCI's layout."""

import random
import shutil

import pyarrow
import pyarrow.parquet

from esstack.data.catalogue import Selection
from esstack.data.esci import EXAMPLES_FILE, PRODUCTS_FILE, TEXT_COLUMNS, read_esci

COLUMNS = ["product_id", "product_locale", *TEXT_COLUMNS.values()]


def generate(esci, folder, size):
    """A title is a brand, a run of words from one real title, one from another, and a model code."""
    real = [(p.brand, p.title.split()) for p in read_esci(esci, Selection()).products() if p.title]
    draw = random.Random(size)

    def run_of(words, length):
        start = draw.randrange(max(1, min(6, len(words) - length)))
        return words[start : start + length]

    def row(number):
        (brand, extra), (_, words) = draw.choice(real), draw.choice(real)
        title = " ".join([*brand.split()[:1], *run_of(words, 5), *run_of(extra, 1), str(number)])
        return dict(zip(COLUMNS, [f"G{number}", "us", title, brand.split(" ")[0], "", "", ""], strict=True))

    folder.mkdir(parents=True, exist_ok=True)
    schema = pyarrow.schema(dict.fromkeys(COLUMNS, pyarrow.string()))
    with pyarrow.parquet.ParquetWriter(folder / PRODUCTS_FILE, schema) as file:
        for start in range(0, size, 50_000):
            rows = [row(number) for number in range(start, min(size, start + 50_000))]
            file.write_table(pyarrow.Table.from_pylist(rows, schema))
    # Real queries to time with. Their judgments mean nothing here.
    shutil.copyfile(esci / EXAMPLES_FILE, folder / EXAMPLES_FILE)
    return folder
