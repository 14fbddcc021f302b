"""The methods of training, by the name that `esstack train` knows them by. Each is imported when it is used."""

import pkgutil

from esstack.core.errors import UsageError
from esstack.training.method import TrainingMethod

METHODS = {
    "ltr": "ltr:LtrTraining",
    "clicks": "clicks.method:ClickTraining",
    "personal": "personal.method:PersonalTraining",
    "encoder": "neural.encoder:EncoderTraining",
    "reranker": "neural.reranker:RerankerTraining",
    "distill": "neural.distill:Distill",
    "adapt": "neural.adapt:Adapt",
}


def training_method(kind: str) -> type[TrainingMethod]:
    if kind not in METHODS:
        raise UsageError(f"There is no method '{kind}'. There are: {', '.join(METHODS)}.")
    method: type[TrainingMethod] = pkgutil.resolve_name(f"esstack.training.{METHODS[kind]}")
    return method
