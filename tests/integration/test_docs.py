import re
from pathlib import Path

from docs.generate import KEYWORDS, TARGET, keywords, reference

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def test_the_reference_is_current():
    assert TARGET.read_text(encoding="utf-8") == reference(), "run: python -m docs.generate"
    assert KEYWORDS.read_text(encoding="utf-8") == keywords(), "run: python -m docs.generate"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_python_examples_run(cluster_environment, demo, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in cluster_environment.items():
        monkeypatch.setenv(name, value)
    notebook = {}
    for code in re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(code, notebook)
    assert "in_stock" not in notebook["default"].stages and "mine" in capsys.readouterr().out
    assert notebook["hits"][0].id == "M1" and notebook["results"].to_df()["ndcg@10"].min() > 0.8
