"""Opens a log of searches, and says what it tells without any training."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from esstack.core import Ranking, Request, check_query
from esstack.core.errors import DataError, UsageError
from esstack.core.progress import log
from esstack.data.click_files import read_clicks
from esstack.data.clicks import UNKNOWN, Clicks
from esstack.evaluation.running import rankings_of
from esstack.index.search_index import SearchIndex
from esstack.ranking.pipeline import Pipeline
from esstack.training.clicks.click_counts import judgments_store, searches, write_judgments
from esstack.training.clicks.off_policy import PolicyValue, estimate_value
from esstack.training.clicks.position_bias import PositionBias, assumed, estimate_bias
from esstack.training.method import TrainingJob

MOST_QUERIES = 2000
IDS_CHECKED = 1000


def open_log(job: TrainingJob, path: Path | str, columns: Mapping[str, str] | None, *needed: str) -> Clicks:
    clicks = read_clicks(Path(path), job.builder.dialect, columns, needed)
    some = tuple(clicks.ids[:: 1 + len(clicks.ids) // IDS_CHECKED])
    if not any(job.index.present(Request("ids", locale, some)) for locale in job.index.locales or ("",)):
        raise DataError(
            f"The products of {clicks.name}, such as '{some[0][:60]}', are not in '{job.index.name}'. "
            "Name the column of its ids with --column id=HEADER."
        )
    return clicks


def open_searches(job: TrainingJob, path: Path | str, columns: Mapping[str, str] | None) -> Clicks:
    everything = open_log(job, path, columns, "query", "position", "clicks")
    clicks = everything.only((everything.query != UNKNOWN) & (everything.position != UNKNOWN))
    if len(clicks) < len(everything):
        log.info("%s rows have no query or no ranked position.", f"{len(everything) - len(clicks):,}")
    if not clicks.reward.any():
        raise DataError(f"No click in {clicks.name} has both a query and a position.")
    if clicks.clicks.all() and (clicks.shown == 1).all():
        raise DataError(f"{clicks.name} lists only clicks. It needs what was shown and not clicked, too.")
    return clicks


def bias_of(clicks: Clicks, exponent: float | None) -> PositionBias:
    if bias := estimate_bias(clicks) if exponent is None else assumed(exponent):
        return bias
    raise DataError(
        f"{clicks.name} cannot reveal the position bias: too few clicks fell on products that were shown at "
        "several positions for one query. Serve with `swap_rate` for a while, or assume a bias, as with "
        "--assume-bias 1 for 1/position."
    )


def is_runnable(index: SearchIndex, request: Request) -> bool:
    """A log outlives fields and locales, and holds whatever anyone typed."""
    try:
        check_query(request.text)
        index.restrictions(request)
    except UsageError:
        return False
    return True


def rank_frequent(pipeline: Pipeline, clicks: Clicks, most: int) -> Iterator[tuple[int, Ranking]]:
    runnable = (query for query in searches(clicks) if is_runnable(pipeline.index, clicks.requests[query]))
    requests = {query: clicks.requests[query] for query in islice(runnable, most)}
    if not requests:
        raise DataError(
            f"No search in {clicks.name} can be run on '{pipeline.index.name}'. Check its filters."
        )
    return rankings_of(pipeline, requests)


@dataclass(frozen=True, repr=False)
class ClickReport:
    bias: PositionBias
    value: PolicyValue
    judgments: Path
    labels: int

    def to_json(self) -> dict[str, Any]:
        own = {"judgments": str(self.judgments), "labels": self.labels}
        return {"bias": self.bias.to_json(), "value": asdict(self.value), **own}

    def __repr__(self) -> str:
        return (
            f"Looks by position: {self.bias}.\nThis stack would earn {self.value}.\n"
            f"{self.labels:,} debiased judgments are in {self.judgments}."
        )


def review(
    job: TrainingJob,
    path: Path | str,
    columns: Mapping[str, str] | None,
    exponent: float | None,
    most: int | None,
) -> ClickReport:
    clicks = open_searches(job, path, columns)
    bias, store = bias_of(clicks, exponent), judgments_store(job.out)
    ranked = rank_frequent(job.present, clicks, most or MOST_QUERIES)
    value = estimate_value(clicks, bias, {query: ranking.ids for query, ranking in ranked})
    return ClickReport(bias, value, store.path, write_judgments(store, clicks, bias))
