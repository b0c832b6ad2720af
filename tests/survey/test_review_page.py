"""The review, in real browsers against the real server."""

import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.select import Select

from callosity.benchmarks.browsers import BROWSERS
from support import ROOT, photo, pose, saved, stamped
from support.browser import LAPTOP, TABLET, Browser
from support.review import KNOWN, MISSED, flown, reviewing, surveyed

AS_ENROLLED = dict.fromkeys(KNOWN, 2)


class Page(Browser):
    def settle(self):
        self.find("main[aria-busy=false]")

    def visit(self, review, number=None):
        self.leave()
        self.driver.get(review.address + (f"#{number}" if number else ""))
        self.watch_faults()
        self.at(number or "")

    def leave(self):
        faults = self.faults()
        self.driver.get("about:blank")
        assert faults == []

    def at(self, number):
        self.find("#number", f"Encounter {number}")
        self.settle()

    def told(self, text):
        self.find("#status", text)
        self.settle()

    def keys(self, *keys):
        """As shortcuts, whatever was typed before."""
        self.press(Keys.ESCAPE, *keys)

    def compare_with(self, name):
        self.click("#candidates .card", name)
        self.find("#match.lead", name)

    def listed(self, kind):
        Select(self.find("#filter")).select_by_value(kind)
        return self.texts("#list b")

    def on_screen(self, point, photo_size):
        """Where a point of the photo lies in the editor."""
        left, top, right, bottom = self.box("#whole img")
        return np.add(point, 0.5) / photo_size * (right - left, bottom - top) + (left, top)


def point_at(actions, spot):
    actions.w3c_actions.pointer_action.move_to_location(*map(round, spot))
    return actions


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with closing(Page(request.param)) as started:
        yield started


@pytest.fixture
def flight(engine, tmp_path_factory, tmp_path):
    return flown(engine.chain, tmp_path_factory.getbasetemp()).copied(tmp_path)


@pytest.fixture
def review(flight):
    with reviewing(flight.out, flight.catalog) as served:
        yield served


@pytest.fixture
def page(browser):
    yield browser
    browser.leave()


@pytest.mark.skipif(not shutil.which("tsc"), reason="TypeScript's tsc is not installed")
def test_the_scripts_are_well_typed():
    flags = "--noEmit --allowJs --checkJs --strict --noUnusedLocals --target es2023 --module esnext"
    scripts = sorted((ROOT / "survey" / "review" / "static").glob("*.js"))
    checked = subprocess.run(["tsc", *flags.split(), *scripts], capture_output=True, text=True)
    assert (checked.stdout, checked.returncode) == ("", 0)


def test_keys_act_on_the_encounter_in_view_and_undo_takes_back_the_last_act(page, review, flight):
    page.visit(review)
    page.click("#list button", "comet.jpg")
    page.at(6)
    page.driver.refresh()
    page.at(6)
    page.keys("1", Keys.ENTER)
    page.told("Encounter 6 is <u>Comet")
    page.at(1)
    page.keys("u", Keys.ENTER)
    page.told("Encounter 1 is unusable")
    assert review.verdicts() == {1: "unusable", 6: "<u>Comet"}
    assert flight.held() == AS_ENROLLED | {"<u>Comet": 3}
    assert page.all("u, main b") == []

    page.keys("x")
    page.told("Taken back: Encounter 1")
    assert review.verdicts() == {6: "<u>Comet"}
    page.driver.refresh()
    page.at(1)
    page.keys("x")
    page.told("Taken back: Encounter 6")
    page.at(6)
    assert (review.verdicts(), flight.held()) == ({}, AS_ENROLLED)
    assert "Comet" not in page.run("JSON.stringify(localStorage)")


def test_a_double_click_decides_once_and_stray_typing_never(page, review):
    page.visit(review)
    for typed in ("whale_08017", "1231", "humpy", "08017"):
        page.keys("k", Keys.ESCAPE, typed, Keys.ENTER)
        page.told("looked like typing")
    capital = page.actions().send_keys(Keys.ESCAPE).key_down(Keys.SHIFT).send_keys("N")
    capital.key_up(Keys.SHIFT).send_keys("antucket", Keys.ENTER).perform()
    page.actions().double_click(page.find("#candidates .card", "Bramble")).perform()
    page.find("#match.lead", "Bramble")
    assert review.verdicts() == {}
    page.actions().double_click(page.find("#unusable")).perform()
    page.told("Encounter 1 is unusable")
    assert review.verdicts() == {1: "unusable"}


def test_the_second_of_two_quick_presses_decides_nothing(page, review):
    page.visit(review)
    page.run("void (performance.now = () => 0)")  # so that no time passes between them
    page.keys("u", Keys.ENTER)
    page.told("Encounter 1 is unusable")
    page.click("#unusable")
    page.settle()
    assert review.verdicts() == {1: "unusable"}


def test_keys_pressed_before_an_encounter_shows_decide_nothing(page, review):
    page.visit(review, 5)
    page.run("['j', '2'].map((key) => document.onkeydown(new KeyboardEvent('keydown', {key})))")
    page.at(6)
    page.press(Keys.ENTER)
    page.told("still loading")
    assert review.verdicts() == {}


def test_a_colleagues_decision_stands_and_is_shown(page, review):
    page.visit(review, 2)
    page.click("#new")
    page.press("Mine")
    review.decide(2, "new", "Hers", author="Ana")
    page.press(Keys.ENTER)
    page.find("#alert", "Nothing was saved")
    page.find("#verdict", "Hers, a new whale · by Ana")
    page.settle()

    page.click("#unusable")
    page.find("#question", "Ana decided encounter 2")
    page.press(Keys.ENTER)
    assert review.verdicts() == {2: "Hers"}

    review.decide(2, "unusable", author="Cy")
    page.find("#verdict", "Unusable · by Cy")
    page.find("#alert", "changed elsewhere")
    page.find("#progress", "1 of 6 decided")


def test_a_new_whale_is_a_step_of_its_own_and_a_candidate_at_once(page, review, flight):
    page.visit(review, 2)
    assert page.texts("#decide .lead") == ["New whale…"]
    page.keys("n", "whale_8017", Keys.ENTER)
    page.find("#found-note", "Did you mean whale_08017?")
    page.until(lambda: page.run("document.querySelector('#found img').naturalWidth"))
    page.click("#not-found")
    page.press(Keys.ENTER)
    page.find("#near-note", "Did you mean whale_08017?")
    page.click("#near .card")
    page.find("#other figcaption", "whale_08017")
    assert flight.held() == AS_ENROLLED

    page.click("#new")
    page.press('=1 <i>"Kleenex"', Keys.ENTER)
    page.told("a new whale")
    page.at(3)
    assert page.texts("#candidates .name")[0] == '=1 <i>"Kleenex"'
    assert page.all("#other img")

    page.keys("k")
    page.at(2)
    page.find("#other p", "no other picture")
    assert "%" not in page.find("#candidates .card", "Kleenex").text


def test_heads_zoom_together_and_blink_or_slide_over_each_other(page, review):
    def offsets():
        """Of each head within its pane."""
        return [
            np.subtract(page.box(f"{pane} img"), page.box(pane)[:2] * 2)
            for pane in ("#own", "#other")
        ]

    page.visit(review)
    page.until(lambda: len(page.texts("#own img")) == 2)
    fitted, _ = offsets()
    page.actions().scroll_from_origin(ScrollOrigin(page.find("#own"), 60, 20), 0, -120).perform()
    page.until(lambda: offsets()[0][0] < fitted[0] - 50)
    zoomed, _ = offsets()
    page.actions().drag_and_drop_by_offset(page.find("#other"), 40, -30).perform()
    own, other = offsets()
    assert own == pytest.approx(other, abs=1)
    assert own - zoomed == pytest.approx([40, -30] * 2, abs=1)

    page.keys("b")
    page.until(lambda: page.box("#own img") == page.box("#other img"))
    opacity = "getComputedStyle(document.querySelector('#other')).opacity"
    assert page.run(opacity) == "1"
    page.keys("b")
    assert page.run(opacity) == "0"
    page.click("#views button", "Slider")
    page.find("#divider").send_keys(Keys.LEFT * 20)
    assert "40%" in page.run("getComputedStyle(document.querySelector('#other')).clipPath")

    assert page.texts("#photos span") == ["2022-05-01", "2021-05-01"]
    page.click("#photos button", "2021")
    page.find("#other figcaption", "whale_08017 · 2021-05-01")
    for time, name in (("10:00:00", "a1.jpg"), ("10:00:05", "a2.jpg")):
        page.click("#frames button", time)
        page.find("#own figcaption", name)


def test_the_list_finds_things_and_the_map_marks_them(page, review):
    review.decide(1, "match", "whale_08017")
    page.visit(review)
    page.at(2)
    assert page.listed("undecided") == list("23456")
    assert page.listed("likely_new") == list("23")
    page.listed("failed")
    page.click("#list button", "cut.jpg")
    page.told("cut.jpg ends before its last row")
    page.listed("all")
    page.find("#search").send_keys("A2.JPG")
    assert page.texts("#list b") == ["1"]

    assert (len(page.all("#chart g .match")), len(page.all("#chart g .undecided"))) == (1, 5)
    dot = page.find("#chart g circle", "Encounter 6")
    page.actions().click(dot).perform()
    page.at(6)
    ring, last = (
        np.reshape(page.box(each), (2, 2)) for each in ("#here", "#chart g > :last-child")
    )
    assert ring.mean(axis=0) == pytest.approx(last.mean(axis=0), abs=1)


def test_merging_splitting_and_one_name_for_two_animals(page, review):
    def frames():
        return {row["number"]: row["photos"] for row in review.get("encounters")["encounters"]}

    page.visit(review, 2)
    page.click("#merge")
    page.click("#mergeable .card", "again.jpg")
    page.find("#match.lead", "Merge with encounter 3")
    page.press(Keys.ENTER)
    page.told("are one")
    assert (sorted(frames()[2]), 3 in frames()) == (["<b>.jpg", "again.jpg"], False)

    page.keys("k")
    page.at(1)
    page.click("#split")
    page.click("#splittable .card", "a2.jpg")
    page.click("#split-off")
    page.told("was split")
    assert (frames()[1], frames()[7]) == (["a1.jpg"], ["a2.jpg"])

    review.decide(4, "match", "Bramble")
    page.visit(review, 5)
    page.compare_with("Bramble")
    page.press(Keys.ENTER)
    page.find("#question", "Bramble")
    page.click("#question button", "Cancel")
    page.settle()
    assert review.verdicts() == {4: "Bramble"}


def test_key_points_are_dragged_and_a_missed_head_is_marked(page, review, engine):
    def points(number):
        return np.array(review.get(f"encounters/{number}")["frames"][0]["pose"])

    found, size = points(6), (1536, 1024)
    page.visit(review, 6)
    page.click("#show-photo")
    page.find("#whole img")
    wanted = np.add(found, [[9, -7], [0, 0]])
    held = page.actions().click_and_hold(page.find(".point", "bonnet"))
    point_at(held, page.on_screen(wanted[0], size)).release().perform()
    page.click("#rematch")
    page.told("new key points")
    assert points(6) == pytest.approx(wanted, abs=1.5)

    missed = pose(engine.identify(photo(*MISSED)).animals[0])
    page.listed("empty")
    page.click("#list button", "missed.jpg")
    for point in missed:
        point_at(page.actions(), page.on_screen(point, size)).click().perform()
    page.click("#rematch")
    page.told("A head was added")
    page.at(7)
    assert points(7) == pytest.approx(missed, abs=3)
    assert page.texts("#candidates .name")[0] == "<u>Comet"


def test_hidden_scores_and_shuffled_candidates_from_a_catalog_with_no_pictures(
    page, flight, engine, tmp_path
):
    def orders():
        for number in range(1, 7):
            page.at(number)
            yield page.texts("#candidates .name")
            page.keys("j")

    surveyed(engine, flight.card, tmp_path / "shipped")
    with reviewing(tmp_path / "shipped") as review:
        page.visit(review)
        page.find("#other p", "no other picture")
        assert "%" in page.find("main").text
        page.keys("h", "r")
        page.driver.refresh()
        shuffled = list(orders())
        ranked = [
            [whale["name"] for whale in review.get(f"encounters/{number}")["candidates"]]
            for number in range(1, 7)
        ]
        assert list(map(sorted, shuffled)) == list(map(sorted, ranked))
        assert len({now.index(before[0]) for now, before in zip(shuffled, ranked, strict=True)}) > 1
        assert not any(hint in page.find("body").text for hint in ("%", "?", "ikely"))
        assert page.texts("#decide .lead") == []
        page.keys("2", Keys.ENTER)
        page.told("Encounter 6 is")
        assert review.verdicts() == {6: shuffled[5][1]}


def test_a_segment_survey(page, flight, segmenter, tmp_path):
    for take, hour in ((3, 10), (4, 11)):
        saved(tmp_path / "in", stamped(photo(1, take), f"2026:07:04 {hour}:00:00", (42, -70)))
    surveyed(segmenter, tmp_path / "in", tmp_path / "regions")
    with reviewing(tmp_path / "regions", flight.catalog) as review:
        page.visit(review)
        page.until(lambda: len(page.texts("#own img")) == 2)
        assert (page.texts("#decide .lead"), page.texts("#advice")) == ([], [])
        page.keys("n", "bramble", Keys.ENTER)
        page.find("#other img")
        page.press(Keys.ENTER)
        page.told("Encounter 1 is Bramble")
        page.at(2)
        assert (page.texts("#candidates .name"), len(page.all("#photos img"))) == (["Bramble"], 3)


def test_everything_is_in_view_on_a_laptop_and_a_tablet(page, review):
    page.visit(review)
    for width, height in (TABLET, LAPTOP):
        page.resize((width, height))
        parts = "header", "#heading", "#tools", "#own", "#other", "#candidates", "#decide", "#undo"
        boxes = {part: page.box(part) for part in parts}
        assert all(min(box) >= 0 and box[2] <= width and box[3] <= height for box in boxes.values())
        assert boxes["header"][3] <= boxes["#heading"][1]
        assert boxes["#own"][2] - boxes["#own"][0] > 500
        assert boxes["#own"][3] - boxes["#own"][1] > 280


def test_the_report_stands_alone(page, review, flight, tmp_path):
    alone = shutil.copy(flight.out / "review.html", tmp_path / "mailed.html")
    page.driver.get(alone.as_uri())
    page.find("li", "cut.jpg")
    assert len(page.texts("article")) == 6
    assert page.run("[...document.images].filter((image) => image.naturalWidth).length") == 12
    page.click("label", "Likely new")
    assert [text.split(" · ")[0] for text in page.texts("article p")] == ["<b>.jpg", "again.jpg"]
    assert page.all("script, button, b, u") == []
