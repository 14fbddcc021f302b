"""The stage `personal`. Only products that have every word of the query move, and only into each other's places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from esstack.core import Product, Ranking, Request, Step
from esstack.core.annotations import ExactMatch, Negation, Subquery
from esstack.core.languages import language_of
from esstack.index.search_index import SearchIndex
from esstack.index.words.analysis import python_analyzer
from esstack.models.info import Floats
from esstack.models.towers import RECENT, TwoTowerModel
from esstack.ranking.contracts import Reranker, Retriever
from esstack.ranking.matching import with_added_matches

PERSONAL = "personal"
REACH = 50
NEAREST, READ, ADDED = 300, 30, 10
CHANCE_LIKENESS = 0.2  # Unrelated vectors come about this close, and must move nothing.
NAMING_FIELDS = ("title", "brand", "color", "category")


@dataclass(frozen=True)
class Candidates:
    """A ranking with what the history retrieved, and the places in it that the history may fill."""

    ids: Sequence[str]
    places: Sequence[int] = ()
    likeness: Sequence[float] = ()

    def step(self, weight: float) -> Step:
        lifts = weight * (np.array(self.likeness) - CHANCE_LIKENESS).clip(0)
        scores = lifts - np.log1p(self.places)
        order = list(self.ids)
        for place, at in zip(self.places, np.argsort(-scores, kind="stable"), strict=True):
            order[place] = self.ids[self.places[at]]
        moved = [self.ids[place] for place in self.places]
        return Step(PERSONAL, tuple(order), dict(zip(moved, scores.tolist(), strict=True)))


@dataclass(frozen=True)
class PersonalReranker(Reranker):
    index: SearchIndex
    lexical: Retriever
    """Returns up to READ products."""
    towers: TwoTowerModel
    model_name: str
    name, depth = PERSONAL, 0

    def depth_for(self, request: Request) -> int:
        return REACH if request.history else 0

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        steps = (self.choice(*pair).step(self.towers.weight) for pair in zip(requests, rankings, strict=True))
        return [
            with_added_matches(self.index, ranking.then(step)).with_matches_first()
            for ranking, step in zip(rankings, steps, strict=True)
        ]

    def choice(self, request: Request, ranking: Ranking) -> Candidates:
        # A product that has the words of "mug without lid" may be just what was ruled out.
        taste = None if request.find(Negation) else self._taste(request)
        if taste is None:
            return Candidates(ranking.ids)
        analyze = python_analyzer(language_of(request.locale or self.index.locales[0]))
        asked = set(analyze(request.text).split())

        def may_move(product: Product) -> bool:
            fixed = product.id in request.find_all(ExactMatch) or not asked
            return not fixed and asked <= set(analyze(product.text(NAMING_FIELDS)).split())

        head = ranking.head(REACH)
        found = self._retrieve(request, taste, ranking.ids[:REACH])
        likeness = {p.id: float(self.towers.of_product(p) @ taste) for p in (*head, *found) if may_move(p)}
        liked = [product for product in found if likeness.get(product.id, 0) > CHANCE_LIKENESS]
        added = sorted(liked, key=lambda product: -likeness[product.id])[:ADDED]
        ids = list(dict.fromkeys([*(product.id for product in (*head, *added)), *ranking.ids]))
        places = [place for place, id in enumerate(ids) if id in likeness and place < len(head) + len(added)]
        return Candidates(ids, places, [likeness[ids[place]] for place in places])

    def _taste(self, request: Request) -> Floats | None:
        """A product newer than the model is known by its text. An id that the index lacks too is ignored."""
        history = request.history[-RECENT:]
        newer = [id for id in history if id not in self.towers.rows]
        found = self.index.fetch([(request, newer)])[0] if newer else {}
        known = [found.get(id) or Product(id) for id in history if id in found or id not in newer]
        taste = self.towers.of_history(known) if known else None
        return taste if taste is not None and taste.any() else None

    def _retrieve(self, request: Request, taste: Floats, present: Sequence[str]) -> list[Product]:
        """Of the products nearest to the history, those that suit the query best. Its filters hold."""
        near = set(self.towers.nearest(taste, NEAREST)).difference(present)
        if request.candidates is not None:
            near &= set(request.candidates)
        if not near:
            return []
        (ranking,) = self.lexical.retrieve(
            [replace(request.without(Subquery), candidates=tuple(sorted(near)))]
        )
        (found,) = self.index.fetch([(request, ranking.ids)])
        return [found[id] for id in ranking.ids if id in found]
