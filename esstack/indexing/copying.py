"""An index as the source of another."""

from collections.abc import Iterator
from contextlib import closing

from esstack.data.catalogue import Catalogue
from esstack.data.id_set import IdSet
from esstack.elastic import builds
from esstack.elastic.foreign_index import ForeignIndex
from esstack.elastic.index import SearchIndex
from esstack.elastic.own_index import OwnIndex
from esstack.elastic.reading import scan
from esstack.elastic.stored_judgments import load_judgments
from esstack.errors import DataError, UsageError
from esstack.indexing.ingest import ingest
from esstack.indexing.recipe import plan_recipe
from esstack.indexing.updates import Change, UpdateReport, editing
from esstack.models.shelf import ModelShelf
from esstack.progress import log
from esstack.settings import Settings


def catalogue_of(index: SearchIndex) -> Catalogue:
    if isinstance(index, OwnIndex):
        attributes, judgments = index.recipe.attributes, load_judgments(index.client, index.build)
    else:
        attributes, judgments = index.attributes if isinstance(index, ForeignIndex) else {}, None
    return Catalogue(
        f"index {index.name}", index.products, index.count(), index.locales, index.kind, attributes, judgments
    )


def copy_index(source: SearchIndex, name: str, settings: Settings, models: ModelShelf) -> UpdateReport:
    """The first copy is a new build. A later one writes only the differences, in place."""
    if name == source.name:
        raise UsageError("The copy needs a name of its own.")
    if isinstance(source, ForeignIndex):
        log.info("%s", source.describe())
    client, catalogue = source.client, catalogue_of(source)
    earlier = builds.serving_build(client, name)
    recipe, _ = plan_recipe(catalogue, client, settings, models)
    if not (
        catalogue.size
        and earlier
        and earlier.record.source == catalogue.source
        and earlier.record.recipe.takes(recipe)
    ):
        report = ingest(catalogue, name, client, settings, models)
        return UpdateReport(name, added=report.products, embedded=report.embedded, products=report.products)

    with editing(name, client, settings, models) as editor, closing(IdSet()) as seen:

        def everything() -> Iterator[Change]:
            for product in catalogue.products():
                if seen.add(recipe.document_id(product.id, product.locale)) is not None:
                    raise DataError(
                        f"The id '{product.id}' is repeated in {source.name}. Use another id field."
                    )
                yield product, None

        editor.add_attributes(catalogue.attributes)
        editor.upsert(everything(), catalogue.size)
        builds.count_documents(client, editor.build.index)  # Refreshes, so that the scan sees every write.
        editor.delete(
            hit["_id"] for hit in scan(client, editor.build.index, source=False) if hit["_id"] not in seen
        )
    return editor.report
