"""Commands from two machines on one index: what is acknowledged lasts, and the rest is refused."""

import os
import re
import socket
from contextlib import suppress
from functools import partial

import pytest

from esstack.core.errors import ServerError
from esstack.index.building.lease import leased
from tests.support.catalogues import build_names, held, ids
from tests.support.proxy import Response
from tests.support.shops import Interruption, cut_off, ending, export, live_index, mugs, outcome_of, record

BEFORE = mugs(6)
REBUILT = BEFORE | {"p0": "Rebuilt jug"}


@pytest.fixture
def short_expiry(monkeypatch):
    monkeypatch.setattr("esstack.index.building.lease.EXPIRY_SECONDS", 0.3)


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("esstack.index.connection.FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr("esstack.index.building.lease.RENEWAL_SECONDS", 0.2)
    monkeypatch.setattr("esstack.index.building.lease.POLL_SECONDS", 0.05)


@pytest.fixture
def elsewhere(stack_with, tmp_path):
    return stack_with(home=tmp_path / "elsewhere")


@pytest.fixture
def shop(stack, name, tmp_path):
    stack.ingest(export(tmp_path, BEFORE), index=name)
    return name


@pytest.fixture
def copied(stack, stack_with, name):
    """A copy whose source has changed a little since."""
    stack_with(id_field="sku", text_fields="label").copy(
        live_index(stack, f"{name}-live", BEFORE), index=name
    )
    live_index(stack, f"{name}-live", REBUILT)
    return name


def leases(stack, name):
    return list(stack.client.indices.get(index=f"esstack-{name}-lock*"))


def test_another_machine_is_refused_during_a_rebuild(stack, proxied, proxy, elsewhere, shop, tmp_path):
    change = export(tmp_path, BEFORE | {"p1": "Updated"}, "change.csv")
    holder = re.escape(f"`esstack ingest` on {socket.gethostname()} (process {os.getpid()}), since 20")
    commands = [
        partial(elsewhere.update, change),
        partial(elsewhere.delete, "p1"),
        partial(elsewhere.ingest, change),
        partial(elsewhere.copy, live_index(stack, f"{shop}-live", BEFORE)),
        elsewhere.rollback,
        elsewhere.drop,
    ]
    proxy.intercept = meanwhile = Interruption(
        ending("_bulk"), lambda: [outcome_of(partial(command, index=shop)) for command in commands]
    )
    proxied.ingest(export(tmp_path, REBUILT), index=shop)
    assert [bool(re.search(holder, str(outcome))) for outcome in meanwhile.outcome] == [True] * len(commands)
    assert (held(stack, shop), leases(stack, shop)) == (REBUILT, [])


def test_of_two_ingests_that_start_together_one_is_refused(stack, proxied, proxy, elsewhere, shop, tmp_path):
    rival = leased(elsewhere.client, shop, elsewhere.settings.home, "ingest")
    proxy.intercept = Interruption(lambda request: request.method == "PUT", rival.__enter__)
    with pytest.raises(ServerError, match="is being changed by `esstack ingest`"):
        proxied.ingest(export(tmp_path, REBUILT), index=shop)
    assert len(leases(stack, shop)) == 1
    rival.__exit__(None, None, None)


@pytest.mark.parametrize("rebuild", ["ingest", "copy"])
@pytest.mark.parametrize("edit", ["update", "delete"])
def test_an_edit_that_a_whole_rebuild_overtakes_is_refused(
    stack, stack_with, proxied, proxy, copied, tmp_path, edit, rebuild
):
    elsewhere = stack_with(home=tmp_path, id_field="sku", text_fields="label")
    source = export(tmp_path, REBUILT) if rebuild == "ingest" else f"{copied}-live"
    proxy.intercept = Interruption(
        ending("_bulk"), lambda: getattr(elsewhere, rebuild)(source, index=copied), after=True
    )
    change = export(tmp_path, {"p1": "Updated"}, "change.csv") if edit == "update" else ["p1"]
    with pytest.raises(ServerError, match=r"replaced by another command.*may not last"):
        getattr(proxied, edit)(change, index=copied)
    assert held(stack, copied) == REBUILT


@pytest.mark.parametrize("moment", ["_bulk", "_aliases"])
@pytest.mark.parametrize("successor", ["update", "ingest"])
def test_a_paused_ingest_cannot_publish_over_later_changes(
    stack, proxied, proxy, elsewhere, shop, tmp_path, short_expiry, moment, successor
):
    change = export(tmp_path, BEFORE | {"p1": "Updated"}, "change.csv")
    proxy.intercept = Interruption(
        ending(moment), lambda: getattr(elsewhere, successor)(change, index=shop), paused=True
    )
    with pytest.raises(ServerError, match=f"Another command took '{shop}' over"):
        proxied.ingest(export(tmp_path, REBUILT), index=shop)
    assert (held(stack, shop), leases(stack, shop)) == (BEFORE | {"p1": "Updated"}, [])


@pytest.mark.parametrize("source", [REBUILT, {id: title for id, title in BEFORE.items() if id != "p0"}])
def test_a_paused_copy_cannot_write_over_later_changes(
    stack, proxied, proxy, elsewhere, copied, tmp_path, short_expiry, source
):
    change = export(tmp_path, {"p0": "Updated"})
    proxy.intercept = Interruption(
        ending("_bulk"), lambda: elsewhere.update(change, index=copied), paused=True
    )
    with pytest.raises(ServerError, match="Another command took"):
        proxied.copy(live_index(stack, f"{copied}-live", source), index=copied)
    assert held(stack, copied) == BEFORE | {"p0": "Updated"}


def test_a_paused_rollback_cannot_undo_later_changes(
    stack, proxied, proxy, elsewhere, shop, tmp_path, short_expiry
):
    stack.ingest(export(tmp_path, REBUILT), index=shop)
    proxy.intercept = Interruption(
        ending("_aliases"), lambda: elsewhere.delete("p0", index=shop), paused=True
    )
    with pytest.raises(ServerError, match="Another command took"):
        proxied.rollback(shop)
    assert "p0" not in held(stack, shop)


def test_the_lease_of_a_killed_ingest_expires(stack, proxied, proxy, elsewhere, shop, tmp_path, short_expiry):
    proxy.intercept = cut_off(ending("_bulk"))
    with pytest.raises(ServerError):
        proxied.ingest(export(tmp_path, REBUILT), index=shop)
    assert (len(leases(stack, shop)), len(build_names(stack, shop))) == (1, 2)
    assert elsewhere.ingest(export(tmp_path, BEFORE), index=shop).unchanged
    assert (len(leases(stack, shop)), len(build_names(stack, shop))) == (0, 1)


def test_a_home_does_not_watch_its_own_dead_lease(proxied, proxy, shop, tmp_path, monkeypatch):
    proxy.intercept = cut_off(ending("_bulk"))
    with pytest.raises(ServerError):
        proxied.ingest(export(tmp_path, REBUILT), index=shop)
    proxy.intercept = None
    monkeypatch.setattr("esstack.index.building.lease.time.sleep", pytest.fail)
    assert proxied.delete("p0", index=shop).deleted == 1


def test_a_lease_is_renewed_and_released_on_a_full_disk(stack, elsewhere, shop):
    with leased(stack.client, shop, stack.settings.home, "ingest") as lease:
        block = {"blocks.read_only_allow_delete": True}
        stack.client.indices.put_settings(index=lease.holder.index, settings=block)
        with pytest.raises(ServerError, match="is being changed by"):
            elsewhere.drop(shop)
    assert leases(stack, shop) == []


def test_a_rollback_after_an_ingest_that_died_at_the_swap_serves_what_that_replaced(
    stack, proxied, proxy, shop, tmp_path
):
    stack.ingest(export(tmp_path, BEFORE | {"p0": "Mistake"}), index=shop)
    stack.rollback(shop)
    proxy.intercept = cut_off(lambda _: any(request.path == "/_aliases" for request in proxy.requests[:-1]))
    with suppress(ServerError):
        proxied.ingest(export(tmp_path, REBUILT), index=shop)
    assert held(stack, shop) == REBUILT
    stack.rollback(shop)
    assert held(stack, shop) == BEFORE
    stack.rollback(shop)
    assert held(stack, shop) == REBUILT


def test_a_rollback_tells_of_the_updates_that_it_leaves_behind(cli, stack, shop, tmp_path):
    stack.ingest(export(tmp_path, REBUILT), index=shop)
    stack.delete("p1", index=shop)
    assert "lacks those changes" in cli("rollback", "--index", shop).stderr
    assert "lacks those changes" not in cli("rollback", "--index", shop).stderr
    assert "p1" not in held(stack, shop)


@pytest.mark.parametrize("moment", ["_mget", "_mapping"])
def test_a_column_that_one_machine_adds_survives_anothers_update(
    stack, proxied, proxy, elsewhere, shop, tmp_path, moment
):
    (tmp_path / "stock.csv").write_text("id,stock\np1,7\n")
    proxy.intercept = Interruption(
        ending(moment), lambda: elsewhere.update(tmp_path / "stock.csv", index=shop)
    )
    proxied.update(export(tmp_path, {"p0": "Jug"}), index=shop)
    assert ids(stack.search("mug", index=shop, filters=["stock=7"])) == ["p1"]


def test_an_update_does_not_bring_back_a_product_that_was_just_deleted(
    stack, proxied, proxy, elsewhere, shop, tmp_path
):
    (tmp_path / "stock.csv").write_text("id,stock\np1,7\n")
    proxy.intercept = Interruption(ending("_bulk"), lambda: elsewhere.delete("p1", index=shop))
    assert proxied.update(tmp_path / "stock.csv", index=shop).not_found == 1
    assert "p1" not in held(stack, shop)


def test_an_ingest_is_not_skipped_on_the_word_of_a_record_that_a_killed_update_left(
    stack, proxied, proxy, elsewhere, shop, tmp_path
):
    other = Interruption(ending("_bulk"), lambda: elsewhere.delete("absent", index=shop))
    proxy.intercept = lambda request, forward: (
        Response(400, {}) if request.path.endswith("_refresh") else other(request, forward)
    )
    with pytest.raises(ServerError):
        proxied.update(export(tmp_path, {"p0": "Half done"}), index=shop)
    stack.ingest(export(tmp_path, BEFORE), index=shop)
    assert held(stack, shop) == BEFORE


def test_each_update_that_is_cut_short_gives_the_data_another_hash(stack, proxied, proxy, shop, tmp_path):
    hashes = {record(stack, shop).data_hash}
    for title in ("Jug", "Pot"):
        proxy.intercept = cut_off(ending("_refresh"))
        with pytest.raises(ServerError):
            proxied.update(export(tmp_path, {"p0": title}), index=shop)
        hashes.add(record(stack, shop).data_hash)
    assert len(hashes) == 3
    stack.update(export(tmp_path, {"p0": BEFORE["p0"]}), index=shop)
    assert record(stack, shop).data_hash in hashes
