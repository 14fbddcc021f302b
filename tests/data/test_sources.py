import functools
import hashlib
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from esstack.core.errors import DataError
from esstack.data.catalogue import Selection
from esstack.data.download import download
from esstack.data.esci import EXAMPLES_FILE, SOURCES_FILE
from esstack.data.sources import open_source
from tests.support.catalogues import example, listing, write_esci, write_parquet

EXAMPLES = [
    example(1, "mug", "A"),
    example(1, "mug", "B", "C"),
    example(2, "cup", "B", split="train"),
    example(3, "jug", "C", small=0),
    example(4, "taza", "A", "S", locale="es"),
]
LISTINGS = [
    listing("A", "Mug", description="<b>Red</b>"),
    listing("B", "Lid"),
    listing("C", "Jug"),
    listing("A", "Taza", "es"),
]


def read(path, **selection):
    return open_source(path, Selection(**selection), path)


def grades(catalogue):
    return {query.text: query.grades for query in catalogue.judgments.queries}


@pytest.fixture(params=["official", "mirror"])
def esci(request, tmp_path):
    if request.param == "official":
        return write_esci(tmp_path, EXAMPLES, LISTINGS)
    words = {"E": "Exact", "S": "Substitute", "C": "Complement"}
    products = {(row["product_id"], row["product_locale"]): row for row in LISTINGS}
    for split in ("train", "test"):
        rows = [
            {key: value for key, value in row.items() if key != "split"}
            | products[row["product_id"], row["product_locale"]]
            | {"esci_label": words[row["esci_label"]]}
            for row in EXAMPLES
            if row["split"] == split
        ]
        write_parquet(tmp_path / "data" / f"{split}-00000-of-00001.parquet", rows)
    return tmp_path


def test_esci_defaults_to_us_test_small(esci):
    catalogue = read(esci)
    assert grades(catalogue) == {"mug": {"A": 3, "B": 1}}
    assert {p.id: p.text() for p in catalogue.products()} == {"A": "Mug Red", "B": "Lid", "C": "Jug"}
    assert catalogue.size == 3


def test_esci_filters(esci):
    assert set(grades(read(esci, split="train"))) == {"cup"}
    assert set(grades(read(esci, split="all", version="large"))) == {"mug", "cup", "jug"}
    assert [product.title for product in read(esci, locales=("es",)).products()] == ["Taza"]
    with pytest.raises(DataError, match="No ESCI query has locale jp"):
        read(esci, locales=("ja",))


def test_a_sample_is_seeded_and_keeps_only_its_products(tmp_path):
    write_esci(
        tmp_path,
        [example(n, f"q{n}", f"P{n}") for n in range(50)],
        [listing(f"P{n}", "x") for n in range(50)],
    )
    sample = read(tmp_path, sample=5)
    assert grades(sample) == grades(read(tmp_path, sample=5)) != grades(read(tmp_path, sample=5, seed=1))
    assert {p.id for p in sample.products()} == {id for judged in grades(sample).values() for id in judged}
    assert sample.size == 5


def test_an_lfs_pointer_is_named_as_one(tmp_path):
    (tmp_path / EXAMPLES_FILE).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="git lfs pull"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("folder", "locale", "products", "judged"),
    [
        ("esci", "us", 6597, 150),
        ("wands", "us", 5113, 312),
        ("beir/scifact", "us", 5183, 300),
        ("beir/nfcorpus", "us", 3633, 323),
    ],
)
def test_public_sets_have_their_known_sizes(shared_data, folder, locale, products, judged):
    catalogue = read(shared_data / folder, locales=(locale,))
    assert catalogue.size == len({product.id for product in catalogue.products()}) == products
    assert sum(bool(query.grades) for query in catalogue.judgments.queries) == judged


def test_the_bundled_sample_judges_only_its_own_products(tmp_path):
    sample = open_source("sample", Selection(), tmp_path)
    assert {id for judged in grades(sample).values() for id in judged} <= {p.id for p in sample.products()}
    assert (sample.size, len(sample.judgments.queries)) == (300, 30)


def test_downloaded_esci_knows_which_queries_are_negations(tmp_path, monkeypatch):
    official = write_esci(tmp_path / "official", EXAMPLES, LISTINGS)
    (official / SOURCES_FILE).write_text("query_id,source\n1,negations\n")

    def as_github(url, known_hash, name, folder, **_):
        """Its media host has only the files that are in Git LFS, and its raw host only pointers to those."""
        assert url.endswith(f"/{name}")
        assert url.startswith("https://media." if name.endswith(".parquet") else "https://raw.")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(official / name, folder)

    monkeypatch.setattr("pooch.retrieve", as_github)
    (query,) = open_source("esci", Selection(), tmp_path).judgments.queries
    assert query.tags == ("negations",)


def test_a_download_is_kept_only_with_the_right_checksum(tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    server = HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/file"
    right = {url: hashlib.sha256(b"content").hexdigest()}
    with pytest.raises(DataError, match="wrong checksum"):
        download(tmp_path / "got", {url: "0" * 64})
    assert not list((tmp_path / "got").iterdir())
    assert (download(tmp_path / "got", right) / "file").read_bytes() == b"content"
    server.shutdown()
    server.server_close()
    download(tmp_path / "got", right)  # It is there now, and needs no network.
    with pytest.raises(DataError, match="Check the network"):
        download(tmp_path / "elsewhere", right)
