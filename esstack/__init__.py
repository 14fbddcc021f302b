"""A search ranking stack over Elasticsearch. Importing this loads nothing heavy."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esstack.core import Product, Ranking, Request, Rewrite, Step
    from esstack.core.errors import EsstackError
    from esstack.core.settings import Settings
    from esstack.evaluation.compare import compare
    from esstack.evaluation.experiment import experiment
    from esstack.evaluation.score import score
    from esstack.ranking.contracts import Reranker, Retriever, Rewriter
    from esstack.ranking.cross_encoder import CrossEncoderReranker
    from esstack.ranking.hybrid import HybridRetriever
    from esstack.ranking.llm.stage import LlmReranker
    from esstack.ranking.pipeline import Pipeline
    from esstack.ranking.rescoring import Rescorer
    from esstack.ranking.retrievers import Bm25Retriever, DenseRetriever
    from esstack.ranking.rules import Rules
    from esstack.stack import Stack

_NAMES = {
    "core": ["Product", "Ranking", "Request", "Rewrite", "Step"],
    "core.errors": ["EsstackError"],
    "core.settings": ["Settings"],
    "stack": ["Stack"],
    "evaluation.compare": ["compare"],
    "evaluation.experiment": ["experiment"],
    "evaluation.score": ["score"],
    "ranking.pipeline": ["Pipeline"],
    "ranking.contracts": ["Reranker", "Retriever", "Rewriter"],
    "ranking.retrievers": ["Bm25Retriever", "DenseRetriever"],
    "ranking.hybrid": ["HybridRetriever"],
    "ranking.rescoring": ["Rescorer"],
    "ranking.cross_encoder": ["CrossEncoderReranker"],
    "ranking.llm.stage": ["LlmReranker"],
    "ranking.rules": ["Rules"],
}
__all__ = [
    "Bm25Retriever", "CrossEncoderReranker", "DenseRetriever", "EsstackError", "HybridRetriever",
    "LlmReranker", "Pipeline", "Product", "Ranking", "Request", "Reranker", "Rescorer", "Retriever",
    "Rewrite", "Rewriter", "Rules", "Settings", "Stack", "Step", "compare", "experiment", "score",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(importlib.import_module(f"esstack.{module}"), name)
    raise AttributeError(f"module 'esstack' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
