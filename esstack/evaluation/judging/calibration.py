"""Has a jury label pairs that people have labelled, and measures where the two part."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

from esstack.core import JudgedQuery, Judgments, Product, Run
from esstack.core.errors import BudgetError, DataError
from esstack.data.labels import shuffled
from esstack.evaluation.gains import Gains
from esstack.evaluation.judging import agreement
from esstack.evaluation.judging.formatting import calibration_text
from esstack.evaluation.judging.judging_run import JudgingRun
from esstack.evaluation.judging.jury import AggregatedLabel
from esstack.evaluation.judging.pool import JudgingPool, PairToJudge, tops
from esstack.evaluation.metrics import Scorer
from esstack.evaluation.slices import slice_queries
from esstack.evaluation.statistics import ALPHA, TIE, Estimate
from esstack.evaluation.unjudged import judged_only

LEAST_IN_A_SLICE = 20
EXAMPLES = 5


@dataclass(frozen=True)
class Compared:
    query: JudgedQuery
    product: Product
    person: float
    aggregated: AggregatedLabel


@dataclass(frozen=True, repr=False)
class Calibration:
    people: str
    queries: int
    pairs: int
    agreement: float
    kappa: float | None
    kappa_interval: list[float] | None
    weighted_kappa: float | None
    weighted_kappa_interval: list[float] | None
    labels: list[str]
    confusion: list[list[int]]
    """People's labels down, the judge's across."""
    central_tendency: dict[str, Any]
    position_bias: dict[str, float] | None
    jurors: dict[str, dict[str, Any]]
    slices: dict[str, dict[str, Any]]
    """The least agreed first."""
    stage_order: dict[str, Any] | None
    disagreements: list[dict[str, Any]]
    judging: dict[str, Any]
    judge_is_reranker: str | None = None

    def to_json(self) -> dict[str, Any]:
        own = asdict(self)
        del own["judging"]
        return self.judging | own

    def __repr__(self) -> str:
        return calibration_text(self.to_json())


def calibrate(
    judging: JudgingRun, people: Judgments, *, top: int, limit: int, sample: int | None, seed: int
) -> Calibration:
    jury = judging.jury
    grades, names = list(jury.rubric.names), people.labels or jury.rubric.names
    cases, runs = _draw(judging.pool, shuffled(people.queries, seed)[:sample], top, limit)
    compared = [
        Compared(case.query, product, _nearest(case.query.grades[case.product], grades), aggregated)
        for case, product, aggregated in judging.labels(cases)
    ]
    if judging.stopped and not compared:
        raise BudgetError(judging.stopped)
    if not compared:
        raise DataError(f"None of the products drawn from {people.origin} is in the index with any text.")
    by_query = defaultdict(list)
    for pair in compared:
        by_query[pair.query.id].append(pair)
    each, whole = [_confusion(pairs, grades) for pairs in by_query.values()], _confusion(compared, grades)
    jurors = {
        model: [replace(p, aggregated=p.aggregated.of(model)) for p in compared] for model in jury.models
    }
    return Calibration(
        people=people.origin,
        queries=len(by_query),
        **agreement.summarise(whole),
        kappa_interval=agreement.kappa_interval(each),
        weighted_kappa_interval=agreement.kappa_interval(each, weighted=True),
        labels=[names[grade] for grade in grades],
        confusion=whole.tolist(),
        central_tendency=agreement.central_tendency(whole, grades),
        position_bias=agreement.position_bias([pair.aggregated for pair in compared], jury.models),
        jurors={model: agreement.summarise(_confusion(pairs, grades)) for model, pairs in jurors.items()},
        slices=_slices(by_query, grades),
        stage_order=stage_order(by_query, runs, grades, top),
        disagreements=_widest(compared, names),
        judging=judging.facts(),
    )


def stage_order(
    by_query: Mapping[str, Sequence[Compared]], runs: Mapping[str, Run], grades: Sequence[float], top: int
) -> dict[str, Any] | None:
    """Both labellers score the stages on the same pairs, with all other hits taken out of the lists.

    A query counts only if every stage fills its top with such pairs. A shorter list loses under any labels, and
    a judge that praised everything would seem to agree.
    """
    by_query = {id: own for id, own in by_query.items() if _fills_every_top(own, runs, top)}
    if len(by_query) < 2 or len(runs) < 2:
        return None
    metric, gains, scores = f"ndcg@{top}", Gains({grade: grade for grade in grades}, grades[-2]), {}
    for who in ("people", "judge"):
        queries = [
            replace(
                own[0].query,
                grades={p.product.id: p.person if who == "people" else p.aggregated.grade for p in own},
            )
            for own in by_query.values()
        ]
        scorer = Scorer(Judgments(queries), gains, [metric])
        scores[who] = {
            name: scorer.values(metric, judged_only(run, scorer.gains)) for name, run in runs.items()
        }
    alike, swapped = 0, []
    for a, b in combinations(runs, 2):
        theirs, its = (by_stage[b] - by_stage[a] for by_stage in scores.values())
        if _sign(theirs.mean()) == _sign(its.mean()):
            alike += 1
        else:
            clear = bool(abs(theirs.mean()) > TIE and Estimate.of(theirs).p_value < ALPHA)
            swapped.append({"stages": [a, b] if theirs.mean() < 0 else [b, a], "clear_to_people": clear})
    return {
        "metric": metric,
        "queries": len(by_query),
        "scores": {name: {who: float(scores[who][name].mean()) for who in scores} for name in runs},
        "alike": alike,
        "swapped": swapped,
    }


def _fills_every_top(own: Sequence[Compared], runs: Mapping[str, Run], top: int) -> bool:
    ids = {pair.product.id for pair in own}
    fewest = min(len(ids.intersection(run[own[0].query.id])) for run in runs.values())
    return len(ids) > 1 and fewest >= min(top, len(ids))


def _draw(
    pool: JudgingPool, queries: Sequence[JudgedQuery], top: int, limit: int
) -> tuple[list[PairToJudge], dict[str, Run]]:
    """Each stage's best labelled products, as those are the kind that the judge will meet; or all, if they are few."""
    enough, count = [], 0
    for query in queries:
        if count < limit:
            enough.append(query)
            count += min(top, len(query.grades))
    runs = pool.runs(enough)
    labelled = {name: judged_only(run, {q.id: q.grades for q in enough}) for name, run in runs.items()}
    cases = [
        case
        for query in enough
        for case in (
            tops(query, labelled, top)
            if len(query.grades) > top
            else [PairToJudge(query, id) for id in query.grades]
        )
    ]
    return cases[:limit], runs


def _confusion(pairs: Iterable[Compared], grades: Sequence[float]) -> agreement.Matrix:
    return agreement.confusion(((pair.person, pair.aggregated.grade) for pair in pairs), grades)


def _slices(by_query: Mapping[str, Sequence[Compared]], grades: Sequence[float]) -> dict[str, dict[str, Any]]:
    brands = {id: {pair.product.brand for pair in pairs} for id, pairs in by_query.items()}
    groups = slice_queries([pairs[0].query for pairs in by_query.values()], brands)
    matrices = {
        name: _confusion((p for id in ids for p in by_query[id]), grades) for name, ids in groups.items()
    }
    facts = {name: agreement.summarise(m) for name, m in matrices.items() if m.sum() >= LEAST_IN_A_SLICE}
    return dict(sorted(facts.items(), key=lambda item: item[1]["agreement"]))


def _widest(compared: Sequence[Compared], names: Mapping[float, str]) -> list[dict[str, Any]]:
    """One a query: where the rubric most needs another example, or people slipped."""
    apart = [pair for pair in compared if pair.person != pair.aggregated.grade]
    apart.sort(key=lambda pair: (-abs(pair.person - pair.aggregated.grade), -pair.aggregated.confidence))
    first: dict[str, Compared] = {}
    for pair in apart:
        first.setdefault(pair.query.id, pair)
    return [
        {
            "query": pair.query.text,
            "product_id": pair.product.id,
            "title": pair.product.label,
            "people": names[pair.person],
            "judge": names[pair.aggregated.grade],
        }
        for pair in list(first.values())[:EXAMPLES]
    ]


def _nearest(grade: float, grades: Sequence[float]) -> float:
    """The mean of several raters may fall between two labels."""
    return min(grades, key=lambda other: (abs(other - grade), other))


def _sign(difference: float) -> int:
    return int(difference > TIE) - int(difference < -TIE)
