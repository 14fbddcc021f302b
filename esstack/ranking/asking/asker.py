"""The loop: search, read, decide, and search again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Self, TypeVar

from esstack.core import Product, Request, Usage, check_query
from esstack.core.errors import UsageError
from esstack.models.llm.client import Answer, Llm
from esstack.models.llm.contracts import TOO_LONG, Prompt
from esstack.models.llm.product_text import as_data
from esstack.ranking.asking import prompts
from esstack.ranking.asking.inquiry import Inquiry, Search
from esstack.ranking.builder import PipelineBuilder
from esstack.ranking.pipeline import Pipeline
from esstack.ranking.understanding.constraints import Constraints
from esstack.ranking.understanding.llm_replies import prose_in, queries_in, words_of

T = TypeVar("T")
Build = Callable[[Sequence[str]], Prompt]

MAX_STEPS, MAX_READ = 10, 20
MAX_CITATIONS = 5
QUESTION_WORDS = 200
DOCUMENT_WORDS = 300  # The start of a text is enough to rank it, but an answer can be anywhere in it.

ENOUGH = "the model had enough"
NO_STEPS_LEFT = "no steps left"
NO_NEW_QUERY = "the model had no new query"


@dataclass(frozen=True)
class Asker:
    pipeline: Pipeline
    llm: Llm
    steps: int
    """The most searches for one question."""
    read: int
    """Documents read after each search."""

    def __post_init__(self) -> None:
        for name, value, most in (("steps", self.steps, MAX_STEPS), ("read", self.read, MAX_READ)):
            if not 1 <= value <= most:
                raise UsageError(f"{name} must be from 1 to {most}, not {value}.")

    @classmethod
    def of(cls, builder: PipelineBuilder, steps: int, read: int) -> Self:
        if "llm_words" not in builder.settings.model_fields_set:
            builder = builder.changed(llm_words=DOCUMENT_WORDS)
        # The model reads the hits and writes the queries here, so its own stages would be paid for twice.
        # And "Is it under $300?" asks about a product that a filter might hide.
        return cls(
            builder.without_llm().keeping(lambda stage: stage.name != Constraints.name),
            builder.llm("ask"),
            steps,
            read,
        )

    def ask(self, request: Request) -> Inquiry:
        """Every search keeps the request's filters and locale: the model chooses only the words."""
        check_query(request.text)
        reader = _Reader(self.llm, request.text)
        searches: list[Search] = []
        query, stopped = request.text, NO_STEPS_LEFT
        while True:
            unread = self._unread(replace(request, text=query), searches)
            searches.append(Search(query, unread, reader.helpful(query, unread)))
            evidence = _evidence(searches)
            if len(searches) == self.steps:
                break
            if evidence and reader.has_enough(evidence):
                stopped = ENOUGH
                break
            if not (query := reader.next_query([search.query for search in searches], evidence)):
                stopped = NO_NEW_QUERY
                break
        answer = reader.answer(evidence) if evidence else None
        return Inquiry(
            question=request.text,
            answer=answer,
            citations=evidence,
            searches=tuple(searches),
            stopped=stopped,
            fallbacks=tuple(reader.fallbacks),
            calls=reader.calls,
            usage=reader.usage,
        )

    def _unread(self, request: Request, searches: Sequence[Search]) -> tuple[Product, ...]:
        known = {document.id for search in searches for document in search.read}
        hits = self.pipeline.search(request, top=len(known) + self.read)
        return tuple(hit.product for hit in hits if hit.id not in known)[: self.read]


def _evidence(searches: Sequence[Search]) -> tuple[Product, ...]:
    """The searches take turns, the newest first, so that the first cannot crowd out a later one's fact."""
    turns = zip_longest(*(search.kept for search in reversed(searches)))
    return tuple(document for turn in turns for document in turn if document)[:MAX_CITATIONS]


class _Reader:
    """The model's part in one question, with the count of what it used and where it failed."""

    def __init__(self, llm: Llm, question: str) -> None:
        self._llm = llm
        self._question = as_data(question, QUESTION_WORDS)
        self.usage, self.calls = Usage(), 0
        self.fallbacks: list[str] = []

    def helpful(self, query: str, documents: Sequence[Product]) -> tuple[Product, ...]:
        """A document that could not be judged is kept, last: the search did rank it high."""
        build = partial(prompts.helps, self._question, as_data(query, QUESTION_WORDS))
        chances = self._chances_of_yes([self._fitted(build, [document]) for document in documents])
        ordered = sorted(zip(documents, chances, strict=True), key=lambda pair: -pair[1])
        return tuple(document for document, chance in ordered if chance >= 0.5)

    def has_enough(self, evidence: Sequence[Product]) -> bool:
        """Without a reply it has, so that a failing model is not asked on and on."""
        prompt = self._fitted(partial(prompts.suffices, self._question), evidence)
        return self._chances_of_yes([prompt])[0] >= 0.5

    def next_query(self, queries: Sequence[str], evidence: Sequence[Product]) -> str:
        build = partial(prompts.next_query, self._question, queries[1:])
        offered = self._write(self._fitted(build, evidence), lambda reply: queries_in(reply) or None)
        searched = set(map(words_of, queries))
        return next((query for query in offered or () if words_of(query) not in searched), "")

    def answer(self, evidence: Sequence[Product]) -> str | None:
        prompt = self._fitted(partial(prompts.final_answer, self._question), evidence)
        return self._write(prompt, partial(prose_in, words=prompts.ANSWER_WORDS))

    def _fitted(self, build: Build, documents: Sequence[Product]) -> Prompt | None:
        texts = [self._llm.text_of(document) for document in documents]
        return self._llm.fitted(lambda _, cut: build(cut), "", texts, prompts.SHORTEST_TEXT)

    def _chances_of_yes(self, asked: Sequence[Prompt | None]) -> list[float]:
        chances = map(self._counted, self._llm.choose_all(asked))
        return [chance.get(prompts.YES, 0) if chance else 0.5 for chance in chances]

    def _write(self, prompt: Prompt | None, parse: Callable[[str], T | None]) -> T | None:
        return self._counted(self._llm.ask(prompt, parse))

    def _counted(self, answer: Answer[T]) -> T | None:
        self.usage += answer.usage
        self.calls += answer.failure != TOO_LONG
        if answer.failure:
            self.fallbacks.append(answer.failure)
        return answer.value
