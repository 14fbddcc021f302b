"""Every setting, with its default. A part of esstack takes only the section that concerns it."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from esstack.core import TEXT_FIELDS, TextKind, TextStyle
from esstack.core.settings.rules import Cap, Rule
from esstack.core.settings.types import Address, Key

MAX_DEPTH = 10_000  # Elasticsearch's own limit on one page of hits.
LLM_URL_VARIABLES = {"ollama": "OLLAMA_HOST", "anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}


def listed_names(value: Any) -> Any:
    if value in ("none", ["none"]):
        return []
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Names = Annotated[list[str], NoDecode, BeforeValidator(listed_names)]
VectorIndex = Literal[
    "flat", "int8_flat", "bbq_flat", "hnsw", "int8_hnsw", "int4_hnsw", "bbq_hnsw", "bbq_disk"
]
RewriterName = Literal["spelling", "constraints", "codes", "names", "negation"]


class Section(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True):
    """Its docstring is its heading in the reference."""


class MachineSettings(Section):
    """This machine"""

    home: Path = Field(
        default_factory=lambda: user_data_path("esstack"),
        description="Folder for the local server, compiled models and caches.",
    )
    device: str = Field("auto", description="`cpu`, `cuda`, `cuda:1`, `mps`... `auto` takes an NVIDIA GPU.")
    runtime: Literal["auto", "openvino", "onnxruntime", "torch"] = Field(
        "auto", description="CPU runtime. `auto`: the fastest in a trial on this processor."
    )
    threads: int | None = Field(None, ge=1, description="Cores that a model uses. Unset: all, up to 16.")

    @field_validator("home")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()


class ClusterSettings(MachineSettings):
    """The cluster"""

    url: Address | None = Field(None, description="Elasticsearch URL. Unset: the local server.")
    cloud_id: Address | None = Field(None, description="Elastic Cloud id, in place of `url`.")
    api_key: Key | None = Field(None, description="Elasticsearch API key, in its encoded form.")
    username: str = Field("elastic", description="User name that goes with `password`.")
    password: SecretStr | None = Field(None, description="Elasticsearch password.")
    ca_cert: Path | None = Field(None, description="PEM file of the authority that signed the cluster.")
    server_heap_mb: int = Field(1024, ge=256, description="Java heap of the local server.")
    request_timeout: float = Field(60, gt=0, description="Seconds to wait for one Elasticsearch reply.")
    retries: int = Field(7, ge=0, description="Further tries after a 429, a 5xx or a dropped connection.")
    queries_per_second: float | None = Field(
        None,
        gt=0,
        description="Most queries a second in `evaluate` and the like. Unset: 10 if esstack did not build the index.",
    )
    kibana_url: Address = Field(
        Address("http://127.0.0.1:5601"), description="The cluster's Kibana, with any base path."
    )
    kibana_space: str = Field("default", pattern=r"^[a-z0-9_-]+$", description="The id of a Kibana space.")

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.url and self.cloud_id:
            raise ValueError("set url or cloud_id, not both")
        return self

    @property
    def uses_local_server(self) -> bool:
        return not (self.url or self.cloud_id)


class TextSettings(Section):
    """The catalogue's text, and its encoder"""

    locale: str = Field("us", description="The text's language: us, es, jp or a code such as de.")
    kind: TextKind | None = Field(None, description="`products` or `passages`. Unset: by the source.")
    encoder: str | None = Field(None, description="Embedding model, by name or folder. Unset: by language.")
    query_prompt: str | None = Field(None, description="Prefix of a query. Unset: the encoder's own.")
    document_prompt: str | None = Field(None, description="Prefix of a product. Unset: the encoder's own.")
    text_style: TextStyle = Field("plain", description="How a product's fields are joined for the models.")


class BuildSettings(TextSettings):
    """Building an index. Queries follow what the index recorded, whatever these say later"""

    embed_tokens: int | None = Field(None, ge=8, description="Tokens embedded. Unset: by the kind of text.")
    analysis: Literal["auto", "server", "python", "whitespace"] = Field(
        "auto", description="Who makes the search terms. `auto` is `python`, the same on every server."
    )
    bm25_k1: float = Field(1.2, ge=0, description="BM25's term saturation.")
    bm25_b: float = Field(0.75, ge=0, le=1, description="BM25's length normalisation.")
    vector_index: VectorIndex | Literal["auto"] = Field(
        "auto", description="Vector index type. `auto`: exact `flat` up to 20,000 products, then `int8_hnsw`."
    )
    hnsw_m: int = Field(16, ge=2, le=512, description="Neighbours of each node in the HNSW graph.")
    shards: int = Field(1, ge=1, le=1024, description="Primary shards.")
    replicas: int | None = Field(None, ge=0, description="Replicas. Unset: one if there is a second node.")
    ray: Address | None = Field(
        None, description="Address of a Ray cluster that ingest spreads its work over."
    )


class FileSettings(TextSettings):
    """Reading files. Each is found out from the file, where it can be"""

    encoding: str | None = Field(
        None, description="Text encoding. Unset: UTF-8, UTF-16 or the locale's Windows one."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    dates: Literal["dmy", "mdy"] | None = Field(
        None, description="Whether 01/02/2025 has the day or the month first."
    )
    quotes: bool = Field(
        True, description='Whether `"` encloses a value in CSV and TSV, or is always just text.'
    )
    sheet: str | None = Field(None, description="The sheet of a workbook.")


class ExternalIndexSettings(TextSettings):
    """An index that esstack did not build"""

    id_field: str = Field("_id", description="The field that holds the ids that judgments use.")
    text_fields: Names = Field(
        default_factory=list,
        description="Fields to search and read, title first, as in `name^2,body`. Unset: by name.",
    )
    vector_field: str | None = Field(
        None, description="A `dense_vector` field; `encoder` must name its model."
    )


class UnderstandingSettings(Section):
    """Understanding the query"""

    understand: Annotated[list[RewriterName] | None, NoDecode, BeforeValidator(listed_names)] = Field(
        None, description="Rewriters that need no LLM, as in `spelling,codes`, or `none`. Unset: by kind."
    )
    synonyms: Path | None = Field(None, description="Synonyms and abbreviations, in Solr's format.")
    llm_rewrite: Annotated[
        list[Literal["query2doc", "rag_fusion", "split"]], NoDecode, BeforeValidator(listed_names)
    ] = Field(
        default_factory=list, description="How `llm` rewrites each query: `query2doc`, `rag_fusion`, `split`."
    )


class RetrievalSettings(Section):
    """Retrieval and fusion"""

    template: Path | None = Field(
        None, description="Your query, as a JSON template. It retrieves in place of BM25."
    )
    baseline: Path | None = Field(
        None, description="A JSON template to show and compare with, beside the stack."
    )
    template_parameters: dict[str, Any] = Field(
        default_factory=dict, description="Values for the placeholders of `template`, over its own `params`."
    )
    depth: int = Field(100, ge=1, le=MAX_DEPTH, description="Products that retrieval returns.")
    window: int | None = Field(
        None, ge=1, le=MAX_DEPTH, description="Hits that each retriever gives to fusion. Unset: `depth`."
    )
    field_weights: dict[str, NonNegativeFloat] | None = Field(
        None,
        description="BM25 weight of any text field or column, and of `all` as one text. Unset: by the kind of text.",
    )
    num_candidates: int | None = Field(
        None, ge=1, le=MAX_DEPTH, description="Vectors that kNN visits per shard. Unset: twice the window."
    )
    oversample: float | None = Field(
        None, ge=1, le=10, description="Rescore this many times `k` quantised hits with their full vectors."
    )
    fusion: Literal["rrf", "linear"] = Field("rrf", description="How BM25 and kNN are fused.")
    rrf_k: int = Field(60, ge=1, description="RRF's rank constant.")
    dense_weight: float | None = Field(
        None,
        ge=0,
        le=1,
        description="kNN's share in fusion; BM25 has the rest. Unset: 0.5, or 0.2 if multilingual.",
    )
    min_similarity: float | None = Field(
        None,
        ge=-1,
        le=1,
        description="Cosine below which a hit that only kNN found is no match. Unset: by encoder.",
    )
    match: bool = Field(
        True, description="Tell matches from near misses. Off, whatever has one word matches."
    )
    native_fusion: bool = Field(True, description="Let the server fuse where it can.")

    @model_validator(mode="after")
    def _can_retrieve(self) -> Self:
        if self.window is not None and self.window < self.depth:
            raise ValueError(f"window ({self.window}) is below depth ({self.depth}); raise it or unset it")
        if self.field_weights is not None and not any(self.field_weights.values()):
            raise ValueError("field_weights needs at least one weight above 0")
        return self


class RerankingSettings(Section):
    """Reranking"""

    reranker: str | None = Field(
        None, description="Cross-encoder, by name or folder, or `none`. Unset: by language."
    )
    rerank_depth: int | None = Field(
        None, ge=1, le=MAX_DEPTH, description="Products reranked. Unset: by kind."
    )
    rerank_tokens: int | None = Field(None, ge=16, description="Tokens of a pair. Unset: by kind.")
    blend: float | None = Field(
        None, ge=0, le=1, description="The model's share of the final score; retrieval has the rest."
    )
    neighbour_weight: float | None = Field(
        None, ge=0, description="How far candidates with like titles share their scores. Unset: by kind."
    )
    negation_weight: float | None = Field(
        None, ge=0, description="How far a product sinks if it has what the query rules out. Unset: by kind."
    )
    condense: bool | None = Field(
        None, description="Spare the cross-encoder punctuation and repeated words. Unset: for products."
    )
    pre_ranker: Path | None = Field(None, description="Model folder from `train ltr --pre-rank`.")
    ltr: Path | None = Field(None, description="Model folder from `train ltr` or `train clicks`.")
    personal: Path | None = Field(None, description="Model folder from `train personal`.")
    lift: Names = Field(
        default_factory=list, description="Fields that settle near ties, as in `popularity,rating^2,-price`."
    )
    stages: Names = Field(default_factory=list, description="Stages of your own, each as `module:Class`.")


class PromptSettings(TextSettings):
    """The language model, and what it reads"""

    llm: str | None = Field(None, description="`ollama:`, `anthropic:`, `openai:` or `local:`, then a model.")
    llm_timeout: float = Field(120, gt=0, description="Seconds to wait for one LLM reply.")
    llm_context: int = Field(4096, ge=512, description="Tokens that a prompt and its reply must fit in.")
    llm_words: int = Field(60, ge=1, description="Most words of each product that the LLM reads.")
    llm_fields: Names = Field(
        list(TEXT_FIELDS), min_length=1, description="The only fields of a product that any LLM is sent."
    )


class LlmSettings(PromptSettings, MachineSettings):
    """Calling the language model"""

    llm_url: Address | None = Field(None, description="Address of the LLM server, if not the provider's own.")
    llm_cache: bool = Field(True, description="Answer a prompt that was seen before from the cache.")
    llm_concurrency: int | None = Field(
        None, ge=1, le=256, description="Calls to one LLM in progress at once. Unset: 8, or 2 for Ollama."
    )
    llm_calls_per_minute: float | None = Field(
        None, ge=1, description="Most calls a minute to one LLM. Unset: no limit."
    )
    llm_prices: dict[str, tuple[NonNegativeFloat, NonNegativeFloat]] = Field(
        default_factory=dict,
        description="By LLM, the price of a million tokens read and of a million written.",
    )
    llm_budget: NonNegativeFloat | None = Field(
        None, description="What all LLMs of one run may spend, at `llm_prices`. Unset: no limit."
    )

    def llm_server(self, kind: str) -> str | None:
        """The address that the user named for this back end, if any."""
        return self.llm_url or os.environ.get(LLM_URL_VARIABLES.get(kind, "")) or None


class LlmStageSettings(Section):
    """The LLM stage"""

    llm_rerank: bool = Field(
        True, description="Whether `llm` reranks. Turn it off to run only its rewriters."
    )
    llm_method: str = Field("graded", description="How the LLM is asked: `graded`, `reasoned` or `listwise`.")
    llm_blend: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The LLM's share of the score; the incoming order has the rest. Unset: by method.",
    )
    llm_depth: int = Field(10, ge=2, le=100, description="Products that the LLM reorders.")
    llm_window: int = Field(20, ge=2, le=100, description="Most products in one `listwise` prompt.")
    llm_shuffles: int = Field(
        0, ge=0, le=20, description="Further times that the LLM is asked, in a shuffled order."
    )


class RuleSettings(Section):
    """Rules, the last stage"""

    rules: list[Rule] = Field(default_factory=list, description="Pins, boosts, burials and blocks.")
    collapse: str | None = Field(None, description="Show one product for each value of this field.")
    cap: Cap | None = Field(
        None, description="The `most` products with one value of `field` among the `top`."
    )


class ServiceSettings(Section):
    """The service"""

    serve_key: Key | None = Field(None, description="Key that callers must send. Needed off loopback.")
    deadline_ms: float = Field(3000, gt=0, description="Time after which a request's rerankers give up.")
    max_requests: int = Field(16, ge=1, description="Requests in progress at once; further ones get a 503.")
    shown_fields: Names = Field(
        ["price", "stock", "image"], description="What a hit shows beside title, brand, colour and category."
    )
    click_log: Path | None = Field(
        None, description="File to log searches and clicks to. Unset: none is kept."
    )
    query_log: Path | None = Field(
        None, description="A search log whose popular queries are suggested first."
    )
    swap_rate: float = Field(
        0, ge=0, le=1, description="Share of searches whose first hit is swapped at random."
    )
