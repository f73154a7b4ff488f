"""The page, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from knowledge_pipeline import server
from tests.server.conftest import MARKUP
from tests.server.harness import KEYS
from tools import browser as chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.ensure(), args=chromium.FLAGS)


@pytest.fixture
def page(browser, site):
    """Fails the test on a script's error, a breach of the security policy or a request to another host."""
    with browser.new_context(locale="en-GB") as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(30_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "status of 4" in said.text or faults.append(said.text))
        page.on("request", lambda sent: sent.url.removeprefix("blob:").startswith(site.url) or faults.append(sent.url))
        assert "default-src 'none'" in page.goto(site.url).headers["content-security-policy"]
        yield page
    assert not faults


def sign_in(page, who):
    page.get_by_label("API key or token").fill(KEYS.get(who, who))
    page.keyboard.press("Enter")


def search(page, query):
    page.locator("select[name=mode]").select_option("keyword")
    page.locator("input[name=q]").fill(query)
    page.locator("input[name=q]").press("Enter")
    page.wait_for_url(lambda url: "q=" in url)


def open_hit(page, path):
    page.locator(".hit", has_text=path).first.click()
    expect(page.locator(".detail article > .path")).to_contain_text(path)


def test_sign_in_search_and_open_the_cited_lines(page):
    sign_in(page, "not the key")
    expect(page.get_by_role("alert")).to_contain_text("neither a known API key")
    sign_in(page, "staff")
    search(page, "E204")
    open_hit(page, "manuals/alarms.md")
    page.reload()  # the address holds all that is shown
    expect(page.locator(".line").last).to_have_text("5Close the isolation valve.")
    expect(page.get_by_role("link", name="Open at the source")).to_have_attribute(
        "href", "https://wiki.example.com/alarms"
    )
    expect(page.get_by_role("link", name="Operations")).to_have_count(0)
    expect(page.get_by_label("Search as")).to_have_count(0)
    page.get_by_text("Filters").click()
    page.get_by_label("Tags").fill("travel")
    page.keyboard.press("Enter")
    expect(page.locator(".hits")).to_contain_text("Nothing that you may read matches")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key or token")).to_be_visible()


def test_a_pdf_hit_shows_its_page_with_a_box_on_the_passage(page):
    sign_in(page, "staff")
    search(page, "impeller")
    open_hit(page, "pump.pdf")
    expect(page.get_by_alt_text("Page 2")).to_be_visible()
    image, box = page.get_by_alt_text("Page 2").bounding_box(), page.locator(".box").last.bounding_box()
    x, y = image["x"] + image["width"] * 100 / 612, image["y"] + image["height"] * (1 - 503 / 792)  # within the line
    assert box["x"] < x < box["x"] + box["width"]
    assert box["y"] < y < box["y"] + box["height"]


def test_a_table_stays_a_table_and_a_hit_shows_its_versions_and_their_differences(page):
    sign_in(page, "staff")
    search(page, "flange")
    expect(page.locator(".hit th")).to_have_text(["", "Name", "Stock"])
    expect(page.locator(".hit tbody tr").last.locator("td")).to_have_text(["P-4", "flange", "6"])
    search(page, "June")
    expect(page.locator(".hit mark")).to_have_text("June")
    search(page, "receipts")
    open_hit(page, "travel.md")
    page.get_by_role("link", name="Versions").click()
    expect(page.locator(".versions .badge")).to_have_text(["current", "superseded"])
    expect(page.locator("del, ins")).to_have_text(["thirty", "ten"])
    page.get_by_label("Earlier version").select_option(label="Version 2")
    expect(page.locator(".difference")).to_have_text("The text is the same.")


def test_a_documents_text_title_tags_and_address_stay_text(page):
    sign_in(page, "staff")
    search(page, "beware onerror")
    open_hit(page, "markup.txt")
    for where in (".hit h2", ".hit .snippet", ".hit .badge", ".detail h2", ".line"):
        expect(page.locator(where)).to_contain_text(MARKUP)
    expect(page.locator("main img, main script, a.source")).to_have_count(0)
    expect(page).to_have_title("knowledge-pipeline")


def test_an_operator_searches_as_another_and_sees_releases_lag_and_the_quarantine(page):
    sign_in(page, "ops")
    search(page, "zirconium")
    expect(page.locator(".summary")).to_contain_text("Hits: 0")
    page.get_by_label("Search as").fill("group:hr")
    search(page, "zirconium")
    open_hit(page, "hr/salary.md")
    page.get_by_role("link", name="Operations").click()
    expect(page.locator("section", has=page.get_by_role("heading", name="Quarantine"))).to_contain_text("broken.docx")
    expect(page.locator(".tile", has_text="Lag at p95").locator("strong")).to_contain_text("sec")
    expect(page.locator("tr", has_text="g000002")).to_contain_text(re.compile("active.*✓ acl_parity"))
    page.get_by_role("link", name="API").click()
    page.get_by_text("/v1/collections/{collection}/search").click()
    expect(page.get_by_text("hybrid | keyword | vector")).to_be_visible()


def test_the_page_speaks_korean(page):
    sign_in(page, "staff")
    expect(page.get_by_role("search")).to_be_visible()
    page.get_by_role("button", name="한국어").click()
    expect(page.get_by_role("button", name="검색")).to_be_visible()
    search(page, "필터를 교체")
    open_hit(page, "점검.txt")
    expect(page.locator(".line mark")).to_have_text(["필터", "교체"])


def test_each_phrase_has_its_korean():
    scripts = {file.name: file.read_text("utf-8") for file in (Path(server.__file__).parent / "page").glob("*.js")}
    known = set(re.findall(r'^  "?(.+?)"?: "', scripts.pop("words.js"), re.MULTILINE))
    used = set(re.findall(r'\b(?:t|tile|tab|badge)\("([^"]+)"', "".join(scripts.values())))
    assert len(used) > 40
    assert not used - known
