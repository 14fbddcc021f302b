"""The stages `pre_rank` and `ltr`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import ExactMatch
from esstack.core.errors import UsageError
from esstack.models.popularity import Popularity
from esstack.models.trees import TreeModel
from esstack.ranking.contracts import Reranker
from esstack.ranking.learned.columns import matrix
from esstack.ranking.learned.features import PRIOR, Features

PRE_RANK, LTR = "pre_rank", "ltr"


class LearnedRanker(Reranker):
    def __init__(self, folder: Path, features: Features, keeps: int | None = None) -> None:
        """The pre-ranker `keeps` so many, and drops the rest."""
        self.name, self.model_name, self.keeps = PRE_RANK if keeps else LTR, str(folder), keeps
        self.trees, popularity = TreeModel.load(folder), Popularity.load(folder)
        if self.trees.reads_text != features.reads_text:
            raise UsageError(
                f"{folder} belongs in the setting `{'ltr' if self.trees.reads_text else 'pre_ranker'}`."
            )
        self.features = replace(features, depth=self.trees.depth, signals=[popularity] if popularity else [])
        self.depth = self.features.texts_read

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [self._rerank(request, ranking) for request, ranking in zip(requests, rankings, strict=True)]

    def _rerank(self, request: Request, ranking: Ranking) -> Ranking:
        ids, columns = self.features.of(ranking)
        scores = (
            (columns[PRIOR] + self.trees.predict(matrix(columns, self.trees.features))).tolist()
            if ids
            else []
        )
        head = Step.by_score(self.name, dict(zip(ids, scores, strict=True)))
        reranked = ranking.with_head(head).with_matches_first()
        if self.keeps is None or request.candidates is not None:
            return reranked
        step = reranked.with_first(request.find_all(ExactMatch)).steps[-1]
        kept = step.ids[: self.keeps]
        return ranking.then(
            replace(step, ids=kept, scores={id: step.scores[id] for id in kept if id in step.scores})
        )
