import pytest

from tests.support.browser import browser_page
from tests.support.catalogues import load

SCRIPT = "</script><script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def report(stack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    load(stack, "report", {"a": f"Mug {SCRIPT}", "b": "Steel kettle", "c": "Teapot"})
    (folder / "labels.csv").write_text(
        f"query,id,grade,tags\nkettle,b,Exact,\nmug {SCRIPT},c,Exact,{SCRIPT}\nmug {SCRIPT},a,Irrelevant,\n"
    )
    stack.evaluate(index="report", judgments=folder / "labels.csv", out=folder / "out")
    return (folder / "out" / "report.html").as_uri()


@pytest.mark.parametrize("width", [1280, 360])
def test_the_report_works_offline_and_shows_text_as_text(report, width):
    with browser_page(width) as page:
        page.goto(report)
        assert page.inner_text("h1").startswith("Undecided")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        worst, best = page.locator("summary").all_inner_texts()
        assert (SCRIPT in worst, "kettle" in best) == (True, True)

        page.fill("#find", "MUG")
        assert page.inner_text("#count") == "1 of 2 queries"
        page.locator("summary").press("Enter")
        first_hit = page.locator(".stages > div").last.locator("li").first
        assert first_hit.inner_text() == f"Irrelevant Mug {SCRIPT}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width
