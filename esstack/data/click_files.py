"""A user's click log: a table of impressions or of counts, or the service's own log."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import numpy as np

from esstack.core.errors import DataError
from esstack.core.progress import log
from esstack.core.settings.sections import MAX_DEPTH
from esstack.data.clicks import REWARDS, UNKNOWN, ClickLogBuilder, Clicks, Numbers
from esstack.data.judgment_files import JUDGMENT_ROLES
from esstack.data.query_columns import QUERY_ROLES, QueryColumns
from esstack.data.tables.columns import ColumnSurvey, settle
from esstack.data.tables.opening import open_table, report_roles, require_role
from esstack.data.tables.table import Cells, Dialect, Table
from esstack.data.tables.values import BLANKS, BOOLEANS, as_text, number_readings
from esstack.data.ubi import is_service_log, read_searches

ASKING = ("query", "filters", "locale")
CLICK_ROLES = {
    **{role: QUERY_ROLES[role] for role in ASKING},
    "id": JUDGMENT_ROLES["id"],
    "position": ["position", "rank", "pos", "result_position", "ordinal", "slot", "avg_position", "average_position"],
    "impressions": ["impressions", "impression_count", "num_impressions", "shown", "views"],
    "clicks": ["clicks", "clicked", "click", "is_click", "is_clicked", "click_count", "num_clicks"],
    "carts": ["carts", "cart", "add_to_cart", "added_to_cart", "add_to_carts", "adds_to_cart", "carted", "atc"],
    "purchases": ["purchases", "purchase", "purchased", "orders", "ordered", "bought", "conversions", "converted"],
    "time": ["timestamp", "time", "event_time", "event_timestamp", "datetime", "created_at", "ts", "date", "day"],
    "visitor": ["session_id", "session", "visit_id", "visit", "client_id", "visitor_id", "visitor", "user_id", "user"],
}  # fmt: skip
ACTIONS = {"clicks": "click", "carts": "add_to_cart", "purchases": "purchase"}
MILLISECONDS_FROM = 1e11  # As seconds, that is the year 5138.
SPREADSHEET_DAYS, DAY_OF_1970 = range(36_000, 60_000), 25_569
STRATA = 100


def read_clicks(
    path: Path, dialect: Dialect, columns: Mapping[str, str] | None, needed: Sequence[str]
) -> Clicks:
    """`needed` are the roles that a table must have. Without a column of clicks, every row is a click."""
    clicks = _from_service(path) if is_service_log(path) else _from_table(path, dialect, columns, needed)
    if not clicks.reward.any():
        raise DataError(f"There is no click in {path.name}.")
    return clicks


def _from_service(path: Path) -> Clicks:
    searches, builder = read_searches(path), ClickLogBuilder()
    swapped = [at for at, search in enumerate(searches) if "swapped_with" in search.attributes]
    for at, search in enumerate(searches):
        notes = search.attributes
        query = builder.query(search.text, notes.get("locale", ""), notes.get("filters", ()))
        # The searches that were left alone while swaps ran are the experiment's control group.
        in_experiment = (
            swapped and swapped[0] <= at <= swapped[-1] and not (notes.get("stage") or notes.get("teams"))
        )
        other = notes.get("swapped_with", 1)
        for position, id in enumerate(search.ids, notes.get("offset", 0) + 1):
            ranked = {1: other, other: 1}.get(position, position)
            builder.add(
                query,
                id,
                UNKNOWN if notes.get("sort") else position,  # By price, a position means something else.
                search.client,
                # A short list has other odds of each swap, so it is compared with its like.
                ranked * STRATA + min(len(search.ids), STRATA - 1) if in_experiment else UNKNOWN,
                1,
                ("click", id) in search.events,
                sum(reward for action, reward in REWARDS.items() if (action, id) in search.events),
                search.time,
            )
    return builder.finish(path.name)


def _from_table(
    path: Path, dialect: Dialect, columns: Mapping[str, str] | None, needed: Sequence[str]
) -> Clicks:
    table, roles = open_table(path, CLICK_ROLES, dialect, columns)
    for role in ("id", *needed):
        require_role(table, roles, role)
    report_roles(table, roles)
    if "clicks" not in roles:
        log.warning("%s has no column of clicks, so every row counts as one.", path.name)
    builder, times, left_out, repeats = ClickLogBuilder(), dict[str, tuple[int, int]](), 0, 0
    query_of = _query_reader(table, roles, dialect, builder)
    for number, cells in table.rows():
        row = {role: as_text(cells[name]) for role, name in roles.items() if name in cells}
        if "id" not in row or ("time" in roles and "time" not in row):
            left_out += 1
            continue
        try:
            counts = {role: _count(row.get(role, "0")) for role in ACTIONS}
            shown, position = _count(row.get("impressions", "1")), _position(row.get("position", "-"))
        except ValueError as error:
            raise DataError(f"{table.where(number)}: {error}") from None
        if "clicks" not in roles:
            counts["clicks"] = 1
        if "impressions" not in roles:  # One showing, however often it was clicked or bought.
            repeats += counts["clicks"] > 1
            counts = {role: min(count, 1) for role, count in counts.items()}
        reward = sum(REWARDS[action] * counts[role] for role, action in ACTIONS.items())
        moment, _ = times.setdefault(row.get("time", ""), (len(times), number))
        query = query_of(number, cells) if "query" in row else UNKNOWN
        if shown:
            visitor = row.get("visitor", "")
            builder.add(query, row["id"], position, visitor, UNKNOWN, shown, counts["clicks"], reward, moment)
    if repeats:
        log.warning(
            "%s rows have several clicks, and count as one impression with one. If they are sums, name the "
            "count with --column impressions=HEADER.",
            f"{repeats:,}",
        )
    if left_out:
        log.warning("%s rows of %s have no product or no time, and are left out.", f"{left_out:,}", path.name)
    clicks = builder.finish(path.name)
    seconds = _seconds(times, table, roles["time"], dialect) if "time" in roles else np.array([np.nan])
    from_zero = bool((clicks.position == 0).any())
    if from_zero:
        log.info("Positions in %s count from 0.", path.name)
    return replace(
        clicks,
        time=seconds[clicks.time.astype(np.int64)],
        position=clicks.position + from_zero * (clicks.position != UNKNOWN),
    )


def _query_reader(
    table: Table, roles: Mapping[str, str], dialect: Dialect, builder: ClickLogBuilder
) -> Callable[[int, Cells], int]:
    asking = {role: roles[role] for role in ASKING if role in roles}
    reader, known = QueryColumns(table, asking, dialect), dict[str, int]()

    def query_of(number: int, cells: Cells) -> int:
        own = [(name, cells.get(name)) for name in asking.values()]
        if (key := repr(own)) not in known:
            query = reader.query(number, Cells(own))
            known[key] = builder.query(query.text, query.locale, query.filters)
        return known[key]

    return query_of


@lru_cache(maxsize=10_000)
def _count(text: str) -> int:
    """Counts come whole, so "1,200" is twelve hundred. "1.000" is one thousand, and "1.0" is one."""
    if (word := text.lower()) in BOOLEANS or word in BLANKS:
        return int(BOOLEANS.get(word, False))
    count = max(number_readings(text).values(), default=-1)
    if count < 0 or count != int(count):
        raise ValueError(f"'{text[:60]}' is neither a count nor yes or no.")
    return int(count)


@lru_cache(maxsize=10_000)
def _position(text: str) -> int:
    """An average is rounded."""
    if text.lower() in BLANKS:
        return UNKNOWN
    position = min(number_readings(text).values(), default=-1)
    if not 0 <= position <= MAX_DEPTH:
        raise ValueError(f"'{text[:60]}' is not a position up to {MAX_DEPTH:,}.")
    return math.floor(position + 0.5)


def _seconds(times: Mapping[str, tuple[int, int]], table: Table, name: str, dialect: Dialect) -> Numbers:
    """Of each distinct time, which comes with its first row. A time without a zone is in UTC."""
    if all(text.replace(".", "", 1).isdecimal() for text in times):
        numbers = np.array([float(text) for text in times])
        if all(int(number) in SPREADSHEET_DAYS for number in numbers):
            numbers = ((numbers - DAY_OF_1970) * 86_400).round()
        while numbers.max(initial=0) > MILLISECONDS_FROM:
            numbers /= 1000
        return numbers
    survey, texts = ColumnSurvey(name, "date"), [text.replace(" UTC", "Z") for text in times]
    for text, (_, number) in zip(texts, times.values(), strict=True):
        if text.lower() in BLANKS or not survey.see(number, text):
            raise DataError(f"{table.where(number)}: '{text[:60]}' is not a time such as 2025-01-31 14:05.")
    column = settle([survey], table, dialect)[name]
    moments = (datetime.fromisoformat(column.value(text)) for text in texts)
    return np.array([moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments])
