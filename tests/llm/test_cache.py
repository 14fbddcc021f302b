import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest

from esstack.core import Usage
from esstack.core.errors import ModelError
from esstack.models.llm.cache import ReplyCache
from esstack.models.llm.contracts import Reply

Processes = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, Processes], ids=["threads", "processes"])
def test_concurrent_writers_lose_nothing(tmp_path, pool):
    replies = {str(number): Reply(f"reply {number}", Usage(number, 1)) for number in range(40)}
    with pool(3) as workers:
        cache, *_ = workers.map(ReplyCache, [tmp_path] * 3)
        list(workers.map(cache.put, replies, replies.values()))
    assert {key: cache.get(key) for key in replies} == replies
    assert cache.get("unknown") is None


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "llm").mkdir()
    (tmp_path / "llm" / "replies.db").write_text("not a database" * 20)
    with pytest.raises(ModelError, match=r"replies\.db.*Delete it"):
        ReplyCache(tmp_path)
