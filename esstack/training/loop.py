"""The one loop: split by query, train, test against the present stack, and write the model with its card."""

import json
import shutil
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from esstack.core.errors import DataError, UsageError
from esstack.core.files import fingerprint, locked, write_text
from esstack.core.outputs import OutputFolder
from esstack.core.progress import log
from esstack.core.records import Request
from esstack.core.settings import DEFAULT_CONFIG
from esstack.data.trec import Run
from esstack.evaluation.cross_validation import fold_numbers
from esstack.evaluation.leaks import seen_queries
from esstack.evaluation.metrics import MAIN_METRIC
from esstack.evaluation.verdict import Verdict, paired_test
from esstack.models.cards import CARD_FILE, FORMAT, query_key, read_card
from esstack.ranking.kit import Kit
from esstack.ranking.pipeline import Pipeline
from esstack.training.card import Trained
from esstack.training.log_test import LogTest
from esstack.training.method import TrainingMethod, Workshop
from esstack.training.settings_file import write_settings

TIMED_QUERIES = 20
HELD_OUT_SHARE = 3  # One in so many, where there is a single split.


def train(method: TrainingMethod) -> Trained:
    shop, started = method.workshop, time.monotonic()
    with (
        locked(shop.settings.home / "locks" / f"{fingerprint(shop.out)}.training", "training"),
        closing(method),
    ):
        _output(method, shop.out)
        _start_or_resume(method)
        judged = list(shop.eval_set.requests) if shop.eval_set and method.folds else []
        held_out = _cross_validate(method, judged) if judged else {}
        built = shop.scratch / "final"
        log.info("Training the final model.")
        changes = once(shop.scratch / "final.json", lambda: method.fit(judged, built))
        seen = _seen(method, judged)
        if shop.eval_set and not judged:
            held_out = method.rank(changes, _unseen(shop, list(shop.eval_set.requests), seen))
        result, log_test = _verdict(shop, held_out), method.test_on_log(changes)
        present_ms, trained_ms = _latencies(shop, [shop.pipeline({}), method.pipeline(changes)])
        adopted = _is_adopted(method.wins(result, present_ms, trained_ms), result, log_test)
        # An earlier winner may be serving, and only another may take its place.
        spares_winner = not adopted and read_card(shop.out / "model").get("adopted")
        folder = shop.out / "rejected" if spares_winner else shop.out
        model = folder / "model"
        changes = {name: str(model) if value == str(built) else value for name, value in changes.items()}
        trained = Trained(
            kind=method.kind,
            index=shop.index.name,
            options=method.options,
            facts=method.facts,
            protocol=shop.eval_set.protocol if shop.eval_set else None,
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
        card = {
            "format": FORMAT,
            **trained.to_json(),
            "after": Kit(shop.index, shop.settings, shop.models).reranker_label,
            "trained_queries": sorted(seen),
        }
        with _output(method, folder).writing() as new:
            shutil.copytree(built, new / "model")
            write_text(new / "model" / CARD_FILE, json.dumps(card, indent=2, default=str))
            write_text(new / "card.md", f"{trained}\n")
            write_settings(new, folder, shop.settings, changes if trained.adopted else {})
        if spares_winner:
            log.warning("The model that won before stays in %s, unchanged.", shop.out)
        shutil.rmtree(shop.scratch)
    return trained


def _is_adopted(wins: bool, result: Verdict | None, log_test: LogTest | None) -> bool:
    by_log = log_test and log_test.verdict
    return (wins or by_log == "better") and by_log != "worse" and not (result and result.regressions)


def _output(method: TrainingMethod, folder: Path) -> OutputFolder:
    shop, model = method.workshop, folder / "model"
    if model.exists() and not read_card(model):
        raise UsageError(
            f"{model} is not a model that esstack trained, and would be replaced. Choose another --out."
        )
    inputs = [
        *shop.settings.files,
        *map(Path, shop.pipeline({}).model_names),
        *(Path(method.options[name]) for name in ("teacher", "student") if method.options.get(name)),
        *(shop.eval_set.judgments.files if shop.eval_set else ()),
    ]
    return OutputFolder.checked(
        folder, "train", [f"model/{CARD_FILE}", "card.md", DEFAULT_CONFIG.name], inputs
    )


def _start_or_resume(method: TrainingMethod) -> None:
    shop = method.workshop
    judged = shop.eval_set and shop.eval_set.protocol
    job = [method.kind, method.options, method.folds, shop.seed, shop.settings.ranking(), judged]
    key, marker = fingerprint([*job, method.data_key, shop.index.provenance()]), shop.scratch / "job"
    if marker.exists() and marker.read_text() == key:
        log.info("Going on from where this training stopped.")
        return
    if shop.scratch.exists() and not marker.exists():
        raise UsageError(f"{shop.scratch} is in the way. Choose another --out.")
    shutil.rmtree(shop.scratch, ignore_errors=True)
    write_text(marker, key)


def once(path: Path, work: Any) -> Any:
    """Work that an interrupted run has finished is not done again."""
    if not path.exists():
        write_text(path, json.dumps(work(), default=str))
    return json.loads(path.read_text("utf-8"))


def _cross_validate(method: TrainingMethod, judged: Sequence[str]) -> Run:
    """Each query as ranked by a model that was trained without it."""
    shop, held_out = method.workshop, dict[str, Sequence[str]]()
    for number, (learn, test) in enumerate(_splits(method, judged), 1):
        log.info(
            "Fold %d of %d: %d queries to learn from, %d to test on.",
            number,
            method.folds,
            len(learn),
            len(test),
        )
        folder = shop.scratch / f"fold-{number}"

        def tested(learn: list[str] = learn, test: list[str] = test, folder: Path = folder) -> Run:
            return method.rank(method.fit(learn, folder), test)

        held_out |= once(folder.with_suffix(".json"), tested)
        shutil.rmtree(folder, ignore_errors=True)
    return held_out


def _splits(method: TrainingMethod, judged: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    shop = method.workshop
    assert shop.eval_set
    fair = set(_unseen(shop, judged, _seen(method, ())))
    texts = [shop.eval_set.requests[id].text for id in judged]
    numbers = fold_numbers(texts, method.folds if method.folds > 1 else HELD_OUT_SHARE, shop.seed)
    for fold in range(method.folds):
        learn = [id for id, number in zip(judged, numbers, strict=True) if number != fold]
        yield learn, [id for id, number in zip(judged, numbers, strict=True) if number == fold and id in fair]


def _seen(method: TrainingMethod, judged: Sequence[str]) -> set[str]:
    """With those of the models that this one builds on."""
    shop = method.workshop
    texts = [*(shop.eval_set.requests[id].text for id in judged if shop.eval_set), *method.other_texts()]
    return seen_queries(shop.pipeline({})) | method.inherited_queries() | set(map(query_key, texts))


def _unseen(shop: Workshop, queries: Sequence[str], seen: set[str]) -> list[str]:
    assert shop.eval_set
    unseen = [id for id in queries if query_key(shop.eval_set.requests[id].text) not in seen]
    if len(unseen) < len(queries):
        log.warning("%d judged queries were trained on already, and cannot test.", len(queries) - len(unseen))
    if not unseen and seen_queries(shop.pipeline({})):
        raise DataError(
            "The present stack was trained on every judged query, so none can test. Judge new ones, or "
            "repeat the earlier training on a part of them, with --sample."
        )
    return unseen


def _verdict(shop: Workshop, held_out: Run) -> Verdict | None:
    if not (shop.eval_set and held_out):
        return None
    present = {id: shop.present[id] for id in held_out}
    return paired_test(shop.eval_set.scorer.only(held_out), MAIN_METRIC, present, held_out)


def _latencies(shop: Workshop, pipelines: Sequence[Pipeline]) -> list[float]:
    """The median of a whole query. The pipelines take turns, so that a busy machine slows both alike."""
    if shop.eval_set:
        requests = list(shop.eval_set.requests.values())[:TIMED_QUERIES]
    else:
        products = zip(range(TIMED_QUERIES), shop.index.products(), strict=False)
        requests = [
            Request(" ".join(product.label.split()[:4]) or "a", product.locale) for _, product in products
        ]
    for pipeline in pipelines:
        pipeline.warm_up(requests[0])
    times = [[p.run([request])[0].latency_ms for p in pipelines] for request in requests]
    return [round(statistics.median(own), 1) for own in zip(*times, strict=True)]
