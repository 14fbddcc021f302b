"""A model run by sentence-transformers itself: on a GPU, and for models that do not compile."""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from esstack.errors import ModelError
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
            similarity=self.model.similarity_fn_name,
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
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ModelError(
            f"Cannot load the model '{name}' on {device}: {cause} Check the name. A first use needs "
            "huggingface.co; without a network, name a folder that holds the model."
        ) from error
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
    digest = hashlib.sha256()
    for name, tensor in sorted(model.state_dict().items()):
        if "pooler" not in name:  # An encoder's file may lack it, and then it is random.
            sample = tensor.detach().flatten()[:: max(1, tensor.numel() // 4096)]
            digest.update(sample.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]
