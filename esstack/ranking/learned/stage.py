"""The stages `pre_rank` and `ltr`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from esstack.models.trees import Trees
from esstack.ranking.learned.columns import matrix
from esstack.ranking.learned.features import PRIOR, Features
from esstack.records import Ranking, Request, Step

PRE_RANK, LTR = "pre_rank", "ltr"


@dataclass(frozen=True)
class LearnedRanker:
    name: str
    model_name: str
    trees: Trees
    features: Features
    keeps: int | None = None
    """The pre-ranker drops the rest."""

    @property
    def depth(self) -> int:
        return self.features.depth if self.features.reads_text else 0

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [self._rerank(request, ranking) for request, ranking in zip(requests, rankings, strict=True)]

    def _rerank(self, request: Request, ranking: Ranking) -> Ranking:
        ids, columns = self.features.of(request, ranking)
        scores = (
            (columns[PRIOR] + self.trees.predict(matrix(columns, self.trees.features))).tolist()
            if ids
            else []
        )
        reranked = ranking.with_head(Step.by_score(self.name, dict(zip(ids, scores, strict=True))))
        if self.keeps is None or request.candidates is not None:
            return reranked
        step = reranked.with_first(request.first).steps[-1]
        kept = step.ids[: self.keeps]
        return ranking.then(
            replace(step, ids=kept, scores={id: step.scores[id] for id in kept if id in step.scores})
        )
