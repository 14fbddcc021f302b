"""Every setting, with its default. Sources, strongest first: flags, ESSTACK_* variables, esstack.toml."""

from __future__ import annotations

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from platformdirs import user_data_path
from pydantic import (
    Field,
    NonNegativeFloat,
    PrivateAttr,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from esstack.core.errors import UsageError
from esstack.core.outputs import finish_interrupted
from esstack.core.progress import log
from esstack.core.records import TEXT_FIELDS, TextKind, TextStyle
from esstack.core.settings.rules import Cap, Rule
from esstack.core.settings.types import Address, Key
from esstack.models.llm.budget import Ledger

DEFAULT_CONFIG = Path("esstack.toml")
PATHS = (
    "template",
    "baseline",
    "synonyms",
    "ltr",
    "pre_ranker",
    "personal",
    "ca_cert",
    "click_log",
)  # In a settings file, these start from its folder.
MODELS = ("encoder", "reranker")
MAX_DEPTH = 10_000  # Elasticsearch's own limit on one page of hits.

VectorIndex = Literal[
    "flat", "int8_flat", "bbq_flat", "hnsw", "int8_hnsw", "int4_hnsw", "bbq_hnsw", "bbq_disk"
]
RewriterName = Literal["spelling", "constraints", "codes", "names", "negation"]
WeightedField = Literal["all", "title", "brand", "color", "category", "bullets", "description"]

# Where things run, how files are read, and how an index is built, which the index itself records.
NOT_RANKING = {
    "home", "username", "ca_cert", "server_heap_mb", "request_timeout", "retries", "device", "threads",
    "deadline_ms", "max_requests", "shown_fields", "click_log", "swap_rate", "kibana_space", "queries_per_second",
    "encoding", "decimal", "dates", "sheet", "quotes",
    "embed_tokens", "analysis", "bm25_k1", "bm25_b", "vector_index", "hnsw_m", "shards", "replicas",
    "llm_cache", "llm_prices", "llm_budget", "llm_concurrency", "llm_calls_per_minute",
}  # fmt: skip
OF_THIS_MACHINE = {"home", "device", "threads"}
LLM_URL_VARIABLES = {"ollama": "OLLAMA_HOST", "anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}

WITHOUT_LLM: dict[str, Any] = {"llm": None, "llm_rewrite": []}

PRESETS: dict[str, dict[str, Any]] = {
    # The models and settings of slavadubrov/search-ranking-stack.
    "reference": {
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "embed_tokens": 256,
        "analysis": "whitespace",
        "text_style": "reference",
        "bm25_k1": 1.5,
        "vector_index": "flat",
        "field_weights": {"all": 1},
        "reranker": "cross-encoder/ms-marco-MiniLM-L12-v2",
        "rerank_depth": 50,
        "rerank_tokens": 512,
        "blend": 1,
        "condense": False,
        "understand": [],
        "min_similarity": -1,
        "llm_method": "listwise",
        "llm_words": 200,
    },
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ESSTACK_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    home: Path = Field(
        default_factory=lambda: user_data_path("esstack"),
        description="Folder for the local server, compiled models and caches.",
    )

    # The cluster
    url: Address | None = Field(None, description="Elasticsearch URL. Unset: the local server.")
    cloud_id: Address | None = Field(None, description="Elastic Cloud id, in place of `url`.")
    api_key: Key | None = Field(None, description="Elasticsearch API key, in its encoded form.")
    username: str = Field("elastic", description="User name that goes with `password`.")
    password: SecretStr | None = Field(None, description="Elasticsearch password.")
    ca_cert: Path | None = Field(None, description="PEM file of the authority that signed the cluster.")
    server_heap_mb: int = Field(1024, ge=256, description="Java heap of the local server.")
    request_timeout: float = Field(60, gt=0, description="Seconds to wait for one Elasticsearch reply.")
    retries: int = Field(7, ge=0, description="Further tries after a 429, a 5xx or a dropped connection.")
    kibana_url: Address = Field(
        Address("http://127.0.0.1:5601"), description="The cluster's Kibana, with any base path."
    )
    kibana_space: str = Field("default", pattern=r"^[a-z0-9_-]+$", description="The id of a Kibana space.")

    # Building an index. Queries follow what the index recorded, whatever these say later.
    encoder: str | None = Field(None, description="Embedding model, by name or folder. Unset: by language.")
    embed_tokens: int | None = Field(None, ge=8, description="Tokens embedded. Unset: by the kind of text.")
    query_prompt: str | None = Field(None, description="Prefix of a query. Unset: the encoder's own.")
    document_prompt: str | None = Field(None, description="Prefix of a product. Unset: the encoder's own.")
    locale: str = Field("us", description="The text's language: us, es, jp or a code such as de.")
    kind: TextKind | None = Field(None, description="`products` or `passages`. Unset: by the source.")
    analysis: Literal["auto", "server", "python", "whitespace"] = Field(
        "auto", description="Who stems: the server if it has language analyzers, else Python."
    )
    text_style: TextStyle = Field("plain", description="How a product's fields are joined for the models.")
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

    # Reading files. Each is found out from the file, where it can be.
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

    # An index that esstack did not build
    id_field: str = Field("_id", description="The field that holds the ids that judgments use.")
    text_fields: Annotated[list[str], NoDecode] = Field(
        default_factory=list,
        description="Fields to search and read, title first, as in `name^2,body`. Unset: by name.",
    )
    vector_field: str | None = Field(
        None, description="A `dense_vector` field; `encoder` must name its model."
    )
    queries_per_second: float | None = Field(
        None,
        gt=0,
        description="Most queries a second in `evaluate`. Unset: 10 on such an index, else no limit.",
    )

    # Understanding the query
    understand: Annotated[list[RewriterName] | None, NoDecode] = Field(
        None, description="Rewriters that need no LLM, as in `spelling,codes`, or `none`. Unset: by kind."
    )
    synonyms: Path | None = Field(None, description="Synonyms and abbreviations, in Solr's format.")

    # Retrieval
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
    field_weights: dict[WeightedField, NonNegativeFloat] | None = Field(
        None, description="BM25 weight of each field, and of `all` as one text. Unset: by the kind of text."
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
    native_fusion: bool = Field(True, description="Let the server fuse where it can.")

    # The cross-encoder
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

    # Trained rankers
    pre_ranker: Path | None = Field(None, description="Model folder from `train ltr --pre-rank`.")
    ltr: Path | None = Field(None, description="Model folder from `train ltr` or `train clicks`.")
    personal: Path | None = Field(None, description="Model folder from `train personal`.")

    # Where models run
    device: str = Field("auto", description="`cpu`, `cuda`, `cuda:1`, `mps`... `auto` takes an NVIDIA GPU.")
    runtime: Literal["auto", "openvino", "onnxruntime", "torch"] = Field(
        "auto", description="CPU runtime. `auto`: the fastest in a trial on this processor."
    )
    threads: int | None = Field(None, ge=1, description="Cores that a model uses. Unset: all, up to 16.")

    # The LLM stage
    llm: str | None = Field(None, description="`ollama:`, `anthropic:`, `openai:` or `local:`, then a model.")
    llm_method: str = Field("graded", description="How the LLM is asked: `graded`, `reasoned` or `listwise`.")
    llm_blend: float | None = Field(
        None,
        ge=0,
        le=1,
        description="The LLM's share of the score; the incoming order has the rest. Unset: by method.",
    )
    llm_window: int = Field(20, ge=2, le=100, description="Most products in one `listwise` prompt.")
    llm_shuffles: int = Field(
        0, ge=0, le=20, description="Further times that the LLM is asked, in a shuffled order."
    )
    llm_depth: int = Field(10, ge=2, le=100, description="Products that the LLM reorders.")
    llm_url: Address | None = Field(None, description="Address of the LLM server, if not the provider's own.")
    llm_timeout: float = Field(120, gt=0, description="Seconds to wait for one LLM reply.")
    llm_context: int = Field(4096, ge=512, description="Tokens that a prompt and its reply must fit in.")
    llm_cache: bool = Field(True, description="Answer a prompt that was seen before from the cache.")
    llm_words: int = Field(60, ge=1, description="Most words of each product that the LLM reads.")
    llm_fields: Annotated[list[str], NoDecode] = Field(
        list(TEXT_FIELDS), min_length=1, description="The only fields of a product that any LLM is sent."
    )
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
    _llm_ledger: Ledger = PrivateAttr(default_factory=Ledger)
    _config: Path | None = PrivateAttr(None)

    # Rewriting queries with the LLM
    llm_rewrite: Annotated[list[Literal["query2doc", "rag_fusion", "split"]], NoDecode] = Field(
        default_factory=list, description="How `llm` rewrites each query: `query2doc`, `rag_fusion`, `split`."
    )
    llm_rerank: bool = Field(
        True, description="Whether `llm` reranks. Turn it off to run only its rewriters."
    )

    # Rules, the last stage
    rules: list[Rule] = Field(default_factory=list, description="Pins, boosts, burials and blocks.")
    collapse: str | None = Field(None, description="Show one product for each value of this field.")
    cap: Cap | None = Field(
        None, description="The `most` products with one value of `field` among the `top`."
    )

    # The service
    serve_key: Key | None = Field(None, description="Key that callers must send. Needed off loopback.")
    deadline_ms: float = Field(3000, gt=0, description="Time after which a request's rerankers give up.")
    max_requests: int = Field(16, ge=1, description="Requests in progress at once; further ones get a 503.")
    shown_fields: Annotated[list[str], NoDecode] = Field(
        ["price", "stock", "image"], description="What a hit shows beside title, brand, colour and category."
    )
    click_log: Path | None = Field(
        None, description="File to log searches and clicks to. Unset: none is kept."
    )
    swap_rate: float = Field(
        0, ge=0, le=1, description="Share of searches whose first hit is swapped at random."
    )

    @field_validator("home")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @field_validator("text_fields", "shown_fields", "llm_fields", "llm_rewrite", mode="before")
    @classmethod
    def _comma_separated(cls, value: Any) -> Any:
        return (
            [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value
        )

    @field_validator("understand", mode="before")
    @classmethod
    def _names_or_none(cls, value: Any) -> Any:
        return [] if value in ("none", ["none"]) else cls._comma_separated(value)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.url and self.cloud_id:
            raise ValueError("set url or cloud_id, not both")
        if self.window is not None and self.window < self.depth:
            raise ValueError(f"window ({self.window}) is below depth ({self.depth}); raise it or unset it")
        if self.rerank_depth and self.rerank_depth > self.depth:
            raise ValueError(
                f"rerank_depth ({self.rerank_depth}) is above depth ({self.depth}); raise depth too"
            )
        if self.field_weights is not None and not any(self.field_weights.values()):
            raise ValueError("field_weights needs at least one weight above 0")
        return self

    @classmethod
    def load(cls, /, config: Path | str | None = None, preset: str | None = None, **flags: Any) -> Settings:
        """Read all sources. A preset yields only to flags, and a flag that is None counts as not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        if preset is not None and preset not in PRESETS:
            raise UsageError(f"Unknown preset '{preset}'. There is: {', '.join(PRESETS)}.")
        _warn_of_mistyped_variables()
        try:
            variables = EnvSettingsSource(cls)()
        except SettingsError as error:
            raise UsageError(f"An ESSTACK_ variable must hold JSON: {error}") from None
        path = Path(config) if config else DEFAULT_CONFIG if DEFAULT_CONFIG.is_file() else None
        sources = [_read_config(path) if path else {}, variables, PRESETS.get(preset or "", {}), given]
        settings = cls._checked({name: value for source in sources for name, value in source.items()})
        _check_llm_url(sources)
        settings._config = path
        return settings

    @property
    def uses_local_server(self) -> bool:
        return not (self.url or self.cloud_id)

    def ranking(self) -> dict[str, Any]:
        """The settings that decide an order, as JSON values. None of them is an address or a secret."""
        return self.model_dump(mode="json", exclude=NOT_RANKING | self._of_type(SecretStr, Address))

    def portable(self) -> dict[str, Any]:
        """What a settings file may hold, as JSON values: no secret, and every address that text goes to."""
        pinned = self.changed(llm_url=self.llm_server(back_end(self.llm))) if self.llm else self
        return pinned.model_dump(mode="json", exclude=OF_THIS_MACHINE | self._of_type(SecretStr))

    def llm_server(self, kind: str) -> str | None:
        """The address that the user named for this back end, if any."""
        return self.llm_url or os.environ.get(LLM_URL_VARIABLES.get(kind, "")) or None

    @property
    def files(self) -> list[Path]:
        """The files and model folders that these settings come from or name."""
        return [Path(name) for name in (self._config, *(getattr(self, n) for n in (*PATHS, *MODELS))) if name]

    def changed(self, **changes: Any) -> Settings:
        if not changes:
            return self
        changed = self._checked(dict(self) | changes)
        changed._llm_ledger, changed._config = self._llm_ledger, self._config
        return changed

    @property
    def llm_ledger(self) -> Ledger:
        """Shared with all settings that are `changed` from these, so that a run has one budget."""
        return self._llm_ledger

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: Any, init_settings: Any, *_: Any, **__: Any
    ) -> tuple[Any]:
        # `load` reads the other sources itself, so that a table replaces a weaker one whole.
        return (init_settings,)

    @classmethod
    def _of_type(cls, *types: type) -> set[str]:
        def mentions(annotation: Any) -> bool:
            return annotation in types or any(map(mentions, get_args(annotation)))

        return {name for name, field in cls.model_fields.items() if mentions(field.annotation)}

    @classmethod
    def _checked(cls, values: dict[str, Any]) -> Settings:
        try:
            return cls(**values)
        except ValidationError as error:
            raise UsageError("; ".join(map(_explain, error.errors()))) from None


def back_end(llm: str) -> str:
    return llm.partition(":")[0]


def _check_llm_url(sources: list[dict[str, Any]]) -> None:
    """A stronger source that changes the back end must not send its key to the old one's address."""
    llm = meant_for = None
    for source in sources:
        llm = source.get("llm", llm)
        meant_for = llm if "llm_url" in source else meant_for
    if llm and meant_for and back_end(llm) not in (back_end(meant_for), "local"):
        raise UsageError(f"llm_url was set for {meant_for}, not for {llm}. Set it again too, or remove it.")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        finish_interrupted(path.parent)
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the settings file {path}: {error}") from None
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    beside = {name: path.parent / texts[name] for name in PATHS if name in texts}
    # A model is a folder or a name on the hub, so it lies beside the file only if it says so and is there.
    models = {
        name: path.parent.absolute() / texts[name] for name in MODELS if texts.get(name, "").startswith("./")
    }
    return values | beside | {name: str(folder) for name, folder in models.items() if folder.is_dir()}


def _warn_of_mistyped_variables() -> None:
    """Not an error, since scripts keep variables of their own under this prefix."""
    for variable in os.environ:
        name = variable.lower().removeprefix("esstack_")
        if name != variable.lower() and name not in Settings.model_fields and not name.startswith("test_"):
            log.warning("%s is no setting, and is ignored%s.", variable, _suggestion(name))


def _suggestion(name: str) -> str:
    close = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""


def _explain(problem: Any) -> str:
    """Name the setting but never its value, which may be a secret."""
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting '{name}'{_suggestion(name)}"
    cause = problem["msg"].removeprefix("Value error, ")
    return f"Setting '{name}': {cause}" if name else f"Settings: {cause}"
