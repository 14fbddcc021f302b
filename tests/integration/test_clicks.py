"""Simulated shoppers on the real service."""

import json

from tests.support.service import found, search, serving


def click(client, reply, position, shopper):
    about = {"object": {"object_id": found(reply)[position - 1]}, "position": {"ordinal": position}}
    event = {
        "action_name": "click",
        "query_id": reply["query_id"],
        "client_id": shopper,
        "event_attributes": about,
    }
    return client.post("/events", json=event).status_code


def test_nothing_is_logged_unless_asked(stack, demo, tmp_path):
    with serving(stack, demo, tmp_path) as client:
        assert click(client, search(client, "sofa") | {"query_id": "x"}, 1, "s") == 400
    assert not list(tmp_path.iterdir())


def test_the_log_has_what_was_shown_and_swaps_keep_pages_consistent(stack_with, demo, tmp_path):
    log = tmp_path / "clicks.jsonl"
    with serving(stack_with(click_log=log, swap_rate=1, reranker="none"), demo, tmp_path) as client:
        whole = search(client, "black", client_id="s1")
        halves = [search(client, "black", top=5, offset=offset, client_id="s1") for offset in (0, 5)]
        assert found(whole) == found(halves[0]) + found(halves[1])
        assert click(client, halves[0], 2, "s1") == 204
        assert len({found(search(client, "black", client_id=str(n)))[0] for n in range(12)}) > 3
        assert len({found(search(client, "black"))[0] for _ in range(20)}) > 1
    records = [json.loads(line) for line in log.read_text().splitlines()]
    query, *impressions = [record for record in records if record["query_id"] == halves[1]["query_id"]]
    assert (query["user_query"], query["query_response_hit_ids"]) == ("black", found(halves[1]))
    assert [event["event_attributes"]["position"]["ordinal"] for event in impressions] == [6, 7, 8, 9, 10]
    assert whole["hits"][0]["stages"]["hybrid"]["rank"] == query["query_attributes"]["swapped_with"]


def test_interleaving_finds_the_pipeline_that_shoppers_prefer(cli, stack, stack_with, demo, tmp_path):
    log = tmp_path / "clicks.jsonl"
    (tmp_path / "b.toml").write_text('reranker = "none"\ndense_weight = 1')
    words_only = stack_with(click_log=log, reranker="none", dense_weight=0)
    with serving(words_only, demo, tmp_path, interleave=tmp_path / "b.toml") as client:
        for shopper in "12":
            for query in stack.judgments(demo).queries:
                reply = search(client, query.text, client_id=shopper)
                for position, id in enumerate(found(reply)[:6], 1):
                    assert query.grades.get(id) != 3 or click(client, reply, position, shopper) == 204
    preference = cli.json("compare", log)
    assert (
        preference["verdict"],
        preference["interval"][0] > 0,
        preference["wins"] > preference["losses"],
    ) == ("better", True, True)
