"""A shop's exports and live index, and ways to step into a command that changes an index."""

import threading

from esstack.core.errors import EsstackError
from tests.support.proxy import DropConnection

FIELDS_OF_0_2 = (
    "format", "name", "source", "builder", "recipe", "complete", "products", "queries", "data_hash",
    "judgments_hash", "roles",
)  # fmt: skip


def mugs(count, prefix="p"):
    return {f"{prefix}{number}": f"Mug {number}" for number in range(count)}


def export(folder, titles, name="export.csv"):
    path = folder / name
    path.write_text("id,title\n" + "".join(f"{id},{title}\n" for id, title in titles.items()))
    return path


def live_index(stack, index, titles):
    """Makes or refills an index that is not esstack's. Its `_id`s are not its products' ids."""
    if not stack.client.indices.exists(index=index):
        fields = {"sku": {"type": "keyword"}, "name": {"type": "text"}, "label": {"type": "text"}}
        stack.client.indices.create(index=index, mappings={"properties": fields})
    old = stack.client.search(index=index, size=1000, source=False)["hits"]["hits"]
    lines = [{"delete": {"_id": hit["_id"]}} for hit in old]
    for id, title in titles.items():
        lines += [{"index": {"_id": f"doc-{id}"}}, {"sku": id, "name": "Unnamed", "label": title}]
    stack.client.bulk(index=index, operations=lines, refresh=True)
    return index


def record(stack, name):
    return stack.pipeline(name).index.build.record


def as_stored_by_0_2(stack, name):
    """Leaves the record only the fields that version wrote, as after an upgrade."""
    stored = record(stack, name).meta()["esstack"]
    stack.client.indices.put_mapping(
        index=name, meta={"esstack": {key: stored[key] for key in FIELDS_OF_0_2}}
    )


def renews_a_lease(request):
    return "-lock-" in request.path and request.path.endswith("/_mapping")


class Interruption:
    """An intercept that runs `action` in the middle of a command, at the first request that `when` accepts.

    A `paused` command renews no lease meanwhile. `outcome` is what the action returned or raised.
    """

    def __init__(self, when, action, *, paused=False, after=False):
        self.when, self.action, self.paused, self.after = when, action, paused, after
        self.began = self.ended = False
        self.outcome, self._renewing = None, threading.Lock()

    def __call__(self, request, forward):
        if renews_a_lease(request):
            with self._renewing:
                if self.paused and self.began and not self.ended:
                    raise DropConnection
                return forward(request)
        if self.began or not self.when(request):
            return forward(request)
        with self._renewing:
            self.began = True
        reply = forward(request) if self.after else None
        self.outcome = outcome_of(self.action)
        self.ended = True
        return reply or forward(request)


def outcome_of(action):
    try:
        return action()
    except EsstackError as error:
        return error


def ending(path):
    return lambda request: request.path.endswith(path)


def cut_off(when):
    """An intercept under which nothing gets through from that request on, as if the command was killed."""
    dead = False

    def intercept(request, forward):
        nonlocal dead
        if dead := dead or when(request):
            raise DropConnection
        return forward(request)

    return intercept
