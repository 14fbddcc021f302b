"""A model run by sentence-transformers itself: on a GPU, and for models that do not compile."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from esstack.errors import LOAD_FAILURES, ModelError, cannot_load
from esstack.models.info import Floats, Kind, ModelInfo

LOADING = threading.Lock()  # transformers changes global state while it loads a model.


class OriginalModel:
    def __init__(self, name: str, kind: Kind, device: str) -> None:
        with LOADING:
            self.model = _load(name, kind, device)
        self._lock = threading.Lock()  # The token budget is state of the model.
        common: dict[str, Any] = {
            "name": name,
            "runtime": f"sentence-transformers {device}",
            "weights_hash": _hash_weights(self.model),
            "max_tokens": int(min(self.model.max_seq_length or 512, 8192)),
        }
        if kind == "cross_encoder":
            self.info = ModelInfo(**common)
            return
        prompts = self.model.prompts
        self.info = ModelInfo(
            **common,
            dimensions=self.model.get_embedding_dimension(),
            similarity="cosine"
            if type(self.model[-1]).__name__ == "Normalize"
            else self.model.similarity_fn_name,
            query_prompt=prompts.get("query") or "",
            document_prompt=prompts.get("document") or prompts.get("passage") or "",
        )

    def run(self, texts: Sequence[str], tokens: int, query: str | None = None) -> Floats:
        options = {"batch_size": 16 if self.model.device.type == "cpu" else 256, "show_progress_bar": False}
        with self._lock:
            self.model.max_seq_length = min(tokens, self.info.max_tokens)
            if query is None:
                rows = self.model.encode(list(texts), prompt="", **options)
            else:
                # A sigmoid would turn all large logits into the same 1.0.
                pairs = [(query, text) for text in texts]
                rows = self.model.predict(pairs, activation_fn=lambda logits: logits, **options)
        return np.asarray(rows, dtype=np.float32).reshape(len(texts), self.info.dimensions)


def _load(name: str, kind: Kind, device: str) -> Any:
    import sentence_transformers
    import transformers

    transformers.logging.disable_progress_bar()
    loader = (
        sentence_transformers.SentenceTransformer if kind == "encoder" else sentence_transformers.CrossEncoder
    )
    try:
        if kind == "cross_encoder":
            _refuse_untrained_head(name, transformers.AutoConfig.from_pretrained(name))
        model = loader(name, device=device)
    except LOAD_FAILURES as error:
        raise cannot_load(f"the model '{name}' on {device}", error) from error
    if kind == "cross_encoder" and model.num_labels != 1:
        raise ModelError(
            f"The cross-encoder '{name}' has {model.num_labels} outputs, and esstack cannot know which "
            "means relevant. Use a model with one output."
        )
    return model


def _refuse_untrained_head(name: str, config: Any) -> None:
    """sentence-transformers would give such a model a random head, and so a random order."""
    architectures = config.architectures or []
    if architectures and not any(a.endswith(("Classification", "CausalLM")) for a in architectures):
        raise ModelError(f"'{name}' is a {architectures[0]}, not a cross-encoder: it has no trained score.")


def _hash_weights(model: Any) -> str:
    """With the pooling, which changes the vectors as much as any weight."""
    digest = hashlib.sha256(str([getattr(module, "pooling_mode", None) for module in model]).encode())
    for name, tensor in sorted(model.state_dict().items()):
        if "pooler" not in name:  # An encoder's file may lack it, and then it is random.
            sample = tensor.detach().flatten()[:: max(1, tensor.numel() // 4096)]
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
