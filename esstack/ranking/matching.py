"""The stage `match`: which products answer the query. Totals, facets and sorting count only these.

They are the products with all of its words, and those that retrieval is confident in. That is decided without the
request's filters, so a filter only ever narrows the set, and a facet leads to as many products as it counted.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import ExactMatch, OnlyFilters, Subquery, Synonym
from esstack.core.rankings import MatchSet
from esstack.core.settings.defaults import Floor
from esstack.index.conditions import Condition, conditions
from esstack.index.requests import EVERYTHING, NOTHING, Json, any_of
from esstack.index.search_index import SearchIndex
from esstack.index.subjects import subject_of
from esstack.index.word_forms import QueryWord
from esstack.ranking.contracts import Reranker, Retriever
from esstack.ranking.rescoring import ScoreInterpolation, standardised
from esstack.ranking.retrievers import DenseRetriever
from esstack.ranking.understanding.negated_words import wanted_words

CONFIDENT_FROM = 0.4
"""Standard deviations above the mean score of the retrieved products."""
SHARE_OF_THE_BEST, SHARE_IF_OTHERS_ARE_NAMED = 0.5, 0.75
"""Of the best cosine, which a product needs unless it is named as the query's subject."""
FEW_MATCHES, MOST_DROPPED_WORDS, MOST_WORDS_TO_RELAX = 3, 2, 12


@dataclass(frozen=True)
class MatchEvidence:
    """What speaks for and against a product."""

    named: Condition
    """Its title, brand, category or tags have the query's subject."""
    of_the_kind: Condition
    made_for: Condition
    other_wording: Condition
    """It has all the words of a synonym, or of a query that is too long to relax."""
    words: Mapping[str, Condition]

    @property
    def all_words(self) -> Condition:
        return self.other_wording | reduce(and_, self.words.values()) if self.words else self.other_wording


@dataclass(frozen=True)
class Matcher(Reranker):
    index: SearchIndex
    retriever: Retriever
    interpolation: ScoreInterpolation
    floor: Floor | None
    fields: Collection[str] | None
    """Where the words may be. With None the retriever's own query says what has them."""
    name = "match"
    depth = 0

    @cached_property
    def key(self) -> Hashable:
        return (
            self.name,
            self.retriever.key,
            repr((self.interpolation.retrieval_weights, self.floor, self.fields)),
        )

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        searches = {
            request: ranking
            for request, ranking in zip(requests, rankings, strict=True)
            if _is_search(request)
        }
        filtered = [request for request in searches if request != request.unfiltered]
        again = self.retriever.retrieve([request.unfiltered for request in filtered]) if filtered else []
        unfiltered = searches | dict(zip(filtered, again, strict=True))
        evidence = self._evidence({r: sorted({*searches[r].ids, *unfiltered[r].ids}) for r in searches})
        return [
            replace(
                ranking.then(Step(self.name, ranking.ids)),
                matches=self._matches(request, ranking, unfiltered[request], evidence[request])
                if request in searches
                else MatchSet(frozenset(ranking.ids), EVERYTHING),
            ).with_matches_first()
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def _matches(
        self, request: Request, ranking: Ranking, unfiltered: Ranking, evidence: MatchEvidence
    ) -> MatchSet:
        by_words, relaxed = evidence.all_words, ""
        found = len(by_words.ids.intersection(unfiltered.ids))
        confident, sure = self._confident(request, unfiltered, evidence)
        if found < FEW_MATCHES and sure and (relaxation := _relaxation(confident, evidence)):
            by_words, dropped = by_words | relaxation[0], " and ".join(map(repr, relaxation[1]))
            relaxed = f"{'Few products have' if found else 'No product has'} all of these words; left out {dropped}."
        elif not found and confident and not request.find(ExactMatch):
            relaxed = "No product has all of these words; these are the closest."
        accessories = evidence.made_for.ids
        if evidence.of_the_kind.ids.intersection(unfiltered.ids).intersection([*by_words.ids, *confident]):
            by_words = (by_words & evidence.named) - evidence.made_for
            confident = [id for id in confident if id not in accessories]
        ids = by_words.ids.union(confident, map(str, request.find_all(ExactMatch)))
        related = ids.union(unfiltered.ids, *(word.ids for word in evidence.words.values()))
        return MatchSet(ids, by_words.clause, far=frozenset(ranking.ids) - related, relaxed=relaxed)

    def _confident(
        self, request: Request, retrieved: Ranking, evidence: MatchEvidence
    ) -> tuple[list[str], bool]:
        """Best first; and whether the catalogue surely has such things. Retrieval has a top for any query."""
        if not retrieved.ids:
            return [], False
        scores = standardised(self.interpolation.retrieval_scores(retrieved, retrieved.ids))
        best_first = sorted(zip(-scores, retrieved.ids, strict=True))
        top = [id for score, id in best_first if -score >= CONFIDENT_FROM or id == best_first[0][1]]
        named, vectors, dense = evidence.named.ids, self.index.vectors, retrieved.step(DenseRetriever.name)
        if not vectors:
            words = [word.ids for word in evidence.words.values()]
            return [
                id for id in top if id in named and 2 * sum(id in own for own in words) > len(words)
            ], True
        if not (self.floor and dense) or request.find_all(Subquery):  # There are no cosines to go by.
            return top, True
        cosines = {id: vectors.cosine(score) for id, score in dense.scores.items()}
        best, at_most = max(cosines.values(), default=0), min(cosines.values(), default=0)
        sure = best >= (self.floor.sold if self.index.kind == "products" else self.floor.covered)
        share = SHARE_IF_OTHERS_ARE_NAMED if evidence.all_words.ids & named else SHARE_OF_THE_BEST
        like = {id for id in top if sure and cosines.get(id, at_most) >= share * best}
        return [id for id in top if id in like or (id in named and best >= self.floor.sold_if_named)], sure

    def _evidence(self, candidates: Mapping[Request, Sequence[str]]) -> dict[Request, MatchEvidence]:
        clauses = {request: self._clauses(request) for request in candidates}
        questions = [
            (r, candidates[r], [*general, *words.values()]) for r, (general, words) in clauses.items()
        ]
        return {
            request: MatchEvidence(
                named, kind, made_for, other, dict(zip(clauses[request][1], words, strict=True))
            )
            for request, (named, kind, made_for, other, *words) in zip(
                candidates, conditions(self.index, questions), strict=True
            )
        }

    def _clauses(self, request: Request) -> tuple[list[Json], dict[str, Json]]:
        """In the order of `MatchEvidence`."""
        if self.fields is None:
            return [NOTHING, NOTHING, NOTHING, self.retriever.scoring_query(request)], {}
        index, locale = self.index, request.locale
        text, *others = (
            wanted_words(wording, request) for wording in (request.text, *request.find_all(Synonym))
        )
        words = index.words_of(text, locale) or [QueryWord(text, ())]
        subject = subject_of(text, index.language(locale)) if index.kind == "products" else None
        named = index.with_word(subject, locale, ["names"]) if subject else NOTHING
        # Alone, a word such as "iphone" asks for the thing and all that goes with it.
        kind = (
            [index.of_kind(subject, locale), index.made_for(subject, locale)] if subject and words[1:] else []
        )
        if len(words) > MOST_WORDS_TO_RELAX:
            words, others = [], [text, *others]
        other_wording = any_of([index.having(other, locale, self.fields) for other in others])
        each_word = {word.text: index.with_word(word, locale, self.fields) for word in words}
        return [named, *(kind or [NOTHING, NOTHING]), other_wording], each_word


def _is_search(request: Request) -> bool:
    return request.candidates is None and not request.find(OnlyFilters)


def _relaxation(confident: Sequence[str], evidence: MatchEvidence) -> tuple[Condition, list[str]] | None:
    """To the words of the best product that is named as the subject; and the words that this drops."""
    best = next((id for id in confident if id in evidence.named.ids), None)
    dropped = [text for text, word in evidence.words.items() if best not in word.ids]
    if best is None or best in evidence.other_wording.ids or not 0 < len(dropped) <= MOST_DROPPED_WORDS:
        return None
    kept = (word for text, word in evidence.words.items() if text not in dropped)
    return reduce(and_, kept, evidence.named), dropped
