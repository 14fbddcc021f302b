"""Reference answers: reading them, and telling whether an answer gives one."""

import random
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from esstack.core import JudgedQuery, Judgments, check_query
from esstack.core.errors import DataError, UsageError
from esstack.data.labels import sample_queries
from esstack.data.query_columns import QueryColumns
from esstack.data.tables.opening import open_table, require_role
from esstack.data.tables.table import Dialect
from esstack.data.tables.values import as_text
from esstack.data.topics import TOPIC_ROLES

ROLES = TOPIC_ROLES | {
    "query_id": [*TOPIC_ROLES["query_id"], "question_id"],
    "query": ["question", *TOPIC_ROLES["query"]],
    "answer": ["answer", "answers", "reference_answer", "reference", "expected_answer", "expected"],
}
# A number with its decimals, a character of a script that has no spaces, or a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
ARTICLE = re.compile(r"^(?:an?|the) ")


@dataclass(frozen=True)
class Question:
    query: JudgedQuery
    references: tuple[str, ...] = ()
    """Any one of them is right."""


def read_questions(path: Path, dialect: Dialect) -> list[Question]:
    """Further rows for a question, or a list in its cell, give further right answers."""
    table, roles = open_table(path, ROLES, dialect)
    require_role(table, roles, "query", "Head it `question`.")
    require_role(table, roles, "answer", "Head it `answer`.")
    columns = QueryColumns(table, roles, dialect)
    questions: dict[str, Question] = {}
    for number, cells in table.rows():
        query, cell = columns.query(number, cells), cells.get(roles["answer"], "")
        references = tuple(map(as_text, cell if isinstance(cell, list) else [cell]))
        if not query.text or not all(map(_tokens, references)):
            raise DataError(f"{table.where(number)} needs a question, and an answer with a word or number.")
        earlier = questions.get(query.id, Question(query))
        if earlier.query.text != query.text:
            raise DataError(f"{table.where(number)}: the id {query.id} is that of another question.")
        questions[query.id] = replace(earlier, references=earlier.references + references)
    if not questions:
        raise DataError(f"{path.name} has no questions.")
    return list(questions.values())


def questions_to_score(
    answers: Path | None, dialect: Dialect, judged: Judgments, sample: int | None, seed: int, *, named: bool
) -> list[Question]:
    """Those in the file of `answers`, or else the judged queries. Judgments that were `named` must apply."""
    if answers:
        questions = with_grades(read_questions(answers, dialect), judged.queries)
        if named and not any(question.query.grades for question in questions):
            raise DataError(f"No question of {answers.name} has the text of a judged query.")
        if sample is not None and sample < len(questions):
            questions = random.Random(seed).sample(questions, sample)
    else:
        questions = [
            Question(query) for query in sample_queries(judged.queries, sample, seed) if query.grades
        ]
    if not questions:
        raise DataError("There is no question to score. Name some with --judgments or --answers.")
    for question in questions:
        try:
            check_query(question.query.text)
        except UsageError as error:
            raise DataError(f"Question {question.query.id[:60]}: {error}") from None
    return questions


def with_grades(questions: Sequence[Question], judged: Sequence[JudgedQuery]) -> list[Question]:
    """Matched by text: two files may well number different questions alike."""
    by_text: Mapping[tuple[str, ...], JudgedQuery] = {_tokens(query.text): query for query in judged}
    return [
        replace(question, query=replace(question.query, grades=match.grades))
        if (match := by_text.get(_tokens(question.query.text)))
        else question
        for question in questions
    ]


def is_correct(answer: str | None, references: Sequence[str]) -> bool:
    """Whether it holds a reference as whole words, whatever the case, punctuation and first article."""
    said = f" {' '.join(_tokens(answer or ''))} "
    wanted = (ARTICLE.sub("", " ".join(_tokens(reference))) for reference in references)
    return any(f" {reference} " in said for reference in wanted)


def _tokens(text: str) -> tuple[str, ...]:
    tokens = TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    # A spreadsheet holds 189.00 as 189.
    return tuple(re.sub(r"(\.\d*?)0+$", r"\1", token).removesuffix(".") for token in tokens)
