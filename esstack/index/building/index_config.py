"""Decides how a catalogue is to be indexed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from esstack.core.errors import UsageError
from esstack.core.languages import language_of
from esstack.core.settings import Settings
from esstack.core.settings.defaults import text_defaults
from esstack.data.catalogue import Catalogue
from esstack.index.building.searched_attributes import searched_attributes
from esstack.index.capabilities import has_analyzer
from esstack.index.connection import Client
from esstack.index.record import FORMAT, PROBE_TEXT, Embedding, IndexConfig
from esstack.models.encoder import Encoder
from esstack.models.model_cache import ModelCache

# Up to here a scan of all vectors is as quick as a graph, exact, and free to build.
EXACT_SEARCH_LIMIT = 20_000


def plan_recipe(catalogue: Catalogue, client: Client, settings: Settings, models: ModelCache) -> IndexConfig:
    kind = settings.kind or catalogue.kind
    choices = text_defaults(settings, kind, catalogue.locales)
    analysis = choose_analysis(catalogue.locales, client, settings)
    encoder = models.encoder(encoder_name(choices.encoder))
    by_size = vector_index_for(catalogue.size)
    return IndexConfig(
        format=FORMAT,
        variant_fields=tuple(catalogue.variant_fields),
        searched_attributes=searched_attributes(catalogue.products(), catalogue.attributes)
        if kind == "products"
        else (),
        kind=kind,
        locales=catalogue.locales,
        attributes=dict(catalogue.attributes),
        analysis=analysis,
        embedding=describe_encoder(encoder, choices.embed_tokens, settings),
        vector_index=by_size if settings.vector_index == "auto" else settings.vector_index,
        **settings.model_dump(include={"text_style", "hnsw_m", "bm25_k1", "bm25_b", "shards", "replicas"}),
    )


def encoder_name(model: str) -> str:
    """A folder goes by its whole path, so that it is found from any other."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def vector_index_for(products: int) -> str:
    return "flat" if products <= EXACT_SEARCH_LIMIT else "int8_hnsw"


def describe_encoder(encoder: Encoder, tokens: int, settings: Settings) -> Embedding:
    info = encoder.info
    query_prompt, document_prompt = encoder.default_prompts()
    return Embedding(
        model=info.name,
        weights_hash=info.weights_hash,
        runtime=info.runtime,
        dimensions=info.dimensions,
        similarity="max_inner_product" if info.similarity == "dot" else "cosine",
        tokens=min(tokens, info.max_tokens),
        query_prompt=query_prompt if settings.query_prompt is None else settings.query_prompt,
        document_prompt=document_prompt if settings.document_prompt is None else settings.document_prompt,
        probe=[round(float(value), 4) for value in encoder.encode([PROBE_TEXT])[0]],
    )


def choose_analysis(
    locales: Sequence[str], client: Client, settings: Settings
) -> Literal["server", "python", "whitespace"]:
    """Python's by default, so that every server gets the same terms."""
    needed = locales if settings.analysis == "server" else ()
    if lacking := [locale for locale in needed if not has_analyzer(client, language_of(locale))]:
        raise UsageError(f"This server has no analyzer for {', '.join(lacking)}. Set analysis to auto.")
    return "python" if settings.analysis == "auto" else settings.analysis
