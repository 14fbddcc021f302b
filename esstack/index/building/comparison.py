"""What loading a catalogue would do to an index, found from the products that the index really holds."""

from collections.abc import Iterator

from esstack.core import Product
from esstack.core.errors import DataError
from esstack.data.catalogue import Catalogue
from esstack.data.id_set import IdSet
from esstack.index.builds import Build
from esstack.index.connection import Client
from esstack.index.mappings import combine_hashes, product_hash
from esstack.index.reading import scan

PAGE = 5000


class CatalogueDiff:
    def __init__(self, client: Client, build: Build, catalogue: Catalogue) -> None:
        self._name, self._source, self._held = build.record.name, catalogue.source, IdSet()
        # With one locale on each side, another --locale relabels the same products.
        self._by_locale = len(build.record.recipe.locales) > 1 or len(catalogue.locales) > 1
        self.present = self.added = self.changed = self.unchanged = self._folded = 0
        self._held_hash = self.data_hash = "0"
        client.indices.refresh(index=build.index)
        for id, locale, hash in held_products(client, build.index):
            self._held.add(self._key(id, locale), digest=_digest(hash))
            self._held_hash = combine_hashes([self._held_hash, hash])
            self.present += 1
        for product in catalogue.products():
            key, hash = self._key(product.id, product.locale), product_hash(product)
            self.data_hash = combine_hashes([self.data_hash, hash])
            if self._held.came_with(key, _digest(hash)):
                self.unchanged += 1
            elif key in self._held:
                self.changed += 1
            else:
                self.added += 1
            # WooCommerce's variations, if they were loaded as products before.
            codes = {each.get("variant_id") for each in product.variants} - {None, product.id}
            self._folded += sum(self._key(str(code), product.locale) in self._held for code in codes)

    @property
    def size(self) -> int:
        return self.added + self.changed + self.unchanged

    @property
    def removed(self) -> int:
        return self.present - self.changed - self.unchanged

    @property
    def identical(self) -> bool:
        return (self.size, self.data_hash) == (self.present, self._held_hash)

    def over_a_third(self, products: int) -> bool:
        return 3 * products > self.present

    def holds(self, product: Product) -> bool:
        """Whether the index had it just so."""
        return self._held.came_with(self._key(product.id, product.locale), _digest(product_hash(product)))

    def refuse_shrinking(self) -> None:
        if self.over_a_third(self.removed - self._folded):
            raise DataError(
                f"'{self._name}' holds {self.present:,} products and {self._source} has {self.size:,}; going by "
                f"their ids, {self.removed:,} would be removed. That is over a third, so nothing was changed. "
                "Check that the source is whole and that its ids are the same as before, or choose another "
                "--index. If they are meant to go, add --allow-shrink."
            )

    def close(self) -> None:
        self._held.close()

    def _key(self, id: str, locale: str) -> str:
        return f"{locale}:{id}" if self._by_locale else id


def held_products(client: Client, index: str) -> Iterator[tuple[str, str, str]]:
    """Each product's id, locale and hash, as of the last refresh."""
    names = ["id", "locale", "hash"]
    for hit in scan(client, index, page=PAGE, stored_fields="_none_", docvalue_fields=names):
        id, locale, hash = (hit["fields"][name][0] for name in names)
        yield id, locale, hash


def held_hash(client: Client, index: str) -> str:
    """Of all its products, as they are now."""
    client.indices.refresh(index=index)
    return combine_hashes(hash for *_, hash in held_products(client, index))


def _digest(hash: str) -> int:
    return int(hash, 16) - 2**63  # SQLite's integers are signed.
