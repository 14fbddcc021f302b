"""Changes to the shown order that make clicks informative. Seeded, so that every page of a search agrees."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from esstack.core import Ranking, Step
from esstack.core.settings import Changes, Settings
from esstack.core.settings.sources import back_end

SWAP_DEPTH = 10
OF_THE_INDEX = {"id_field", "text_fields", "vector_field", "encoder", "locale", "kind"}


def rival_settings(present: Settings, file: Path | str) -> Changes:
    """What to change for the pipeline that is interleaved with the present one."""
    rival = Settings.load(file)
    own = {
        name: value
        for name, value in rival.ranking().items()
        if name not in OF_THE_INDEX - rival.model_fields_set
    }
    back_ends = {back_end(llm) for llm in (rival.llm, present.llm) if llm}
    return own | {
        "llm_url": rival.llm_url or (present.llm_url if len(back_ends) == 1 else None),
        "llm_timeout": present.llm_timeout,
        # What is blocked must not come back in through the rival's picks.
        "rules": [*rival.rules, *(rule for rule in present.rules if rule.action == "block")],
    }


def interleaved(a: Ranking, b: Ranking, draw: random.Random) -> tuple[Ranking, dict[str, str]]:
    """With each hit's team. What is a match to either is a match."""
    teams = team_draft(a.ids, b.ids, draw)
    matches = a.matches and replace(a.matches, ids=a.matches.ids.union(filter(b.is_match, b.ids)))
    return replace(a, matches=matches).then(Step("interleaved", tuple(teams))), teams


def team_draft(a: Sequence[str], b: Sequence[str], draw: random.Random) -> dict[str, str]:
    """The interleaved ids, each with the team that picked it: `A`, `B`, or `` where both would have."""
    teams: dict[str, str] = {}
    remaining = {"A": list(reversed(a)), "B": list(reversed(b))}
    turns: list[str] = []
    while True:
        for ids in remaining.values():
            while ids and ids[-1] in teams:
                ids.pop()
        if not all(remaining.values()):  # One team alone would win every click from here on.
            return teams | dict.fromkeys([*reversed(remaining["A"]), *reversed(remaining["B"])], "") | teams
        if not turns and remaining["A"][-1] == remaining["B"][-1]:
            teams[remaining["A"][-1]] = ""
            continue
        turns = turns or draw.sample("AB", 2)
        team = turns.pop()
        teams[remaining[team][-1]] = team


def swap_first(ids: Sequence[str], draw: random.Random) -> tuple[list[str], int]:
    """Swaps the first hit with one of the top ten, perhaps itself. Returns that one's position, from 1."""
    swapped, other = list(ids), draw.randrange(min(SWAP_DEPTH, len(ids)))
    swapped[0], swapped[other] = swapped[other], swapped[0]
    return swapped, other + 1


def swap_draw(seeded: random.Random, client_id: str, offset: int, size: int) -> random.Random | None:
    """Nameless shoppers would all share one seed. They get fresh dice, where one page holds all that can move."""
    if client_id:
        return seeded
    return random.Random() if offset == 0 and size >= SWAP_DEPTH else None
