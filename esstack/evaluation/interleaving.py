"""Which of two interleaved pipelines shoppers prefer, from the service's click log."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import orjson

from esstack.data.tables.streams import text_lines
from esstack.errors import DataError
from esstack.evaluation.statistics import ALPHA, Estimate
from esstack.progress import log


@dataclass(frozen=True, repr=False)
class Preference:
    verdict: str
    difference: float
    """The share of clicked searches that B won, less the share that A won."""
    interval: list[float]
    p_value: float
    wins: int
    ties: int
    losses: int
    metric: str = "preference"
    stage: str = "interleaved"

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"regressed": self.verdict == "worse"}

    def __repr__(self) -> str:
        title = (
            "Undecided: shoppers prefer neither"
            if self.verdict == "undecided"
            else f"B is {self.verdict} than A"
        )
        return (
            f"{title}. Of the searches with a telling click, B won {self.wins:,}, tied {self.ties:,} and lost "
            f"{self.losses:,}.\nThe preference for B is {self.difference:+.3f} (95% interval {self.interval[0]:+.3f} "
            f"to {self.interval[1]:+.3f}, p = {self.p_value:.2g})."
        )


def read_preference(path: Path) -> Preference:
    shown: dict[str, tuple[tuple[str, str], dict[str, str]]] = {}
    clicked: defaultdict[str, set[str]] = defaultdict(set)
    for number, line in enumerate(text_lines(path, "utf-8"), 1):
        if '"impression"' in line[:300] and '"user_query"' not in line:
            continue
        try:
            record = orjson.loads(line)
            if teams := record.get("query_attributes", {}).get("teams"):
                search = record["client_id"], record["user_query"]
                shown[record["query_id"]] = (
                    search,
                    dict(zip(record["query_response_hit_ids"], teams, strict=True)),
                )
            elif record.get("action_name") == "click":
                clicked[record["query_id"]].add(record["event_attributes"]["object"]["object_id"])
        except (ValueError, KeyError, AttributeError, TypeError):
            if not shown:
                raise DataError(
                    f"{path.name}, line {number} is no record of a click log. To compare runs, give two."
                ) from None
            log.warning("%s, line %d is damaged, and is left out.", path.name, number)
    # One shopper's repeats of a query show the same draft, so together they are one observation.
    outcomes: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for query_id, products in clicked.items():
        search, teams = shown.get(query_id, (("", ""), {}))
        if credited := [teams[product] for product in products if teams.get(product)]:
            lead = credited.count("B") - credited.count("A")
            outcomes[search].append((lead > 0) - (lead < 0))
    if not outcomes:
        raise DataError(
            f"{path.name} has no click on an interleaved hit. Serve with --interleave, and send clicks to /events."
        )
    means = [fmean(repeats) for repeats in outcomes.values()]
    # One win and one loss are added, or two searches that agree would have no spread and look like proof.
    estimate = Estimate.of([*means, 1, -1])
    results = [outcome for repeats in outcomes.values() for outcome in repeats]
    verdict = "undecided" if estimate.p_value >= ALPHA else "better" if estimate.mean > 0 else "worse"
    wins, ties, losses = map(results.count, (1, 0, -1))
    return Preference(verdict, fmean(means), estimate.interval(), estimate.p_value, wins, ties, losses)
