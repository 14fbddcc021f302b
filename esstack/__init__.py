"""A search ranking stack over Elasticsearch. Importing this loads nothing heavy."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esstack.api import Stack as Stack
    from esstack.errors import EsstackError as EsstackError
    from esstack.evaluation.comparing import compare as compare
    from esstack.evaluation.scoring import score as score
    from esstack.records import Ranking as Ranking
    from esstack.records import Request as Request
    from esstack.records import Step as Step
    from esstack.settings import Settings as Settings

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
