"""Fetches the official ESCI files."""

from collections.abc import Mapping
from pathlib import Path

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.data.esci import EXAMPLES_FILE, PRODUCTS_FILE, SOURCES_FILE

ESCI_PATH = "amazon-science/esci-data/7916cdf6ab75a462e77f20ab40428a10923998d5/shopping_queries_dataset/"
# GitHub serves the files that are in Git LFS from one host, and plain files from another.
IN_LFS = f"https://media.githubusercontent.com/media/{ESCI_PATH}"
PLAIN = f"https://raw.githubusercontent.com/{ESCI_PATH}"
ESCI_HASHES = {
    PLAIN + SOURCES_FILE: "a5fed8ecc016443de40bf3c63098f0e3f23bbe4daa4236f1c38b8c3184778c50",  # 1.7 MB
    IN_LFS + EXAMPLES_FILE: "4a735b693b4a424a6fc67f5be6e4c811495c488bbf66d02a602d308b2744263a",  # 51 MB
    IN_LFS + PRODUCTS_FILE: "25124442d064d64b26f74082d6fa09438d679efc0c183cf28d19064a2b65a265",  # 1.1 GB
}


def download(folder: Path, hashes: Mapping[str, str] = ESCI_HASHES) -> Path:
    """`hashes` are by URL. A file appears only once it is whole and its SHA-256 is right."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    for url, sha256 in hashes.items():
        name = url.rpartition("/")[2]
        if not (folder / name).exists():
            log.info("Downloading %s into %s...", name, folder)
        try:
            pooch.retrieve(url, f"sha256:{sha256}", name, folder, progressbar=True)
        except ValueError:
            raise DataError(f"{name} arrived with the wrong checksum and was discarded. Try again.") from None
        except OSError as error:
            raise DataError(
                f"Cannot download {url} ({type(error).__name__}). Check the network, or fetch "
                "the files elsewhere and give their folder to `esstack ingest`."
            ) from error
    return folder
