"""The stages `pre_rank` and `ltr`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from esstack.core.errors import UsageError
from esstack.core.records import Ranking, Request, Step
from esstack.models.cards import read_card
from esstack.models.popularity import Popularity
from esstack.models.trees import TreeModel
from esstack.ranking.contracts import PRE_RANK
from esstack.ranking.kit import Kit
from esstack.ranking.learned.columns import matrix
from esstack.ranking.learned.features import PRIOR, Features


@dataclass(frozen=True)
class LearnedRanker:
    name: str
    model_name: str
    trees: TreeModel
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


def pre_rank_stage(kit: Kit) -> LearnedRanker | None:
    if not (folder := kit.settings.pre_ranker):
        return None
    trees = _load(folder, reads_text=False)
    features = Features(kit.index, kit.retrieval_blend, trees.depth, reads_text=False)
    return LearnedRanker(PRE_RANK, str(folder), trees, features, kit.settings.depth)


def ltr_stage(kit: Kit) -> LearnedRanker | None:
    if not (folder := kit.settings.ltr):
        return None
    if (after := read_card(folder).get("after", kit.reranker_label)) != kit.reranker_label:
        kit.index.tell(
            f"{folder} was trained after '{after}', not '{kit.reranker_label}'. Train it again.",
            logging.WARNING,
        )
    trees, popularity = _load(folder, reads_text=True), Popularity.load(folder)
    features = Features(kit.index, kit.blend, trees.depth, True, [popularity] if popularity else [])
    return LearnedRanker("ltr", str(folder), trees, features)


def _load(folder: Path, *, reads_text: bool) -> TreeModel:
    trees = TreeModel.load(folder)
    if trees.reads_text != reads_text:
        raise UsageError(f"{folder} belongs in the setting `{'ltr' if trees.reads_text else 'pre_ranker'}`.")
    return trees
