"""The pages in headless Chromium."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlparse

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright
from pypdf import PdfReader
from report.markup import MARKUP

PHONE = {"width": 390, "height": 844}
LAPTOP = {"width": 1280, "height": 800}
UNFOLD = "document.querySelectorAll('details').forEach(details => details.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )


@contextmanager
def opened(browser, path, **options):
    """The page, which must log no error and ask for nothing but itself."""
    faults = []
    with browser.new_context(offline=True, **{"viewport": LAPTOP, **options}) as context:
        page = context.new_page()
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda it: it.is_navigation_request() or faults.append(it.url))
        page.goto(path.as_uri())
        yield page
    assert [fault for fault in faults if not fault.startswith(("data:", "blob:"))] == []


def publication_of(request, name):
    run = request.getfixturevalue(name)
    return (run[1] if isinstance(run, tuple) else run).publication


def assert_sound(browser, path):
    with opened(browser, path, viewport=PHONE) as page:
        page.evaluate(UNFOLD)
        assert page.evaluate(OVERFLOW) == 0
        ids = page.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
        assert len(ids) == len(set(ids))
        for link in page.eval_on_selector_all("a", "all => all.map(one => one.href)"):
            address, anchor = urldefrag(link)
            target = Path(unquote(urlparse(address).path))
            assert address.startswith("file:")
            assert target.is_file()
            assert not anchor or f'id="{anchor}"' in target.read_text()
        page.set_viewport_size(LAPTOP)
        assert page.evaluate(OVERFLOW) == 0
        # Rows of numbers are all built alike, and checking thousands of them takes minutes.
        page.evaluate("document.querySelectorAll('tr:nth-child(n+9)').forEach(r => r.remove())")
        found = Axe().run(page).response["violations"]
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        assert [(one["id"], one["nodes"][0]["html"]) for one in serious] == []


@pytest.mark.parametrize(
    "name",
    [
        "demo",
        "awkward",
        *(pytest.param(each, marks=pytest.mark.slow) for each in ("real", "audit")),
    ],
)
def test_a_report_is_sound(browser, request, name):
    assert_sound(browser, publication_of(request, name).page)


def test_the_index_and_the_notes_are_sound(browser, demo, audit, real):
    assert_sound(browser, audit.publication.index)
    assert_sound(browser, real.publication.folder / "drift.html")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["demo", "audit", "awkward"])
def test_evidentlys_page_draws_offline_and_runs_nothing_planted(browser, request, name):
    path = publication_of(request, name).folder / "drift.html"
    with opened(browser, path, viewport=PHONE) as page:
        page.wait_for_selector("text=Drift Score")
        assert page.evaluate(OVERFLOW) == 0
        page.locator("tbody button").nth(1).click()
        page.wait_for_selector(".xtick", timeout=120_000)
        labels = page.locator(".xtick").all_text_contents()
        assert labels == sorted(labels)
        assert page.evaluate("window.ran") is None
        assert page.locator("img[src=x]").count() == 0


def test_planted_markup_stays_text(browser, awkward):
    publication = awkward[1].publication
    for path in (publication.index, publication.page):
        # Without the page's own policy, so that the escaping alone is tested.
        with opened(browser, path, bypass_csp=True) as page:
            assert page.evaluate("window.ran") is None
            assert page.locator("script, img").count() == 0
            assert MARKUP in page.title()
            sections = page.locator("section").all()
            named = {one.get_attribute("id") for one in sections if MARKUP in one.text_content()}
    assert named >= {"findings", "groups", "trends", "causes", "rules", "segments", "method"}


def test_the_demos_first_screen_tells_the_planted_story_without_scripts(browser, demo):
    with opened(browser, demo[1].publication.page, java_script_enabled=False) as page:
        summary = page.locator("#summary")
        box, text = summary.bounding_box(), summary.inner_text()
    assert box["y"] + box["height"] <= LAPTOP["height"]
    for words in ("Needs review", "Black applicants", "3 September 2026", "fewer approvals"):
        assert words in text
    assert "under 2 years in their job are denied" in text
    assert "31 December 2026" in text
    assert not any(group in text for group in ("Hispanic", "Asian", "Female"))


def test_print_unfolds_what_an_examiner_needs(browser, demo, tmp_path):
    with opened(browser, demo[1].publication.page, java_script_enabled=False) as page:
        page.pdf(path=tmp_path / "report.pdf")
    text = " ".join(sheet.extract_text() for sheet in PdfReader(tmp_path / "report.pdf").pages)
    for folded in ("January 2025", "decisions-2026-12-31.csv", "Denial odds ratio"):
        assert folded in text
    assert "Page 1 of" in text
    assert "All reports" not in text


def test_print_keeps_a_findings_row_with_its_group(browser, demo, tmp_path):
    with opened(browser, demo[1].publication.page) as page:
        page.evaluate("document.body.replaceChildren(document.querySelector('#groups table'))")
        for room in range(0, 120, 20):  # so that a page would end at each of the group's lines
            page.evaluate(f"document.body.style.paddingTop = '{room}px'")
            page.pdf(path=tmp_path / "grid.pdf", width="210mm", height="75mm")
            sheets = [sheet.extract_text() for sheet in PdfReader(tmp_path / "grid.pdf").pages]
            assert len(sheets) > 1
            assert all(("Black" in sheet) == ("Open finding" in sheet) for sheet in sheets)


def test_on_a_phone_rows_keep_their_names_and_marks_keep_apart(browser, demo):
    names_out_of_sight = """all => all.flatMap(box => {
        box.scrollLeft = box.scrollWidth
        const heads = 'tr:not(.attribute) > th:first-child, .node > :first-child'
        const names = box.querySelectorAll(heads)
        const edge = box.getBoundingClientRect().left - 1
        return [...names].filter(name => name.getBoundingClientRect().left < edge)
    }).map(name => name.textContent)"""
    marks_that_overlap = """all => all.flatMap(plot => {
        const marks = [...plot.querySelectorAll('use, circle')]
        const boxes = marks.map(it => it.getBoundingClientRect())
        return boxes.filter((a, at) => boxes.slice(at + 1).some(b =>
            a.right > b.left + 1 && b.right > a.left + 1 && a.bottom > b.top && b.bottom > a.top))
    }).length"""
    with opened(browser, demo[1].publication.page, viewport=PHONE) as page:
        page.evaluate(UNFOLD)
        assert page.eval_on_selector_all(".scroll", names_out_of_sight) == []
        assert page.eval_on_selector("#groups .scroll", "box => box.scrollLeft") > 100
        assert page.eval_on_selector_all(".plot", marks_that_overlap) == 0


def test_the_dark_theme_is_dark_and_legible_and_prints_light(browser, demo):
    def lightness(selector, style):
        colours = page.eval_on_selector_all(
            selector, f"all => [...new Set(all.map(one => getComputedStyle(one).{style}))]"
        )
        return [max(map(int, re.findall(r"\d+", colour)[:3])) for colour in colours]

    with opened(browser, demo[1].publication.page, color_scheme="dark") as page:
        page.evaluate(UNFOLD)
        alike = "tr:nth-child(n+4), tbody:nth-child(n+5), details.extra"
        page.eval_on_selector_all(alike, "all => all.forEach(one => one.remove())")
        assert lightness("body", "backgroundColor")[0] < 40
        assert min(lightness("svg text:not(.chosen)", "fill")) > 150
        only_contrast = {"runOnly": ["color-contrast"], "resultTypes": ["violations"]}
        assert Axe().run(page, options=only_contrast).response["violations"] == []
        page.emulate_media(media="print")
        assert lightness("body", "backgroundColor") == [255]
