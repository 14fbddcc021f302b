"""The judgments for an index: those that the user names, those stored with it, or both."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from esstack.core import Judgments
from esstack.core.errors import NoJudgmentsError, UsageError
from esstack.data.judgment_files import JudgmentSource, judgment_sources, read_judgments
from esstack.data.merging import describe_queries
from esstack.data.tables.in_memory import Source
from esstack.data.tables.table import Dialect
from esstack.data.topics import TopicSource, read_topics
from esstack.evaluation.pairs_to_label import PAIRS_FILE, add_labels, add_to_stored
from esstack.evaluation.results_folder import METRICS_FILE, SavedResults
from esstack.index.search_index import SearchIndex

QUERY_ID = re.compile(r"(?:q|query|topic)?[_-]?\d+", re.IGNORECASE)


def open_judgments(
    index: SearchIndex,
    dialect: Dialect,
    given: JudgmentSource,
    queries: TopicSource | None = None,
    columns: Mapping[str, str] | None = None,
    *,
    alone: bool = False,
) -> Judgments:
    """A `to-label.csv`, or a judge's labels of the stored queries, add to the stored judgments unless `alone`."""
    stored, topics = index.stored_judgments(), [] if queries is None else read_topics(queries, dialect)
    known = {query.id for query in topics or (stored.queries if stored else ())}
    by_id = isinstance(given, Mapping) and all(
        str(key) in known or QUERY_ID.fullmatch(str(key)) for key in given
    )
    if isinstance(given, Judgments):
        judgments = given
    elif sources := judgment_sources(given, by_id=by_id):
        if stored and not (columns or alone) and add_to_stored(stored, sources, dialect):
            judgments = add_labels(stored, sources, dialect)
        else:
            if not alone:
                _refuse_lone_pairs(sources[0])
            judgments = read_judgments(
                sources, dialect, labels=stored.labels if stored else None, columns=columns
            )
    elif stored:
        judgments = stored
    else:
        raise NoJudgmentsError(
            f"No judgments are stored with '{index.name}'. Name a file of them with --judgments, or have a "
            "model make one from a list of queries: esstack judge --help"
        )
    files = (*judgments.files, *([Path(queries)] if isinstance(queries, Path | str) else []))
    return replace(describe_queries(judgments, topics, stored), files=files)


def _refuse_lone_pairs(first: Source) -> None:
    """Scored by themselves, the few pairs that results asked for would give a figure that means nothing."""
    if (
        isinstance(first, Path)
        and first.match(f"{Path(PAIRS_FILE).stem}*")
        and (first.parent / METRICS_FILE).exists()
    ):
        origin = SavedResults(first.parent).judgments.origin
        raise UsageError(
            f"{first.name} only adds to the judgments in {origin}. Name those first, with --judgments too."
        )
