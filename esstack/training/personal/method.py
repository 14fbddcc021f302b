"""`train personal`: learns on the early visits, weighs the history on the next, and is tested on the last."""

import math
import random
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from esstack.core import Ranking, Request
from esstack.core.errors import DataError
from esstack.core.settings import Changes
from esstack.evaluation.running import rankings_of
from esstack.models.towers import TwoTowerModel
from esstack.ranking.personal import REACH, Candidates
from esstack.training.clicks.review import is_runnable, open_log
from esstack.training.log_test import LogTest, log_test
from esstack.training.method import TrainingJob, TrainingMethod
from esstack.training.personal.fitting import fit_towers
from esstack.training.personal.visits import Visit, visits_of

WEIGHTS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0)
LEAST_VISITS = 30
MOST_CASES = 1000
TOP = 10


class PersonalTraining(TrainingMethod):
    kind = "personal"
    folds = 0
    needs_judgments = False

    def __init__(
        self, job: TrainingJob, *, log: Path | str, log_columns: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(job)
        job.eval_set = None  # A judged query has no history, so its ranking cannot change.
        self.clicks = open_log(job, log, log_columns, "visitor")
        visits = visits_of(self.clicks)
        if len(visits) < LEAST_VISITS:
            raise DataError(
                f"{self.clicks.name} has {len(visits)} visits with clicks on several products, and it takes "
                f"{LEAST_VISITS}. In the service's log, visits are told apart by `client_id`."
            )
        first, second = int(0.7 * len(visits)), int(0.8 * len(visits))
        self.learning, self.weighing, self.held_out = visits[:first], visits[first:second], visits[second:]
        self.facts["trained on"] = f"{first:,} visits, and weighed on {second - first:,}"
        self._rankings: dict[Request, Ranking] = {}

    @property
    def options(self) -> Mapping[str, Any]:
        return {"log": self.clicks.name}

    @property
    def data_key(self) -> Any:
        return self.clicks.digest()

    def fit(self, queries: Sequence[str], folder: Path) -> Changes:
        job = self.job
        towers = fit_towers([visit.ids for visit in self.learning], job.index.products(), job.seed)
        cases = list(self._cases(towers, self.weighing))
        weight = max(WEIGHTS, key=lambda w: sum(_ndcg(choice.step(w).ids, id) for id, _, choice, _ in cases))
        replace(towers, weight=weight).save(folder)
        return {"personal": str(folder)}

    def test_on_log(self, changes: Changes) -> LogTest:
        towers = TwoTowerModel.load(Path(changes["personal"]))
        cases = list(self._cases(towers, self.held_out))
        self.facts["weight of the history"] = towers.weight
        self.facts["a history adds"] = f"{statistics.median(ms for *_, ms in cases):.1f} ms"
        if invented := sum(visit.request is None for visit in self.held_out):
            self.facts["last clicks without a query"] = (
                f"{invented:,}; the category, or a title word, stood in"
            )
        return log_test(
            f"The next click's nDCG@{TOP}",
            f"{len(cases):,} of its last visits",
            [_ndcg(before, id) for id, before, _, _ in cases],
            [_ndcg(choice.step(towers.weight).ids, id) for id, _, choice, _ in cases],
        )

    def _cases(
        self, towers: TwoTowerModel, visits: Sequence[Visit]
    ) -> Iterator[tuple[str, Sequence[str], Candidates, float]]:
        """For each visit, its last product, the order without a history, the stage's choice and its time."""
        job = self.job
        visits = random.Random(job.seed).sample(visits, min(len(visits), MOST_CASES))
        asked = [(visit, visit.request or self._stand_in(visit.ids[-1])) for visit in visits]
        asked = [(visit, request) for visit, request in asked if is_runnable(job.index, request)]
        if not asked:
            raise DataError(f"No later visit in {self.clicks.name} ends on a product of '{job.index.name}'.")
        before = job.builder.without_llm(personal=None, rules=[], collapse=None, cap=None)
        new = {request: request for _, request in asked if request not in self._rankings}
        for request, ranking in rankings_of(before, new):
            (self._rankings[request],) = before.with_products([ranking], REACH)
        stage = job.builder.personal(towers)
        for visit, request in asked:
            ranking, started = self._rankings[request], time.perf_counter()
            choice = stage.choice(replace(ranking.request, history=tuple(visit.history)), ranking)
            yield visit.ids[-1], ranking.ids, choice, 1000 * (time.perf_counter() - started)

    def _stand_in(self, id: str) -> Request:
        """A broad query, for a product that was reached without a search."""
        product = self.job.index.fetch([(Request(id), [id])])[0].get(id)
        words = product.label.partition(",")[0].split() if product else []
        return Request((product and product.category) or " ".join(words[-1:]))


def _ndcg(ids: Sequence[str], clicked: str) -> float:
    return 1 / math.log2(2 + ids.index(clicked)) if clicked in ids[:TOP] else 0.0
