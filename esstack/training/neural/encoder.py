"""`train encoder`: InfoNCE on judgments, with in-batch and mined negatives."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from esstack.core.settings import Changes
from esstack.ranking.retrievers import DenseRetriever
from esstack.training.neural.bi_encoder import COSINE_SCALE, EncoderMethod
from esstack.training.neural.sampling import ambiguous_negative, positives_by_query, some
from esstack.training.neural.trainer import Row, Schedule

POSITIVES_PER_QUERY = 4
SCHEDULE = Schedule(batch=32, learning_rate=3e-5, distinct_texts=True)


class EncoderTraining(EncoderMethod):
    kind = "encoder"
    folds = 1  # Each fold embeds the whole catalogue.

    @property
    def options(self) -> Mapping[str, Any]:
        return {"base": self.base, **super().options}

    @cached_property
    def triples(self) -> dict[str, list[Row]]:
        """By query. The positives are among its best products."""
        eval_set, triples = self.job.eval_set, dict[str, list[Row]]()
        assert eval_set
        relevant = positives_by_query(eval_set)
        for query, ranking in self.retrieved(eval_set.requests, DenseRetriever.name):
            gains, chance = eval_set.scorer.gains[query], random.Random(f"{self.job.seed} {query}")
            top, scores = max(gains.values(), default=0), ranking.steps[-1].scores
            best = some([id for id, gain in gains.items() if gain == top > 0], POSITIVES_PER_QUERY, chance)
            mined = {
                id: other for id in best if (other := ambiguous_negative(scores, id, relevant[query], chance))
            }
            texts = {p.id: self.text_of(p) for p in self.fetch(ranking.request, [*mined, *mined.values()])}
            triples[query] = [
                {"query": ranking.request.text, "positive": texts[id], "negative": texts[other]}
                for id, other in mined.items()
                if id in texts and other in texts and texts[id] != texts[other]
            ]
        return triples

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        rows = [row for query in queries for row in self.triples[query]]
        self.facts["trained on"] = f"{len(rows):,} triples of {len(queries):,} judged queries"
        return self.fit_encoder(rows, self._info_nce, SCHEDULE, folder)

    def _info_nce(self, model: Any) -> Any:
        from sentence_transformers import util
        from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

        scale, similarity = (COSINE_SCALE, util.cos_sim) if self.is_cosine else (1.0, util.dot_score)
        return MultipleNegativesRankingLoss(model, scale=scale, similarity_fct=similarity)
