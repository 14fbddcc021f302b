"""Which of two interleaved pipelines shoppers prefer, from the service's click log."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from esstack.core.errors import DataError
from esstack.data.ubi import read_searches
from esstack.evaluation.statistics import Estimate, PairedTest


@dataclass(frozen=True, repr=False)
class Preference(PairedTest):
    """Its difference is the share of clicked searches that B won, less the share that A won."""

    def to_json(self) -> dict[str, Any]:
        own = {"metric": "preference", "stage": "interleaved", "regressed": self.verdict == "worse"}
        return super().to_json() | own

    def __repr__(self) -> str:
        title = (
            "Undecided: shoppers prefer neither"
            if self.verdict == "undecided"
            else f"B is {self.verdict} than A"
        )
        return (
            f"{title}. Of the searches with a telling click, B won {self.wins:,}, tied {self.ties:,} and lost "
            f"{self.losses:,}.\nThe preference for B is {self.margin_text()}."
        )


def read_preference(path: Path) -> Preference:
    # One shopper's repeats of a query show the same draft, so together they are one observation.
    outcomes: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for search in read_searches(path, " To compare runs, give two."):
        teams = dict(zip(search.ids, search.attributes.get("teams", ()), strict=False))
        if credited := [teams[id] for action, id in search.events if action == "click" and teams.get(id)]:
            lead = credited.count("B") - credited.count("A")
            outcomes[search.client, search.text].append((lead > 0) - (lead < 0))
    if not outcomes:
        raise DataError(
            f"{path.name} has no click on an interleaved hit. Serve with --interleave, and send clicks to /events."
        )
    means = [fmean(repeats) for repeats in outcomes.values()]
    # One win and one loss are added, or two searches that agree would have no spread and look like proof.
    estimate = replace(Estimate.of([*means, 1, -1]), mean=fmean(means))
    return Preference(
        **asdict(PairedTest.of([one for repeats in outcomes.values() for one in repeats], estimate))
    )
