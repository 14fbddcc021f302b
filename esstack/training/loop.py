"""The one loop: split by query, train, test against the present stack, and write the model with its card."""

import json
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

from esstack.core import Request, Run
from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint, locked, write_text
from esstack.core.outputs import OutputFolder
from esstack.core.progress import log
from esstack.core.settings.sources import DEFAULT_CONFIG
from esstack.evaluation.cross_validation import splits
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.timing import latency, sample_to_time, time_queries
from esstack.evaluation.verdict import Verdict, paired_test
from esstack.models.cards import CARD_FILE, FORMAT, query_key, read_card, trained_queries
from esstack.ranking.pipeline import Pipeline
from esstack.training.card import Trained
from esstack.training.log_test import LogTest
from esstack.training.method import TrainingJob, TrainingMethod
from esstack.training.settings_file import write_settings

TIMED_QUERIES = 20
HELD_OUT_SHARE = 3  # One in so many, where there is a single split.


def train(method: TrainingMethod) -> Trained:
    job, started = method.job, time.monotonic()
    with (
        locked(job.settings.home / "locks" / f"{fingerprint(job.out)}.training", "training"),
        closing(method),
    ):
        _output(method, job.out)
        _start_or_resume(method)
        judged = list(job.requests) if method.folds else []
        held_out = _cross_validate(method, judged) if judged else {}
        built = job.scratch / "final"
        log.info("Training the final model.")
        changes = once(job.scratch / "final.json", lambda: method.fit(judged, built))
        seen = method.known_queries() | {query_key(job.requests[id].text) for id in judged}
        if job.eval_set and not judged:
            held_out = method.rank(changes, _unseen(job, list(job.requests), seen))
        result, log_test = _verdict(job, held_out), method.test_on_log(changes)
        present_ms, trained_ms = _latencies(job, [job.present, method.pipeline(changes)])
        adopted = _is_adopted(method.wins(result, present_ms, trained_ms), result, log_test)
        # An earlier winner may be serving, and only another may take its place.
        spares_winner = not adopted and read_card(job.out / "model").get("adopted")
        folder = job.out / "rejected" if spares_winner else job.out
        model = folder / "model"
        changes = {name: str(model) if value == str(built) else value for name, value in changes.items()}
        trained = Trained(
            kind=method.kind,
            index=job.index.name,
            options=method.options,
            facts=method.facts,
            protocol=job.eval_set.protocol if job.eval_set else None,
            folds=method.folds,
            tested_queries=len(held_out),
            result=result,
            latency_ms={"present": present_ms, "trained": trained_ms},
            seconds=round(time.monotonic() - started, 1),
            log_test=log_test,
            adopted=adopted,
            changes=changes,
            model=str(model),
            config=str(folder / DEFAULT_CONFIG),
        )
        _save(method, trained, seen, built, folder)
        if spares_winner:
            log.warning("The model that won before stays in %s, unchanged.", job.out)
        shutil.rmtree(job.scratch)
    return trained


def _save(method: TrainingMethod, trained: Trained, seen: set[str], built: Path, folder: Path) -> None:
    card = {
        "format": FORMAT,
        **trained.to_json(),
        "after": method.job.builder.reranker_label,
        "trained_queries": sorted(seen),
    }
    with _output(method, folder).writing() as new:
        shutil.copytree(built, new / "model")
        write_text(new / "model" / CARD_FILE, json.dumps(card, indent=2, default=str))
        write_text(new / "card.md", f"{trained}\n")
        write_settings(new, folder, method.job.settings, trained.changes if trained.adopted else {})


def _is_adopted(wins: bool, result: Verdict | None, log_test: LogTest | None) -> bool:
    by_log = log_test and log_test.verdict
    return (wins or by_log == "better") and by_log != "worse" and not (result and result.regressions)


def _output(method: TrainingMethod, folder: Path) -> OutputFolder:
    job, model = method.job, folder / "model"
    if model.exists() and not read_card(model):
        raise UsageError(
            f"{model} is not a model that esstack trained, and would be replaced. Choose another --out."
        )
    inputs = [
        *job.settings.files,
        *map(Path, job.present.model_names),
        *(Path(method.options[name]) for name in ("teacher", "student") if method.options.get(name)),
        *(job.eval_set.judgments.files if job.eval_set else ()),
    ]
    return OutputFolder.checked(
        folder, "train", [f"model/{CARD_FILE}", "card.md", DEFAULT_CONFIG.name], inputs
    )


def _start_or_resume(method: TrainingMethod) -> None:
    job = method.job
    judged = job.eval_set and job.eval_set.protocol
    inputs = [method.kind, method.options, method.folds, job.seed, job.settings.ranking(), judged]
    key, marker = fingerprint([*inputs, method.data_key, job.index.provenance()]), job.scratch / "job"
    if marker.exists() and marker.read_text() == key:
        log.info("Going on from where this training stopped.")
        return
    if job.scratch.exists() and not marker.exists():
        raise UsageError(f"{job.scratch} is in the way. Choose another --out.")
    shutil.rmtree(job.scratch, ignore_errors=True)
    write_text(marker, key)


def once(path: Path, work: Callable[[], Any]) -> Any:
    """Work that an interrupted run has finished is not done again."""
    if not path.exists():
        write_text(path, json.dumps(work(), default=str))
    return json.loads(path.read_text("utf-8"))


def _cross_validate(method: TrainingMethod, judged: Sequence[str]) -> Run:
    """Each query as ranked by a model that was trained without it."""
    job, folds, run = method.job, method.folds, dict[str, Sequence[str]]()
    unseen = set(_unseen(job, judged, method.known_queries()))
    masks = splits([job.requests[id].text for id in judged], folds if folds > 1 else HELD_OUT_SHARE, job.seed)
    for number, held_out in enumerate(masks[:folds], 1):
        learn = list(compress(judged, ~held_out))
        test = [id for id in compress(judged, held_out) if id in unseen]
        log.info(
            "Fold %d of %d: %d queries to learn from, %d to test on.", number, folds, len(learn), len(test)
        )
        folder = job.scratch / f"fold-{number}"
        run |= once(folder.with_suffix(".json"), partial(_fit_and_rank, method, learn, test, folder))
        shutil.rmtree(folder, ignore_errors=True)
    return run


def _fit_and_rank(method: TrainingMethod, learn: Sequence[str], test: Sequence[str], folder: Path) -> Run:
    return method.rank(method.fit(learn, folder), test)


def _unseen(job: TrainingJob, queries: Sequence[str], seen: set[str]) -> list[str]:
    unseen = [id for id in queries if query_key(job.requests[id].text) not in seen]
    if len(unseen) < len(queries):
        log.warning("%d judged queries were trained on already, and cannot test.", len(queries) - len(unseen))
    if not unseen and trained_queries(job.present.model_names):
        raise DataError(
            "The present stack was trained on every judged query, so none can test. Judge new ones, or "
            "repeat the earlier training on a part of them, with --sample."
        )
    return unseen


def _verdict(job: TrainingJob, held_out: Run) -> Verdict | None:
    if not (job.eval_set and held_out):
        return None
    present = job.run(job.present, list(held_out))
    return paired_test(job.eval_set.scorer.only(held_out), MAIN_METRIC, present, held_out)


def _latencies(job: TrainingJob, pipelines: Sequence[Pipeline]) -> list[float]:
    """The median of a whole query. Without judged ones, the starts of titles stand in."""
    requests = job.requests or {
        product.id: Request(" ".join(product.label.split()[:4]) or "a", product.locale)
        for product in islice(job.index.products(), TIMED_QUERIES)
    }
    return [
        round(latency(own)["p50"], 1)
        for own in time_queries(pipelines, sample_to_time(requests, TIMED_QUERIES))
    ]
