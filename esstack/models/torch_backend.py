"""A model run by sentence-transformers itself: on a GPU, and for models that do not compile."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from esstack.core.errors import LOAD_FAILURES, ModelError, cannot_load
from esstack.models.info import Floats, Kind, ModelInfo
from esstack.models.token_budget import added_tokens, cut_pairs, default_prompt

# transformers changes global state while it loads a model, and torch while it runs its first.
LOADING = threading.Lock()
PROBE_QUERY, PROBE_TEXTS, PROBE_TOKENS = "red mug", ("Red enamel mug", "Garden hose with a brass nozzle"), 32


class TorchBackend:
    def __init__(self, name: str, kind: Kind, device: str) -> None:
        self._paired = kind == "cross_encoder"
        self._lock = threading.Lock()  # The token budget is state of the model.
        self._added: dict[str, int] = {}
        with LOADING:
            self.model = _load(name, kind, device)
            self.info = _describe(self.model, name, kind, device)
            self._probe()

    def run(self, texts: Sequence[str], tokens: int, query: str | None = None, prompt: str = "") -> Floats:
        options = {"batch_size": 16 if self.model.device.type == "cpu" else 256, "show_progress_bar": False}
        added = self.added_tokens(prompt)
        limit = min(tokens + added, self.info.max_tokens)
        with self._lock:
            if query is None:
                with self._reading(limit):
                    rows = self.model.encode(list(texts), prompt=prompt, **options)
            else:
                pairs = [(query, text) for text in texts]
                if added:  # The model would cut from the end, so a long query would leave no product.
                    pairs = cut_pairs(self.model.tokenizer, query, texts, limit - added)
                    limit = self.info.max_tokens
                with self._reading(limit):
                    # A sigmoid would turn all large logits into the same 1.0.
                    rows = self.model.predict(pairs, activation_fn=lambda logits: logits, **options)
        return np.asarray(rows, dtype=np.float32).reshape(len(texts), self.info.dimensions)

    def added_tokens(self, prompt: str = "") -> int:
        with self._lock:
            if prompt not in self._added:
                used = default_prompt(self.model) if self._paired else prompt
                self._added[prompt] = added_tokens(self.model, used, paired=self._paired)
            return self._added[prompt]

    @contextmanager
    def _reading(self, tokens: int) -> Iterator[None]:
        """The model's own limit comes back, since training saves it."""
        if self.model.transformers_model is None:  # Static embeddings have no limit to set.
            yield
            return
        own, self.model.max_seq_length = self.model.max_seq_length, tokens
        try:
            yield
        finally:
            self.model.max_seq_length = own

    def _probe(self) -> None:
        name, query = self.info.name, PROBE_QUERY if self._paired else None
        try:
            one, other = (self.run([text], PROBE_TOKENS, query) for text in PROBE_TEXTS)
        except Exception as error:  # Its template and its modules may raise anything.
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"The model '{name}' loads but does not run: {cause}") from error
        if self._paired and np.array_equal(one, other):
            raise ModelError(
                f"The cross-encoder '{name}' gives unlike texts the same score, so it cannot rank. "
                "Use another model."
            )


def _load(name: str, kind: Kind, device: str) -> Any:
    import sentence_transformers
    import transformers

    transformers.logging.disable_progress_bar()
    loader = (
        sentence_transformers.SentenceTransformer if kind == "encoder" else sentence_transformers.CrossEncoder
    )
    try:
        if kind == "cross_encoder":
            _refuse_untrained_head(name)
        model = loader(name, device=device)
    except LOAD_FAILURES as error:
        raise cannot_load(f"the model '{name}' on {device}", error) from error
    if kind == "cross_encoder" and model.num_labels != 1:
        raise ModelError(
            f"The cross-encoder '{name}' has {model.num_labels} outputs, and esstack cannot know which "
            "means relevant. Use a model with one output."
        )
    return model


def _refuse_untrained_head(name: str) -> None:
    """sentence-transformers would give such a model a head that it never learnt, and so a random order."""
    import transformers

    saved_as = _saved_as(name)
    if saved_as == "CrossEncoder":  # Its own modules make the score, whatever the transformer under them.
        return
    # A language model scores by "yes" against "no", unless it was made into an encoder.
    scoring = ("ForSequenceClassification",) if saved_as else ("ForSequenceClassification", "ForCausalLM")
    architectures = transformers.AutoConfig.from_pretrained(name).architectures or []
    if architectures and not any(architecture.endswith(scoring) for architecture in architectures):
        raise ModelError(
            f"'{name}' is a {saved_as or architectures[0]}, not a cross-encoder: it has no trained score."
        )


def _saved_as(name: str) -> str | None:
    """The class of sentence-transformers that saved the model's modules. None for a bare transformer."""
    from sentence_transformers.util import load_file_path

    if load_file_path(name, "modules.json") is None:
        return None
    path = load_file_path(name, "config_sentence_transformers.json")
    config = json.loads(Path(path).read_bytes()) if path else {}
    return str(config.get("model_type", "SentenceTransformer"))


def _describe(model: Any, name: str, kind: Kind, device: str) -> ModelInfo:
    common: dict[str, Any] = {
        "name": name,
        "runtime": f"sentence-transformers {device}",
        "weights_hash": _hash_weights(model),
        "max_tokens": int(min(model.max_seq_length or 512, 8192)),
    }
    if kind == "cross_encoder":
        return ModelInfo(**common)
    query_prompt, document_prompt = _prompts(model)
    return ModelInfo(
        **common,
        dimensions=model.get_embedding_dimension(),
        similarity="cosine" if type(model[-1]).__name__ == "Normalize" else model.similarity_fn_name,
        query_prompt=query_prompt,
        document_prompt=document_prompt,
    )


def _prompts(model: Any) -> tuple[str, str]:
    """For a query and for a document. A model that tells them apart has no use for its default prompt."""
    named = model.prompts
    query = named.get("query") or ""
    document = named.get("document") or named.get("passage") or named.get("corpus") or ""
    return (query, document) if query or document else (default_prompt(model), default_prompt(model))


def _hash_weights(model: Any) -> str:
    """With the pooling, which changes the vectors as much as any weight."""
    digest = hashlib.sha256(str([getattr(module, "pooling_mode", None) for module in model]).encode())
    for name, tensor in sorted(model.state_dict().items()):
        if "pooler" not in name:  # An encoder's file may lack it, and then it is random.
            sample = tensor.detach().flatten()[:: max(1, tensor.numel() // 4096)]
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
