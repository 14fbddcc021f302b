"""Scores `ask` beside a single search, on its citations and on its answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

from esstack.core import JudgedQuery, Judgments, Request, Run, Usage
from esstack.core.errors import BudgetError
from esstack.core.progress import log, progress
from esstack.evaluation.asking.references import Question, is_correct
from esstack.evaluation.gains import choose_gains
from esstack.evaluation.metrics import Scorer
from esstack.evaluation.statistics import Estimate
from esstack.evaluation.verdict import Verdict, corrected, paired_test
from esstack.ranking.asking.asker import Asker
from esstack.ranking.asking.inquiry import Inquiry

SEARCH, ONE_STEP, ASK = "search", "one_step", "ask"
CITATION_METRICS = {"precision": "set_P", "recall": "set_recall", "f1": "set_F"}


@dataclass(frozen=True)
class Attempt:
    question: Question
    inquiries: Mapping[str, Inquiry]
    """By system."""

    def cited(self, system: str) -> list[str]:
        """A bare search cites its top hits."""
        documents = (
            self.inquiries[ASK].searches[0].read if system == SEARCH else self.inquiries[system].citations
        )
        return [document.id for document in documents]

    def correct(self, system: str) -> bool:
        return is_correct(self.inquiries[system].answer, self.question.references)


@dataclass(frozen=True)
class _Test:
    """One measure of several systems, in the form that the evaluation code scores."""

    name: str
    scorer: Scorer
    metric: str
    runs: Mapping[str, Run]


def score_asking(
    asker: Asker,
    questions: Sequence[Question],
    judgments: Judgments,
    scope: Sequence[str] = (),
    relevant_from: float | None = None,
) -> dict[str, Any]:
    """`judgments` gives the names and origin of the questions' grades."""
    if judged := [question.query for question in questions if _is_judged(question)]:
        # Before anything is paid for, and from all queries, in case the budget ends the run early.
        gains = choose_gains(replace(judgments, queries=judged), None, relevant_from)
    attempts = _attempt_all(asker, questions, scope)
    tests = []
    if cited := [attempt for attempt in attempts if _is_judged(attempt.question)]:
        scorer = Scorer(Judgments([attempt.question.query for attempt in cited]), gains)
        runs = {s: {a.question.query.id: a.cited(s) for a in cited} for s in (SEARCH, ONE_STEP, ASK)}
        tests += [_Test(name, scorer, metric, runs) for name, metric in CITATION_METRICS.items()]
    if answered := [attempt for attempt in attempts if attempt.question.references]:
        tests.append(_correctness(answered))
    return {
        "protocol": {
            "llm": asker.llm.spec,
            "index": asker.pipeline.index.name,
            "steps": asker.steps,
            "read": asker.read,
            "questions": len(attempts),
            "unasked": len(questions) - len(attempts),
            "judged": len(cited),
            "with_reference": len(answered),
            "judgments": judgments.origin if cited else None,
        },
        "systems": [_summary(system, tests, attempts) for system in (SEARCH, ONE_STEP, ASK)],
        "verdicts": _verdicts([test for test in tests if test.name in ("f1", "correct")]),
        "questions": [
            {
                "id": attempt.question.query.id,
                **attempt.inquiries[ASK].to_json(),
                "references": list(attempt.question.references),
                "correct": attempt.correct(ASK) if attempt.question.references else None,
            }
            for attempt in attempts
        ],
    }


def _is_judged(question: Question) -> bool:
    return any(grade >= 0 for grade in question.query.grades.values())


def _attempt_all(asker: Asker, questions: Sequence[Question], scope: Sequence[str]) -> list[Attempt]:
    attempts: list[Attempt] = []
    with progress("Asking", len(questions)) as advance:
        for question in questions:
            query = question.query
            request = Request(query.text, query.locale, None, query.filters, query.parameters, tuple(scope))
            try:
                whole = asker.ask(request)
                # Its reading is the loop's first, so the cache has it.
                first = whole if asker.steps == 1 else replace(asker, steps=1).ask(request)
            except BudgetError as error:
                if not attempts:
                    raise
                log.warning("%s Only the first %d questions are scored.", error, len(attempts))
                break
            attempts.append(Attempt(question, {ASK: whole, ONE_STEP: first}))
            advance(1)
    return attempts


def _correctness(attempts: Sequence[Attempt]) -> _Test:
    """As a search with one hit, right or wrong, so that it gets the same intervals and verdicts."""
    judgments = Judgments([JudgedQuery(a.question.query.id, "", {"True": 1, "False": 0}) for a in attempts])
    runs = {s: {a.question.query.id: [str(a.correct(s))] for a in attempts} for s in (ONE_STEP, ASK)}
    return _Test("correct", Scorer(judgments, choose_gains(judgments)), "success@1", runs)


def _summary(system: str, tests: Sequence[_Test], attempts: Sequence[Attempt]) -> dict[str, Any]:
    estimates = {
        test.name: Estimate.of(test.scorer.values(test.metric, test.runs[system]))
        for test in tests
        if system in test.runs
    }
    inquiries = [attempt.inquiries[system] for attempt in attempts if system in attempt.inquiries]
    usage = sum((inquiry.usage for inquiry in inquiries), Usage())
    return {
        "name": system,
        "metrics": {name: estimate.mean for name, estimate in estimates.items()},
        "intervals": {name: estimate.interval(0) for name, estimate in estimates.items()},
        "searches": fmean([len(inquiry.searches) for inquiry in inquiries] or [1]),
        "calls": sum(inquiry.calls for inquiry in inquiries),
        "fallbacks": dict(Counter(reason for inquiry in inquiries for reason in inquiry.fallbacks)),
        "usage": asdict(usage),
    }


def _verdicts(tests: Sequence[_Test]) -> list[dict[str, Any]]:
    pairs = [(test, rival) for test in tests for rival in test.runs if rival != ASK]
    verdicts: list[Verdict] = [
        paired_test(t.scorer, t.metric, t.runs[rival], t.runs[ASK]) for t, rival in pairs
    ]
    return [
        verdict.to_json() | {"metric": test.name, "against": rival}
        for (test, rival), verdict in zip(pairs, corrected(verdicts), strict=True)
    ]
