"""Random commands from two homes, with faults, against a model: no acknowledged change or label is lost.

A command that is acknowledged must have its whole effect. One that fails may have had it or not: as a whole if it
swaps builds, and product by product if it edits one. The model then follows what the index holds.
"""

import itertools
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from esstack.core import JudgedQuery
from esstack.core.errors import EsstackError
from esstack.index.builds import list_builds
from esstack.index.managed_index import ManagedIndex
from esstack.index.stored_judgments import load_judgments
from tests.support.proxy import DropConnection, Proxy, Response
from tests.support.shops import Interruption, cut_off, outcome_of, renews_a_lease

IDS = "abcdef"
QUERY = JudgedQuery.of_text("mug")
LABELS = {0: "Irrelevant", 2: "Exact"}
FAULTS = ("refused", "reply lost once", "reply never comes", "killed")
USUAL_REQUESTS = {"ingest": 28, "judged ingest": 33, "copy": 32, "rollback": 14, "update": 16, "delete": 14}


@dataclass(frozen=True)
class Content:
    products: dict
    """By id, a title and a count of ratings."""
    judgments: dict
    """The stored grades for `QUERY`."""


@dataclass(frozen=True)
class Command:
    kind: str
    run: Callable
    """Takes a stack."""
    effect: Callable
    """From the content before to the content after, or to None if the command must be refused."""


def nth(number, counts=lambda request: True):
    """Accepts that request of a command, among those that count."""
    counter = itertools.count()
    return lambda request: not renews_a_lease(request) and counts(request) and next(counter) == number


def writes_products(request):
    return request.path.endswith(("_bulk", "_aliases"))


def faulty(fault, when):
    if fault == "killed":
        return cut_off(when)
    struck = []

    def intercept(request, forward):
        key = request.method, request.path, request.body
        if when(request):
            struck.append(key)
        elif key not in struck or fault == "reply lost once":
            return forward(request)
        if fault == "refused":
            return Response.error(503, "exception", "busy")
        forward(request)
        raise DropConnection

    return intercept


class Shop(RuleBasedStateMachine):
    """There is one rule, since Hypothesis leaves rules out of a run at random, and there are only a few runs."""

    def __init__(self, observer, stacks, proxies, folder):
        super().__init__()
        self.observer, self.stacks, self.proxies = observer, stacks, proxies
        self.name = f"t{uuid.uuid4().hex[:10]}"
        self.folder = folder / self.name
        self.folder.mkdir()
        self.serial = itertools.count(1)
        fields = {"title": {"type": "text"}, "rating_count": {"type": "long"}}
        observer.client.indices.create(index=f"{self.name}-live", mappings={"properties": fields})
        self.exported = dict.fromkeys(IDS, ("Mug", 0))
        self.given, self.backup, self.build = {}, None, None
        content = Content(dict(self.exported), {"a": 2})
        stacks[0].ingest(self._judged_folder(content), index=self.name)
        self._follow([content])
        stacks[1].copy(self._live_index(content.products), index=self.name)
        self._follow([content])
        self.pages = [stack.grading(self.name, self.folder / "grades.csv") for stack in stacks]

    @initialize(draws=st.randoms(use_true_random=True))
    def seed(self, draws):
        self.draws = draws

    def teardown(self):
        for index in self.observer.client.indices.get(index=f"*{self.name}*"):
            self.observer.client.indices.delete(index=index)

    @rule()
    def take_a_step(self):
        weights = {
            self.run_a_command: 2,
            self.run_a_command_into_a_fault: 4,
            self.edit_during_a_rebuild: 3,
            self.rebuild_during_an_edit: 3,
            self.grade: 2,
        }
        (step,) = self.draws.choices(list(weights), list(weights.values()))
        step()

    def run_a_command(self):
        command, home = self._command(*USUAL_REQUESTS), self.draws.randrange(2)
        expected = command.effect(self.content)
        outcome = outcome_of(lambda: command.run(self.stacks[home]))
        assert isinstance(outcome, EsstackError) == (expected is None), (command.kind, outcome)
        self._follow([expected or self.content], backup=self.content)

    def run_a_command_into_a_fault(self):
        command, home = self._command(*USUAL_REQUESTS), self.draws.randrange(2)
        fault = faulty(self.draws.choice(FAULTS), nth(self.draws.randrange(USUAL_REQUESTS[command.kind])))
        outcome = self._run(command, home, fault)
        edits = command.kind in ("update", "delete", "copy")
        self._follow(self._after(command, outcome, [self.content]), backup=self.content, mixed=edits)

    def edit_during_a_rebuild(self):
        self._interleave(edit_is_inside=True)

    def rebuild_during_an_edit(self):
        self._interleave(edit_is_inside=False)

    def grade(self):
        home, product, grade = (self.draws.choice(options) for options in (range(2), IDS, list(LABELS)))
        self.pages[home].give(QUERY, product, grade)
        self.given[product] = grade

    @invariant()
    def every_label_is_shown(self):
        shown = self.observer.grading(self.name, self.folder / "grades.csv").grades(QUERY)
        assert shown == self.content.judgments | self.given

    def _interleave(self, edit_is_inside):
        """Whichever began first, the edit is written after the rebuild has read its source, or is overtaken."""
        rebuild = self._command("ingest", "judged ingest", "copy", "copy", "rollback")
        edit, home = self._command("update", "delete"), self.draws.randrange(2)
        outer, inner = (rebuild, edit) if edit_is_inside else (edit, rebuild)
        meanwhile = Interruption(
            nth(self.draws.randrange(2) if outer.kind.endswith("ingest") else 0, writes_products),
            lambda: inner.run(self.stacks[1 - home]),
            paused=self.draws.random() < 0.6,
            after=self.draws.random() < (0.2 if edit_is_inside else 0.7),
        )
        outcome = self._run(outer, home, meanwhile)
        if not meanwhile.began:
            self._follow(self._after(outer, outcome, [self.content]), backup=self.content)
            return
        rebuilt, edited = (outcome, meanwhile.outcome) if edit_is_inside else (meanwhile.outcome, outcome)
        starts = [self.content, edit.effect(self.content)]  # The shrink guard may have seen the edit.
        self._follow(self._after(edit, edited, self._after(rebuild, rebuilt, starts)), mixed=True)

    def _run(self, command, home, intercept):
        self.proxies[home].intercept = intercept
        try:
            return outcome_of(lambda: command.run(self.stacks[home]))
        finally:
            self.proxies[home].intercept = None

    def _after(self, command, outcome, befores):
        """The contents that may follow."""
        afters = [after for before in befores if (after := command.effect(before))]
        return befores + afters if isinstance(outcome, EsstackError) else afters

    def _follow(self, possible, *, backup=None, mixed=False):
        builds = {build.index: build for build in list_builds(self.observer.client, self.name)}
        (serving,) = (build for build in builds.values() if build.serving)
        content = self._read(serving)
        if mixed:
            assert content.judgments in [each.judgments for each in possible]
            for id in IDS:
                assert content.products.get(id) in [each.products.get(id) for each in possible], id
        else:
            assert content in possible
        if self.build not in (None, serving.index):
            self.backup = self._read(builds[self.build])
            assert backup in (None, self.backup)
        self.build, self.content = serving.index, content

    def _read(self, build):
        client = self.observer.client
        client.indices.refresh(index=build.index)
        products = ManagedIndex.of(client, build).products()
        (query,) = load_judgments(client, build).queries
        return Content(
            {p.id: (p.title, p.attributes.get("rating_count")) for p in products}, dict(query.grades)
        )

    def _command(self, *kinds):
        kind, name, number = self.draws.choice(kinds), self.name, next(self.serial)
        chosen = self.draws.sample(IDS, self.draws.randint(1, 2))
        if kind == "rollback":
            backup = self.backup
            return Command(kind, lambda stack: stack.rollback(name), lambda _: backup)
        if kind == "delete":
            # Deleting what is absent acknowledges no change, and a paused copy may yet add it.
            chosen = [id for id in chosen if id in self.content.products]
            return Command(
                kind, lambda stack: stack.delete(chosen, index=name), lambda old: without(old, chosen)
            )
        if kind == "update":
            file, title = self.folder / f"{number}.csv", f"Jug {number}"
            file.write_text("id,title\n" + "".join(f"{id},{title}\n" for id in chosen))
            return Command(
                kind, lambda stack: stack.update(file, index=name), lambda old: retitled(old, chosen, title)
            )
        self.exported[chosen[0]] = (f"Mug {number}", number)
        products = {
            id: self.exported[id] for id in self.draws.sample(IDS, self.draws.choice([6, 6, 6, 5, 4, 2]))
        }
        judgments = (
            {id: self.draws.choice(list(LABELS)) for id in chosen} if kind == "judged ingest" else None
        )
        allowed = self.draws.random() < 0.2

        def effect(old):
            shrinks = 3 * len(old.products.keys() - products) > len(old.products)
            return None if shrinks and not allowed else Content(products, judgments or old.judgments)

        if kind == "copy":
            load, source = "copy", self._live_index(products)
        elif judgments:
            load, source = "ingest", self._judged_folder(Content(products, judgments))
        else:
            load, source = "ingest", self.folder / f"{number}.csv"
            source.write_text("id,title,rating_count\n" + rows(products, ","))
        return Command(
            kind, lambda stack: getattr(stack, load)(source, index=name, allow_shrink=allowed), effect
        )

    def _live_index(self, products):
        index = f"{self.name}-live"
        lines = [{"delete": {"_id": id}} for id in IDS]
        for id, (title, count) in products.items():
            lines += [{"index": {"_id": id}}, {"title": title, "rating_count": count}]
        self.observer.client.bulk(index=index, operations=lines, refresh=True)
        return index

    def _judged_folder(self, content):
        folder = self.folder / f"wands-{next(self.serial)}"
        folder.mkdir()
        labels = "".join(f"1\t{id}\t{LABELS[grade]}\n" for id, grade in content.judgments.items())
        (folder / "product.csv").write_text(
            "product_id\tproduct_name\trating_count\n" + rows(content.products, "\t")
        )
        (folder / "query.csv").write_text(f"query_id\tquery\n1\t{QUERY.text}\n")
        (folder / "label.csv").write_text(f"query_id\tproduct_id\tlabel\n{labels}")
        return folder


def rows(products, separator):
    return "".join(f"{id}{separator}{title}{separator}{count}\n" for id, (title, count) in products.items())


def without(content, ids):
    return replace(content, products={id: value for id, value in content.products.items() if id not in ids})


def retitled(content, ids, title):
    changed = {id: (title, content.products.get(id, ("", None))[1]) for id in ids}
    return replace(content, products=content.products | changed)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    """A live holder that looks dead on a busy machine only fails, which the model allows."""
    monkeypatch.setattr("esstack.index.connection.FIRST_PAUSE_SECONDS", 0.001)
    for setting, seconds in {"RENEWAL": 0.25, "EXPIRY": 0.5, "POLL": 0.05}.items():
        monkeypatch.setattr(f"esstack.index.building.lease.{setting}_SECONDS", seconds)


def test_no_acknowledged_change_or_label_is_lost(stack, stack_with, cluster, tmp_path):
    with Proxy(cluster["url"]) as one, Proxy(cluster["url"]) as other:
        proxies = [one, other]
        stacks = [
            stack_with(url=proxy.url, home=tmp_path / f"home-{number}", retries=1)
            for number, proxy in enumerate(proxies)
        ]
        run_state_machine_as_test(
            lambda: Shop(stack, stacks, proxies, tmp_path),
            settings=settings(
                max_examples=4,
                stateful_step_count=25,
                phases=[Phase.generate],  # Shrinking would take an hour on a real server.
                suppress_health_check=list(HealthCheck),
            ),
        )
