"""Losses over a query's list of texts."""

from collections.abc import Sequence
from typing import Any

import torch
from sentence_transformers.cross_encoder import losses
from sentence_transformers.util import batch_to_device

LEVEL_WEIGHT = 0.1


class Pointwise(losses.BinaryCrossEntropyLoss):  # type: ignore[misc]
    def forward(self, inputs: Any, labels: Sequence[Any], **options: Any) -> Any:
        return super().forward(list(zip(*_pairs(inputs), strict=True)), torch.cat(labels), **options)


class ListMargins(torch.nn.Module):  # type: ignore[misc]
    """Margin-MSE over all pairs of a list, which is the variance of the errors.

    The blend standardises each list's logits, so their level matters only to calibration, and counts less.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: Any, labels: Sequence[Any], **options: Any) -> Any:
        tokens = batch_to_device(self.model.preprocess(_pairs(inputs), **options), self.model.device)
        errors = self.model(tokens)["scores"].view(-1) - torch.cat(labels)
        lists = errors.split([len(own) for own in labels])
        return torch.stack([e.var(correction=0) + LEVEL_WEIGHT * e.mean() ** 2 for e in lists]).mean()


def graded_loss(name: str, model: Any) -> Any:
    """For labels from 0 to 1."""
    if name == "pointwise":
        return Pointwise(model)
    return (losses.RankNetLoss if name == "pairwise" else losses.LambdaLoss)(model, mini_batch_size=-1)


def _pairs(inputs: Any) -> list[tuple[str, str]]:
    return [(query, text) for query, texts in zip(*inputs, strict=True) for text in texts]
