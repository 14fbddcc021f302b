"""All features of a ranking's head, computed the same way in training and in serving."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import Negation
from esstack.core.languages import language_of
from esstack.index.search_index import SearchIndex
from esstack.ranking.learned.columns import Columns, column, of_the_best
from esstack.ranking.learned.index_features import index_features
from esstack.ranking.learned.text_features import text_features
from esstack.ranking.rescoring import ScoreInterpolation, standardised

PRIOR = "prior"
"""The column of the score so far. A model learns what to add to it."""

Signal = Callable[[Request, Ranking, Sequence[str]], Columns]
"""Further features of these candidates."""


@dataclass(frozen=True)
class Features:
    index: SearchIndex
    interpolation: ScoreInterpolation
    depth: int
    reads_text: bool
    """The pre-ranker does not: fetching a thousand products would take longer than all else."""
    signals: Sequence[Signal] = ()

    @property
    def texts_read(self) -> int:
        return self.depth if self.reads_text else 0

    def of(self, ranking: Ranking) -> tuple[Sequence[str], Columns]:
        request, ids = ranking.request, ranking.ids[: self.depth]
        if not ids:
            return ids, {}
        retrieval = standardised(self.interpolation.retrieval_scores(ranking, ids))
        reranked = ranking.step("cross_encoder")
        prior = retrieval
        if reranked and reranked.scores:
            prior = standardised(column(reranked.scores, ids, min(reranked.scores.values())))
        columns = {PRIOR: prior, "retrieval": retrieval}
        for step in ranking.steps:
            columns |= _of_step(step, ids)
        constants = {
            "query words": len(request.text.split()),
            "query has a negation": bool(request.find(Negation)),
            "query has a number": bool(re.search(r"\d", request.text)),
        }
        columns |= {name: np.full(len(ids), value, np.float64) for name, value in constants.items()}
        columns |= index_features(self.index, request, ids)
        if self.reads_text:
            language = language_of(request.locale or self.index.locales[0])
            columns |= text_features(request, ranking.head(self.depth), language, prior)
        for signal in self.signals:
            columns |= signal(request, ranking, ids)
        return ids, columns


def _of_step(step: Step, ids: Sequence[str]) -> Columns:
    if step.name == "cross_encoder":
        logits = column(step.logits, ids)
        return {"logit below the best": logits - np.nanmax(logits, initial=-1e9)}
    if step.name == "dense":
        scores = column(step.scores, ids, min(step.scores.values(), default=0))
        return {"similarity below the best": scores - scores.max()}
    if step.name in ("bm25", "template", "baseline"):
        return {"lexical score": of_the_best(column(step.scores, ids, 0))}
    return {}
