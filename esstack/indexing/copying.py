"""An index as the source of another, built with other settings."""

from esstack.data.catalogue import Catalogue
from esstack.elastic.index import SearchIndex
from esstack.elastic.stored_judgments import load_judgments


def catalogue_of(index: SearchIndex) -> Catalogue:
    record, recipe = index.record, index.recipe
    judgments = load_judgments(index.client, index.build)
    return Catalogue(
        record.source,
        index.products,
        record.products,
        recipe.locales,
        recipe.kind,
        recipe.attributes,
        judgments,
    )
