"""Secrets stay out of files and messages, queries out of logs, and text away from services that nobody named."""

import tomllib

import pytest

from esstack import EsstackError, Settings
from esstack.core.settings.types import Address, Key
from tests.support.llm_servers import KEY, MODEL, MockOpenAi, Says
from tests.support.proxy import Response
from tests.support.service import search, serving

PRIVATE = "http://127.0.0.1:9/v1"
WRITERS = [
    ("tune", "--reranker", "none"),
    ("train", "ltr", "--folds", 1, "--reranker", "none"),
    ("sweep", "depth", "--depths", 10, "--tokens", 28),
]


@pytest.fixture
def private_llm(monkeypatch):
    """Were llm_url forgotten, the default address would be a closed port here, and not OpenAI."""
    monkeypatch.setattr("esstack.models.llm.openai_chat.HOME_URL", PRIVATE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    mock = MockOpenAi()
    mock.will(Says('{"answer": "Exact"}'))
    yield mock
    mock.close()


def written_by(cli, demo, folder, *command):
    cli(*command, "--index", demo, "--sample", 12, "--out", folder)
    return (folder / "esstack.toml").read_text()


@pytest.mark.parametrize("command", WRITERS)
def test_written_settings_keep_the_llms_address(cli, demo, tmp_path, command):
    written = written_by(cli, demo, tmp_path, *command, "--llm", "openai:m", "--set", f"llm_url={PRIVATE}")
    assert tomllib.loads(written).items() >= {"llm": "openai:m", "llm_url": PRIVATE}.items()


def test_also_an_address_from_the_services_own_variable(cli, demo, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", PRIVATE)
    assert (
        tomllib.loads(written_by(cli, demo, tmp_path, *WRITERS[0], "--llm", "openai:m"))["llm_url"] == PRIVATE
    )


@pytest.mark.parametrize(
    "url", ["https://u:hunter2@h/p", "https://u:hun/ter2@h/p", "https://h/p?key=hunter2"]
)
def test_no_login_in_an_address_is_written(cli, demo, tmp_path, monkeypatch, url):
    for name in ("KIBANA_URL", "LLM_URL"):
        monkeypatch.setenv(f"ESSTACK_{name}", url)
    written = tomllib.loads(written_by(cli, demo, tmp_path, *WRITERS[0]))
    assert written["kibana_url"] == written["llm_url"] == "https://h/p"
    assert "ter2" not in repr(Settings.load())


def test_a_new_setting_is_kept_safe_by_its_type():
    class More(Settings):
        hub_url: Address | None = None
        hub_token: Key | None = None

    more = More(hub_url="https://u:hunter2@a,https://u:hunter2@b", hub_token="hunter2")
    assert {name for name in more.ranking() if name.startswith("hub")} == set()
    assert {name: value for name, value in more.portable().items() if "hub" in name} == {
        "hub_url": "https://a,https://b"
    }


def test_every_setting_that_sounds_like_an_address_or_a_secret_has_such_a_type():
    suspects = {
        name for name in Settings.model_fields if name.endswith(("url", "key", "password", "token", "secret"))
    }
    loaded = Settings.load(**dict.fromkeys(suspects, "https://u:hunter2@h"))
    assert len(suspects) >= 6
    assert "hunter2" not in f"{loaded!r} {loaded.portable()} {loaded.ranking()}"


@pytest.mark.parametrize("key", ["hunter2\nrest", "hunter2水"])
def test_a_key_that_fits_no_header_is_not_printed(cli, demo, monkeypatch, key):
    monkeypatch.setenv("ESSTACK_API_KEY", key)
    said = cli("search", "mug", "--index", demo, status=2).output
    assert "'api_key': it holds a line break" in said and "hunter2" not in said


def test_another_back_end_does_not_inherit_the_address(tmp_path):
    (tmp_path / "my.toml").write_text(f'llm = "ollama:a"\nllm_url = "{PRIVATE}"')
    assert Settings.load(tmp_path / "my.toml", llm="ollama:b").llm_url == PRIVATE
    with pytest.raises(EsstackError, match="llm_url was set for ollama:a"):
        Settings.load(tmp_path / "my.toml", llm="openai:b")


def test_an_interleaved_rival_keeps_its_llms_address(stack_with, demo, private_llm, tmp_path):
    (tmp_path / "b.toml").write_text(
        f'llm = "openai:{MODEL}"\nllm_url = "{private_llm.url}"\nllm_cache = false'
    )
    stack = stack_with(click_log=tmp_path / "clicks.jsonl", llm_cache=False)
    with serving(stack, demo, tmp_path, interleave=tmp_path / "b.toml") as client:
        search(client, "sofa")
    assert private_llm.chats


def test_a_repeat_does_not_move_to_the_public_service(stack_with, demo, private_llm, tmp_path):
    llm = {"llm": f"openai:{MODEL}", "reranker": "none", "llm_depth": 2}
    stack_with(**llm, llm_url=private_llm.url).evaluate(index=demo, sample=1, out=tmp_path)
    with pytest.raises(EsstackError, match="Set llm_url too"):
        stack_with(**llm).rerun(tmp_path)


@pytest.mark.parametrize("status", [400, 503])
def test_a_failed_search_leaves_no_query_in_the_log(stack_with, proxy, demo, tmp_path, caplog, status):
    failure = Response.error(status, "query_shard_exception", "failed to create query [pregnancy test]").json
    with serving(stack_with(url=proxy.url, retries=0), demo, tmp_path) as client:
        proxy.intercept = lambda request, forward: (
            Response(200, {"responses": [failure] * (len(request.lines) // 2)})
            if request.path.endswith("_msearch")
            else forward(request)
        )
        search(client, "pregnancy test", status)
    assert "pregnancy" not in caplog.text
    assert f"({status}): query_shard_exception" in caplog.text


def test_nor_does_a_fault_of_the_program(stack, demo, tmp_path, caplog, capfd, monkeypatch):
    with serving(stack, demo, tmp_path) as client:
        monkeypatch.setattr(client.service, "search", lambda request, *_: {}[request.text])
        assert client.get("/search", params={"q": "pregnancy" + " test"}).status_code == 500
    assert "pregnancy test" not in caplog.text + capfd.readouterr().err
    assert "KeyError" in caplog.text
