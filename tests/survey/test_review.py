"""The review page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from callosity.engine import Catalog
from support import WHALES, json_lines, needs_data, pair, photo, rows, run, saved, stamped

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        yield page
        assert faults == []


def opened(page, folder, out, *options):
    assert run("survey", folder, "--out", out, *options).returncode == 0
    page.goto((out / "review.html").as_uri())
    return page.locator("article")


def name(page, text):
    page.keyboard.press("n")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def save(page, path):
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(path)
    return path


def first_match(path, catalog):
    (answer,) = json_lines(run("identify", path, "--catalog", catalog, "--json"))
    return answer["animals"][0]["matches"][0]


def test_from_a_survey_to_the_catalog(page, curated, tmp_path):
    catalog, new = curated.catalog.path, '=1+1 </script><i>"Kleenex",'
    curated.catalog.rename("w1", "<u>w1")
    shots = {"<b>.jpg": photo(7, 0), "blurred.jpg": photo(2, 3), "pair.jpg": pair()}
    for hour, (file, upload) in enumerate(shots.items()):
        saved(tmp_path / "in", stamped(upload, f"2026:07:04 1{hour}:00:00", (42, hour - 70)), file)
    cards = opened(page, tmp_path / "in", tmp_path / "out", "--catalog", catalog)
    expect(cards).to_have_count(4)
    expect(cards.first.locator(".photo")).to_have_text("<b>.jpg")
    expect(page.locator("#track circle")).to_have_count(4)
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 350)")
    assert cards.first.locator("li img").count() == 6

    name(page, new)
    page.keyboard.press("1")
    page.keyboard.press("k")
    page.keyboard.press("u")
    second = cards.filter(has=page.locator("li:first-child .name", has_text="<u>w1")).last
    second.locator("li button").first.click()
    page.reload()
    expect(page.locator("#progress")).to_have_text("3 of 4 decided")
    expect(cards.first.locator(".verdict")).to_have_text(f"New whale: {new}")
    assert page.locator("b, i, u").count() == 0

    decisions = save(page, tmp_path / "downloads" / "decisions.csv")
    assert run("catalog", "add", decisions, "--catalog", catalog).returncode == 0
    held = {individual.name: individual.photos for individual in Catalog(catalog).individuals()}
    assert held == {"w0": 2, "<u>w1": 3, "w2": 2, new: 1}
    assert Catalog(catalog).crops("<u>w1", 1)[0].head[:2] == pytest.approx((1000, 720), abs=15)
    match = first_match(saved(tmp_path, photo(7, 1)), catalog)
    assert (match["individual"], match["probability"] > 0.5) == (new, True)

    shutil.copy(decisions, tmp_path / "out")
    page.evaluate("localStorage.clear()")
    cards = opened(page, tmp_path / "in", tmp_path / "out", "--catalog", catalog)
    expect(page.locator("#progress")).to_have_text("3 of 4 decided")
    page.keyboard.press("x")
    assert rows(save(page, tmp_path / "again.csv")) == rows(decisions)[1:]


def test_scores_can_be_hidden_and_the_order_shuffled(page, tmp_path):
    for number in range(25):
        saved(tmp_path / "in", photo(number % 3), f"{number:02}.jpg")
    cards = opened(page, tmp_path / "in", tmp_path / "out")
    expect(cards.first.get_by_text("The catalog has no picture of this whale.")).to_have_count(5)

    def orders():
        return [card.locator(".name").all_inner_texts() for card in cards.all()]

    ranked = orders()
    assert "%" in page.inner_text("main")
    page.keyboard.press("h")
    page.keyboard.press("r")
    shuffled = orders()
    assert list(map(sorted, shuffled)) == list(map(sorted, ranked))
    assert len({now.index(before[0]) for now, before in zip(shuffled, ranked, strict=True)}) > 2
    page.reload()
    assert ("%" not in page.inner_text("main"), orders()) == (True, shuffled)
    page.keyboard.press("2")
    expect(cards.first.locator(".verdict")).to_have_text(f"Match: {shuffled[0][1]}")
    page.get_by_role("button", name="Next").click()
    expect(cards).to_have_count(5)


def test_the_segment_chains_page(page, tmp_path):
    cards = opened(page, saved(tmp_path / "in", photo()).parent, tmp_path / "out", "--segment")
    assert cards.locator("img").evaluate("(image) => image.naturalWidth") == 960
    name(page, "Ada")
    decisions = save(page, tmp_path / "decisions.csv")
    assert run("catalog", "add", decisions, "--catalog", tmp_path / "c.sqlite").returncode == 0
    assert first_match(saved(tmp_path, photo(0, 1)), tmp_path / "c.sqlite")["individual"] == "Ada"


@needs_data
def test_a_real_whale_marked_new_is_recognised_in_its_other_photos(page, tmp_path):
    frames = [row for row in rows(WHALES / "frames.csv") if row["split"] == "test"]
    own = [WHALES / row["image"] for row in frames if row["individual"] == "whale_99558"]
    (tmp_path / "in").mkdir()
    for row in frames:
        shutil.copy(WHALES / row["image"], tmp_path / "in")
    catalog = tmp_path / "c.sqlite"
    run("catalog", "init", "--from-shipped", "--catalog", catalog)
    Catalog(catalog).remove("whale_99558")
    card = opened(page, tmp_path / "in", tmp_path / "out", "--catalog", catalog).filter(
        has_text=own[0].name
    )
    card.locator("input").fill("Newcomer")
    card.get_by_role("button", name="Name").click()
    run("catalog", "add", save(page, tmp_path / "decisions.csv"), "--catalog", catalog)
    assert first_match(own[1], catalog)["individual"] == "Newcomer"
