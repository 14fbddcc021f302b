"""The stage `match`: which products answer the query. Totals, facets and sorting count only these.

They are the products with all of its words, and those that retrieval is confident in. That is decided without the
request's filters, so a filter only ever narrows the set, and a facet leads to as many products as it counted.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import and_

import numpy as np

from esstack.core import Ranking, Request, Step
from esstack.core.annotations import ExactMatch, OnlyFilters, Subquery
from esstack.core.rankings import MatchSet
from esstack.core.settings.defaults import Floor
from esstack.index.conditions import conditions
from esstack.index.requests import EVERYTHING, NOTHING, Json
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import Reranker, Retriever
from esstack.ranking.match_evidence import MatchEvidence, Topic, evidence_clauses
from esstack.ranking.rescoring import ScoreInterpolation, standardised
from esstack.ranking.retrievers import DenseRetriever

# Each pair is for a product that is named as the query's subject, and for one that is not.
LEAST_SCORES = -0.15, 0.4
"""Standard deviations above the mean score of the retrieved products."""
QUANTILES, MARGINS = (0.1, 0.5), np.array([2.0, 0.5])
"""Of the scores of the products with all the words. The fewer they are, the more of the margin comes off."""
SHARE_OF_THE_BEST, SHARE_IF_OTHERS_ARE_NAMED = 0.5, 0.72
"""Of the best cosine, which a product needs unless it is named as the query's subject."""
FEW_MATCHES, MOST_DROPPED_WORDS = 3, 2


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
        parameters = self.interpolation.retrieval_weights, self.floor, self.fields
        return self.name, self.retriever.key, repr(parameters)

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        searches = {
            r: ranking for r, ranking in zip(requests, rankings, strict=True) if self._applies(r, ranking)
        }
        filtered = [request for request in searches if request != request.unfiltered]
        again = self.retriever.retrieve([request.unfiltered for request in filtered]) if filtered else []
        unfiltered = searches | dict(zip(filtered, again, strict=True))
        questions = [(r, sorted({*searches[r].ids, *unfiltered[r].ids}), self._clauses(r)) for r in searches]
        matches = {
            request: self._matches(request, searches[request], unfiltered[request], MatchEvidence.of(found))
            for request, found in zip(searches, conditions(self.index, questions), strict=True)
        }
        return [
            replace(ranking, matches=matches.get(request) or _all_of_them(request, ranking))
            .then(Step(self.name, ranking.ids))
            .with_matches_first()
            for request, ranking in zip(requests, rankings, strict=True)
        ]

    def _applies(self, request: Request, ranking: Ranking) -> bool:
        """What a user's own retriever finds is taken as it is."""
        is_built_in = ranking.steps[-1].name == self.retriever.name
        return is_built_in and request.candidates is None and not request.find(OnlyFilters)

    def _clauses(self, request: Request) -> Mapping[Topic, Json]:
        if self.fields is None:
            return {("other_wording", ""): self.retriever.scoring_query(request)}
        return evidence_clauses(self.index, request, self.fields)

    def _matches(
        self, request: Request, ranking: Ranking, unfiltered: Ranking, evidence: MatchEvidence
    ) -> MatchSet:
        exact, retrieved = request.find_all(ExactMatch), unfiltered.ids
        found = evidence.all_words.ids.intersection(retrieved)
        specifics = evidence.specifics(found, retrieved) if found else []
        by_words = evidence.with_all_words(specifics)
        confident, is_in_catalogue = self._confident(request, unfiltered, evidence)
        confident = [id for id in confident if all(id in specific.ids for specific in specifics)]

        dropped = _words_to_drop(confident, evidence, len(found)) if is_in_catalogue and not exact else []
        if dropped:
            rest = (word for text, word in evidence.words.items() if text not in dropped)
            by_words |= reduce(and_, rest, evidence.named)

        # Failing a product of the kind with all the words, the best one tells whether such things are meant.
        is_about_accessories = not evidence.made_for.ids.isdisjoint(confident[:1])
        meant = found if is_about_accessories else by_words.ids.union(confident).intersection(retrieved)
        is_a_category = bool(evidence.of_the_kind.ids & meant)
        unwanted = evidence.ruled_out
        if is_a_category or evidence.names_more_than_accessories(found, retrieved):
            unwanted |= evidence.made_for
        by_words = (by_words & evidence.named if is_a_category else by_words) - unwanted

        ids = by_words.ids.union(set(confident) - unwanted.ids, map(str, exact))
        related = ids.union(retrieved, *(word.ids for word in evidence.words.values()))
        relaxed = _relaxation_note(len(found), dropped) if ids and not exact else ""
        return MatchSet(ids, by_words.clause, frozenset(ranking.ids) - related, relaxed)

    def _confident(
        self, request: Request, retrieved: Ranking, evidence: MatchEvidence
    ) -> tuple[list[str], bool]:
        """Best first; and whether the catalogue surely has such things. Retrieval has a top for any query."""
        top, named = self._well_scored(retrieved, evidence), evidence.named.ids
        vectors, dense = self.index.vectors, retrieved.step(DenseRetriever.name)
        if not vectors:
            words = [word.ids for word in evidence.words.values()]
            return [
                id for id in top if id in named and 2 * sum(id in own for own in words) > len(words)
            ], True
        if not (self.floor and dense) or request.find_all(Subquery):  # There are no cosines to go by.
            return top, True
        cosines = {id: vectors.cosine(score) for id, score in dense.scores.items()}
        best, at_most = max(cosines.values(), default=0), min(cosines.values(), default=0)
        is_in_catalogue = best >= (self.floor.sold if self.index.kind == "products" else self.floor.covered)
        share = SHARE_IF_OTHERS_ARE_NAMED if evidence.all_words.ids & named else SHARE_OF_THE_BEST
        close = {id for id in top if is_in_catalogue and cosines.get(id, at_most) >= share * best}
        return [
            id for id in top if id in close or (id in named and best >= self.floor.sold_if_named)
        ], is_in_catalogue

    def _well_scored(self, retrieved: Ranking, evidence: MatchEvidence) -> list[str]:
        """Best first."""
        if not retrieved.ids:
            return []
        values = standardised(self.interpolation.retrieval_scores(retrieved, retrieved.ids))
        scores = Step.by_score("", dict(zip(retrieved.ids, values.tolist(), strict=True))).scores
        named, least = evidence.named.ids, np.array(LEAST_SCORES)
        sure = [scores[id] for id in evidence.all_words.ids & named if id in scores]
        # A shop that sorts its products into categories describes them well, so those with all the words set the bar.
        if sure and evidence.is_categorised(retrieved.ids):
            least = np.maximum(least, np.quantile(sure, QUANTILES) - MARGINS / len(sure))
        least = np.minimum(least, values.max())
        return [id for id, score in scores.items() if score >= least[0 if id in named else 1]]


def with_added_matches(index: SearchIndex, ranking: Ranking) -> Ranking:
    """For a stage that has added products: those with the query's words match too."""
    added = sorted(set(ranking.ids).difference(ranking.steps[-2].ids))
    if not (added and ranking.matches):
        return ranking
    (found,) = conditions(index, [(ranking.request, added, {"match": ranking.matches.clause})])
    return replace(ranking, matches=replace(ranking.matches, ids=ranking.matches.ids | found["match"].ids))


def _all_of_them(request: Request, ranking: Ranking) -> MatchSet:
    return MatchSet(frozenset(ranking.ids), EVERYTHING if request.find(OnlyFilters) else NOTHING)


def _words_to_drop(confident: Sequence[str], evidence: MatchEvidence, found: int) -> list[str]:
    """Where little has all the words: those that the best product lacks which is named as the subject."""
    best = next((id for id in confident if id in evidence.named.ids), None)
    if found >= FEW_MATCHES or best is None or best in evidence.other_wording.ids:
        return []
    lacking = [text for text, word in evidence.words.items() if best not in word.ids]
    most = min(MOST_DROPPED_WORDS - bool(found), len(evidence.words) // 2)
    return lacking if len(lacking) <= most else []


def _relaxation_note(found: int, dropped: Sequence[str]) -> str:
    if not dropped:
        return "" if found else "No product has all of these words; these are the closest."
    how_many = "Few products have" if found else "No product has"
    return f"{how_many} all of these words; left out {' and '.join(map(repr, dropped))}."
