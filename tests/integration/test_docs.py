import re
from pathlib import Path

from docs.generate import TARGET, reference

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def test_the_reference_is_current():
    assert TARGET.read_text(encoding="utf-8") == reference(), "run: python -m docs.generate"


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_the_python_examples_run(cluster_environment, demo, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    for name, value in cluster_environment.items():
        monkeypatch.setenv(name, value)
    for code in re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / "python.md").read_text(), re.DOTALL):
        exec(code, {})
        assert "ndcg@10" in capsys.readouterr().out.lower()
