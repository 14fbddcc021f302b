"""Fuses ranked lists with the arithmetic of Elasticsearch's own `rrf` and `linear` retrievers."""

from collections import defaultdict
from collections.abc import Sequence

from esstack.core import Step


def reciprocal_rank_fusion(lists: Sequence[Step], weights: Sequence[float], k: int) -> dict[str, float]:
    fused: defaultdict[str, float] = defaultdict(float)
    for step, weight in zip(lists, weights, strict=True):
        for rank, id in enumerate(step.ids, k + 1):
            fused[id] += weight / rank
    return dict(fused)


def linear_fusion(lists: Sequence[Step], weights: Sequence[float]) -> dict[str, float]:
    """Each list's scores are scaled to run from 0 to 1. A list that lacks a product adds nothing to it."""
    fused: defaultdict[str, float] = defaultdict(float)
    for step, weight in zip(lists, weights, strict=True):
        low = min(step.scores.values(), default=0.0)
        spread = max(step.scores.values(), default=0.0) - low
        for id, score in step.scores.items():
            fused[id] += weight * ((score - low) / spread if spread >= 1e-6 else 1.0)
    return dict(fused)
