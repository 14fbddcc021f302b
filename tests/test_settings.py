import subprocess
import sys

import pytest

from esstack import Settings
from esstack.core.errors import UsageError
from esstack.core.settings.defaults import text_defaults


def test_flags_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "esstack.toml").write_text("rrf_k = 1\ndepth = 2\nshards = 3\n")
    monkeypatch.setenv("ESSTACK_RRF_K", "10")
    monkeypatch.setenv("ESSTACK_DEPTH", "20")
    settings = Settings.load(rrf_k=100, depth=None)
    assert (settings.rrf_k, settings.depth, settings.shards, settings.fusion) == (100, 20, 3, "rrf")


def test_an_unknown_key_is_an_error_that_suggests_the_right_one(tmp_path):
    (tmp_path / "my.toml").write_text("rerank_dept = 5")
    with pytest.raises(UsageError, match=r"'rerank_dept' \(did you mean 'rerank_depth'"):
        Settings.load(tmp_path / "my.toml")


def test_a_window_below_the_depth_is_refused_naming_both():
    """llama_index 8635"""
    with pytest.raises(UsageError, match=r"window \(10\) is below depth \(15\)"):
        Settings.load(window=10, depth=15)


def test_no_message_shows_a_secret():
    with pytest.raises(UsageError) as error:
        Settings.load(pasword="hunter2", url="a", cloud_id="b")
    assert "hunter2" not in str(error.value) + repr(Settings.load(password="hunter2", api_key="hunter2"))


@pytest.mark.parametrize(
    ("locales", "multilingual"),
    [(["us"], False), (["en-gb"], False), (["es"], True), (["fi"], True), (["us", "jp"], True)],
)
def test_only_english_gets_the_english_models(locales, multilingual):
    choices = text_defaults(Settings.load(), "products", locales)
    assert ("multilingual" in choices.encoder) == ("mmarco" in choices.reranker) == multilingual


def test_importing_the_package_and_its_command_line_loads_nothing_heavy():
    code = "import sys, esstack, esstack.cli; print({'numpy', 'pydantic', 'elasticsearch', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_model_beside_the_settings_file_is_found_from_anywhere(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "my.toml").write_text('reranker = "./model"\nencoder = "model"')
    settings = Settings.load(tmp_path / "my.toml")
    assert (settings.reranker, settings.encoder) == (str(tmp_path / "model"), "model")
