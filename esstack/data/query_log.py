"""Reads a search log: for a query set, each query as likely as it is frequent, and for suggestions."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from esstack.core import MAX_QUERY_CHARACTERS, JudgedQuery
from esstack.core.errors import DataError
from esstack.core.field_names import Roles
from esstack.core.progress import log
from esstack.data.query_columns import COUNT, QUERY_ROLES, whole_count
from esstack.data.tables.opening import open_table, report_roles, require_role
from esstack.data.tables.streams import format_suffix, text_encoding, text_lines
from esstack.data.tables.table import Dialect, has_header
from esstack.data.tables.values import as_text
from esstack.data.ubi import is_service_log, read_searches

USUAL_SAMPLE = 200
LOG_ROLES = {role: QUERY_ROLES[role] for role in ("query", "traffic")}
EMAIL_ADDRESS = re.compile(r"[\w+-](?:@|%40)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2}")
LONG_NUMBER = re.compile(r"\d(?:[ ()./-]{0,3}\d){6}")  # As of a telephone, a card or an order.
FEWEST_PEOPLE = 5
PEOPLE_COUNTS = "users unique_users total_users active_users visitors unique_visitors people"
PERSONS = (
    "client_id user_id customer_id visitor_id user_pseudo_id anonymous_id client user customer visitor "
    "username email session_id session ip_address ip"
)
PEOPLE_ROLES = LOG_ROLES | {
    "traffic": PEOPLE_COUNTS.split() + LOG_ROLES["traffic"],
    "person": PERSONS.split(),
}

Searches = tuple[str, int, str | None]
"""A query, how often it was searched for, and by whom if the log tells."""


@dataclass(frozen=True)
class SampledQuery:
    query: str
    traffic: float
    weight: float
    """The searches that it stands for: its own, and those of rarer queries that were not drawn."""


def sample_log(
    path: Path, size: int, seed: int, dialect: Dialect, columns: Mapping[str, str] | None = None
) -> list[SampledQuery]:
    counts = count_queries(read_log(path, dialect, columns))
    if not counts:
        raise DataError(f"There are no searches in {path.name}.")
    if len(counts) > size and max(counts.values()) == 1:
        raise DataError(
            f"No query in {path.name} repeats, so it tells no frequency. Name a count with --column traffic=HEADER."
        )
    return draw(counts, size, seed)


def popular_queries(path: Path, dialect: Dialect) -> dict[str, int]:
    """Those that are safe to show to anyone, by how many people typed them."""
    if not path.is_file():
        raise DataError(f"There is no query log at {path}. Correct `query_log`, or unset it.")
    if not path.stat().st_size:  # The service's own, before its first search.
        return {}
    if is_service_log(path):
        counts = count_queries((search.text, 1, search.client) for search in read_searches(path))
    else:
        counts = count_queries(read_log(path, dialect, None, PEOPLE_ROLES))
    popular = {
        q: people for q, people in counts.items() if people >= FEWEST_PEOPLE and not LONG_NUMBER.search(q)
    }
    if not popular:
        log.warning("No query of %s is suggested: each needs %d different people.", path.name, FEWEST_PEOPLE)
    return popular


def count_queries(searches: Iterable[Searches]) -> Counter[str]:
    """In lower case, and without e-mail addresses. Where the log tells who searched, each person counts once."""
    counts: Counter[str] = Counter()
    people = set()
    for text, count, person in searches:
        if (query := " ".join(text.lower().split())) and count > 0:
            if person is None:
                counts[query] += count
            else:
                people.add((query, person))
    counts.update(query for query, _ in people)
    if 2 * counts["total"] == counts.total():  # A spreadsheet's last row, not a search.
        del counts["total"]
    if personal := [query for query in counts if EMAIL_ADDRESS.search(query)]:
        log.warning("Queries left out because they hold an e-mail address: %s.", f"{len(personal):,}")
        for query in personal:
            del counts[query]
    return counts


def logged_queries(
    path: Path, size: int | None, seed: int, dialect: Dialect, columns: Mapping[str, str] | None
) -> list[JudgedQuery]:
    return [
        JudgedQuery.of_text(drawn.query, traffic=drawn.traffic, weight=drawn.weight)
        for drawn in sample_log(path, size or USUAL_SAMPLE, seed, dialect, columns)
        if len(drawn.query) <= MAX_QUERY_CHARACTERS
    ]


def draw(counts: Mapping[str, int], size: int, seed: int) -> list[SampledQuery]:
    """Systematic sampling: queries too frequent to miss are all taken, and the rest at even steps of traffic."""
    ordered = sorted(counts, key=lambda query: (-counts[query], query))
    certain, rest = 0, sum(counts.values())
    while certain < min(size, len(ordered)) and counts[ordered[certain]] * (size - certain) >= rest:
        rest -= counts[ordered[certain]]
        certain += 1
    sample = [SampledQuery(query, counts[query], counts[query]) for query in ordered[:certain]]
    if rest and size > certain:
        step = rest / (size - certain)
        distance = (1 - random.Random(seed).random()) * step
        for query in ordered[certain:]:
            distance -= counts[query]
            if distance <= 0:
                sample.append(SampledQuery(query, counts[query], round(step, 2)))
                distance += step
    return sample


def read_log(
    path: Path, dialect: Dialect, columns: Mapping[str, str] | None, known: Roles = LOG_ROLES
) -> Iterator[Searches]:
    if format_suffix(path) in {".txt", ".log", ""} and not columns:
        encoding = text_encoding(path, dialect)
        if not has_header(list(islice(text_lines(path, encoding), 1)), known):
            for line in text_lines(path, encoding):
                text, tab, last = line.strip().rpartition("\t")
                is_counted = tab and COUNT.fullmatch(last)
                yield (text, whole_count(last, path.name), None) if is_counted else (line, 1, None)
            return
    table, roles = open_table(path, known, dialect, columns)
    if known is PEOPLE_ROLES and "query" not in roles:  # A setting has no --column.
        raise DataError(f"No column of {path.name} looks like the query. Give it the header `query`.")
    require_role(table, roles, "query")
    report_roles(table, roles)
    traffic = roles.get("traffic", "")
    for number, cells in table.rows():
        count = whole_count(cells[traffic], table.where(number)) if traffic in cells else 1
        person = as_text(cells.get(roles["person"], "")) if "person" in roles else None
        yield as_text(cells.get(roles["query"], "")), count, person
