"""The last stage: the shop's own rules. Elasticsearch picks their products, so `where` means what a filter does."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from esstack.core import LIST_FIELDS, Product, Ranking, Request, Step
from esstack.core.settings.rules import Cap, Rule
from esstack.core.settings.sections import MAX_DEPTH
from esstack.index.fields import filter_clauses, find_name
from esstack.index.reading import multi_search_replies
from esstack.index.requests import Json, all_of, none_of
from esstack.index.search_index import SearchIndex
from esstack.ranking.contracts import Reranker


@dataclass
class Rules(Reranker):
    index: SearchIndex
    rules: Sequence[Rule]
    collapse: str | None
    cap: Cap | None
    name: str = "rules"
    depth, required = 0, True

    def __post_init__(self) -> None:
        for rule in self.rules:
            self.picks(rule)
        self.collapse = self.collapse and self._own_name(self.collapse)
        self.cap = self.cap and self.cap.model_copy(update={"field": self._own_name(self.cap.field)})

    def _own_name(self, name: str) -> str:
        """Someone's `manufacturer` field is a product's `brand`."""
        fields = self.index.fields
        found = find_name(name, fields)
        return next((role for role in LIST_FIELDS if fields.get(role) == fields[found]), found)

    def depth_for(self, request: Request) -> int:
        return MAX_DEPTH if self.collapse or self.cap else 0

    def picks(self, rule: Rule) -> Json:
        by_id = [self.index.by_id(rule.ids)] if rule.ids else []
        return {"bool": {"filter": [*by_id, *filter_clauses(rule.where, self.index.fields)]}}

    def warn_of_idle_rules(self) -> None:
        """A mistyped block would otherwise let its products through unnoticed."""
        bodies = [{"query": self.picks(rule), "size": 0, "track_total_hits": 1} for rule in self.rules]
        searches = [("to check the rules", {"index": self.index.target}, body) for body in bodies]
        for number, (rule, reply) in enumerate(
            zip(self.rules, multi_search_replies(self.index.client, searches), strict=True), 1
        ):
            if not reply["hits"]["total"]["value"]:
                picked = ", ".join([*rule.ids[:3], *rule.where])
                self.index.tell(
                    f"Rule {number} ({rule.action} {picked}) matches no product.", logging.WARNING
                )

    def clauses(self, action: str, request: Request) -> list[Json]:
        return [self.picks(rule) for rule in self.rules if rule.action == action and rule.applies_to(request)]

    def exclusions(self, ranking: Ranking) -> list[Json]:
        """Blocked products, and the others of a collapsed group."""
        excluded = self.clauses("block", ranking.request)
        if self.collapse and ranking.step(self.name):
            fetched = filter(None, map(ranking.products.get, filter(ranking.is_match, ranking.ids)))
            groups = [product.value(self.collapse) for product in fetched]
            plain = [group for group in groups if group not in (None, "") and not isinstance(group, list)]
            in_a_group = {"terms": {self.index.fields[self.collapse].path: plain}}
            excluded.append(all_of([in_a_group, none_of([self.index.by_id(ranking.ids)])]))
        return excluded

    def rerank(self, requests: Sequence[Request], rankings: Sequence[Ranking]) -> list[Ranking]:
        return [self._apply(request, ranking) for request, ranking in zip(requests, rankings, strict=True)]

    def _apply(self, request: Request, ranking: Ranking) -> Ranking:
        rules = [rule for rule in self.rules if rule.applies_to(request)]
        pinned = [id for rule in rules if rule.action == "pin" for id in rule.ids]
        picked = self._picked(rules, request, list(dict.fromkeys([*ranking.ids, *pinned])))
        ids, pins = arrange(ranking.ids, picked)
        if pins and ranking.matches:
            ranking = replace(ranking, matches=replace(ranking.matches, ids=ranking.matches.ids | pins))
        if self.collapse or self.cap:
            (fetched,) = self.index.fetch([(request, [id for id in ids if id not in ranking.products])])
            ranking = replace(ranking, products={**ranking.products, **fetched})
            products = [ranking.products.get(id) or Product(id) for id in ids]
            if self.collapse:
                products = collapsed(products, self.collapse, pins)
            ids = [product.id for product in (capped(products, self.cap, pins) if self.cap else products)]
        return ranking.then(Step(self.name, tuple(ids)))

    def _picked(
        self, rules: Sequence[Rule], request: Request, ids: Sequence[str]
    ) -> list[tuple[Rule, Collection[str]]]:
        # With the request's own restrictions, so that a pin cannot get past a filter.
        within = [*self.index.restrictions(request), self.index.by_id(ids)]
        bodies = [
            {"query": all_of([*within, self.picks(rule)])} | self.index.one_of_each(ids) for rule in rules
        ]
        return list(zip(rules, self.index.search([(request, body, 0) for body in bodies]), strict=True))


def arrange(ids: Sequence[str], picked: Sequence[tuple[Rule, Collection[str]]]) -> tuple[list[str], set[str]]:
    """The new order, and the pinned ids. A block beats a pin, a pin beats a burial, and a burial beats a boost."""

    def chosen(action: str) -> set[str]:
        return {id for rule, found in picked if rule.action == action for id in found}

    blocked, buried = chosen("block"), chosen("bury")
    pins = [
        id
        for rule, found in picked
        if rule.action == "pin"
        for id in rule.ids
        if id in found and id not in blocked
    ]
    lifts: Counter[str] = Counter()
    for rule, found in picked:
        lifts.update(dict.fromkeys(found, rule.places) if rule.action == "boost" else {})
    rest = [id for id in ids if id not in blocked and id not in pins]
    places = {id: (id in buried, place - lifts[id], not lifts[id]) for place, id in enumerate(rest)}
    return [*dict.fromkeys(pins), *sorted(rest, key=places.__getitem__)], set(pins)


def collapsed(products: Sequence[Product], field: str, pins: Collection[str]) -> list[Product]:
    """The best of each group. A product without the field is a group of its own."""
    seen: set[str | None] = set()
    kept = []
    for product in products:
        group = group_of(product, field)
        if group is None or group not in seen or product.id in pins:
            seen.add(group)
            kept.append(product)
    return kept


def capped(products: Sequence[Product], cap: Cap, pins: Collection[str]) -> list[Product]:
    """What exceeds its share of the top moves to just below it."""
    counts: Counter[str | None] = Counter()
    top: list[Product] = []
    rest = []
    for product in products:
        group = group_of(product, cap.field)
        if len(top) < cap.top and (group is None or counts[group] < cap.most or product.id in pins):
            counts[group] += 1
            top.append(product)
        else:
            rest.append(product)
    return top + rest


def group_of(product: Product, field: str) -> str | None:
    value = product.value(field)
    return None if value in (None, "") else str(value).casefold()
