"""A search ranking stack over Elasticsearch. Importing this loads nothing heavy."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esstack.api import Stack as Stack
    from esstack.core.errors import EsstackError as EsstackError
    from esstack.core.records import Ranking as Ranking
    from esstack.core.records import Request as Request
    from esstack.core.records import Step as Step
    from esstack.core.settings import Settings as Settings
    from esstack.evaluation.compare import compare as compare
    from esstack.evaluation.score import score as score

_MODULES = {
    "Stack": "api",
    "EsstackError": "errors",
    "compare": "evaluation.comparing",
    "score": "evaluation.scoring",
    "Ranking": "records",
    "Request": "records",
    "Step": "records",
    "Settings": "settings",
}
__all__ = ["EsstackError", "Ranking", "Request", "Settings", "Stack", "Step", "compare", "score"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'esstack' has no attribute '{name}'")
    return getattr(importlib.import_module(f"esstack.{_MODULES[name]}"), name)
