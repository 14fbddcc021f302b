from playwright.sync_api import expect

from esstack.core import JudgedQuery
from tests.support.browser import browser_page
from tests.support.catalogues import load
from tests.support.service import serving

SCRIPT = "<script>alert(1)</script>"


def test_the_page_by_keyboard_alone(stack, name, tmp_path):
    load(stack, name, {"a": SCRIPT, "b": "Smoke alert with siren", "c": "Teapot"})
    with serving(stack, name, tmp_path) as client, browser_page() as page:
        page.goto(client.url)
        expect(page.locator("#q")).to_be_focused()
        page.keyboard.type("script alert")
        page.keyboard.press("Enter")
        expect(page.locator("h2").last).to_contain_text(" ms")
        assert [title.split("\n")[0] for title in page.locator("h2").all_inner_texts()] == stack.pipeline(
            name
        ).stages
        assert page.locator("section").last.locator(".title").first.inner_text() == SCRIPT
        for keys in (["ArrowDown", "4"], ["ArrowDown", "1"]):
            with page.expect_response("**/grades"):
                for key in keys:
                    page.keyboard.press(key)
        page.reload()
        expect(page.locator("section").first.locator("option:checked")).to_have_text(["Irrelevant", "Exact"])
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    (query,) = stack.evaluate(index=name, judgments=tmp_path / "grades.csv").judgments.queries
    assert (query.text, query.grades) == ("script alert", {"a": 0, "b": 3})
    assert (
        stack.grading(name, tmp_path / "grades.csv").grades(JudgedQuery.of_text("Script  Alert"))
        == query.grades
    )
