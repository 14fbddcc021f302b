"""Brings the products that were written before an update added variant fields up to date with them."""

from esstack.index.building.writer import chunks
from esstack.index.builds import Build, write_alias
from esstack.index.bulk import write_documents
from esstack.index.connection import Client
from esstack.index.errors import RefusedError
from esstack.index.fields import in_a_variant
from esstack.index.mappings import filterable_fields, to_product, variant_documents
from esstack.index.reading import get_documents, scan
from esstack.index.requests import Json, all_of, any_of, none_of

CONFLICT_TRIES = 5


def backfill_variants(client: Client, build: Build) -> int:
    """Filters and facets are right without this, but a sort under a filter on variants would put them last.

    It finds what is left by a search, so it is safe to repeat. It embeds nothing, and changes no product.
    """
    outdated = [
        all_of([_has(field.exact_path), none_of([in_a_variant(_has(field.variant.path))])])
        for field in filterable_fields(build.record.recipe).values()
        if field.variant
    ]
    if not outdated:
        return 0
    client.indices.refresh(index=build.index)
    keys = (hit["_id"] for hit in scan(client, build.index, query=any_of(outdated), source=False))
    return sum(_rewrite(client, build, page) for page in chunks(keys))


def _rewrite(client: Client, build: Build, keys: list[str], tries: int = CONFLICT_TRIES) -> int:
    documents, versions = {}, {}
    for key, found in get_documents(client, build.index, keys, ["*", "vector"]).items():
        source = found["_source"]
        documents[key] = source | variant_documents(to_product(source), build.record.recipe)
        versions[key] = {"if_seq_no": found["_seq_no"], "if_primary_term": found["_primary_term"]}
    try:
        return write_documents(client, write_alias(build.index), documents, versions).written
    except RefusedError as refusal:
        if refusal.status != 409 or not tries:
            raise
        return _rewrite(client, build, keys, tries - 1)


def _has(path: str) -> Json:
    return {"exists": {"field": path}}
