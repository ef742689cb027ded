"""The review page, in a real browser."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from aptos import Grader
from aptos.base.grades import LESIONS
from aptos.data.columns import Columns
from aptos.data.sets import find_entries, read_sets
from aptos.evaluation.evaluate import evaluate
from aptos.imaging.decode import decode
from aptos.inference.aggregation import aggregate_patients
from aptos.prediction.predict import run_prediction_job
from aptos.prediction.review_page import open_review_page
from aptos.reports.pages import in_detail
from tests.helpers import MARKUP, SCREENS, drawn, real

MANY = 3000


@pytest.fixture(scope="module")
def batch(grader, tmp_path_factory):
    """A page of 3,000 rows, four to a patient, over five large photographs. Gives the rows."""
    path, random = tmp_path_factory.mktemp("batch") / "review.html", np.random.default_rng(0)
    with open_review_page(path) as review:
        results = []
        for index in range(5):
            Image.fromarray(drawn(index)).resize((3216, 2136)).save(file := io.BytesIO(), "JPEG")
            results.append(grader.grade(file))
            review.write(results[-1].row, review.render(results[-1]))
        rows = [
            results[at % 5].row
            | grader.decision.judge(score)
            | {"image": f"{at}.jpg", "patient": f"p{at // 4}", "new": True, "superseded": False}
            | {"sha256": results[at % 5].row["sha256"][:20] + f"{at:044}"}
            | {"eye": "left" if at % 4 < 2 or at % 12 < 4 else "right"}
            for at, score in enumerate(random.permutation(MANY) / 900)
        ]
        retake = {"status": "ungradable", "reason": "too dark", "refer_for": "retake"}
        for row in rows[::30]:
            row |= retake | {"refer": True, "grade": None, "score": None, "p_referable": None}
        review.write_page(rows, grader, "week 12")
    return path.as_uri(), pd.DataFrame(rows), rows


def names(page):
    return page.locator(".card .name")


def frame(page):
    return page.locator("#frame").bounding_box()


@SCREENS
def test_a_small_batch_with_awkward_names(page, grader, photos, tmp_path):
    (photos / "0.jpg").rename(photos / f"{MARKUP}_left.jpg")
    (photos / "1.jpg").rename(photos / "7_left.jpg")
    (photos / "empty.jpg").touch()
    run_prediction_job(grader, [photos], tmp_path / "out.csv", report=tmp_path / "review #1.html")
    page.goto((tmp_path / "review #1.html").as_uri())
    expect(page.locator("h1")).to_have_text("Review of photos")
    assert sorted(names(page).all_inner_texts()) == sorted(path.name for path in photos.iterdir())
    picture = page.locator(".card img").first
    plain = picture.get_attribute("src")
    page.keyboard.press("e")
    expect(picture).not_to_have_attribute("src", plain)
    expect(picture).to_have_js_property("naturalWidth", 536)
    page.check("#grouped")
    expect(page.locator("#cards")).to_contain_text(f"Patient {MARKUP}")
    page.select_option("#status", "unreadable")
    expect(page.locator(".card")).to_contain_text(["the file could not be read"])
    page.select_option("#status", "")
    page.fill("#patient", "7")
    expect(names(page)).to_have_text(["7_left.jpg"])


def test_it_opens_with_the_batch_and_sorts_by_severity_or_doubt(page, batch, grader):
    address, table, _ = batch
    page.goto(address)
    referral, retakes = grader.decision.referral, table["score"].isna()
    expect(page.locator("h1 + p")).to_contain_text(f"referred from a score of {referral:.2f}")
    expect(page.locator("h1 + p")).to_contain_text(str(pd.Timestamp.now().year))
    referred = (table["score"] >= referral).sum()
    expect(page.locator("#totals li")).to_contain_text(
        ["3,000 images", f"{referred:,} to refer", "100 for a retake", "750 patients"]
    )
    expect(names(page)).to_have_text(table.nlargest(48, "score")["image"].tolist())
    page.locator(".card").last.scroll_into_view_if_needed()
    expect(names(page)).to_have_count(96)
    page.select_option("#order", "doubt")
    nearest = (table["score"] - referral).abs().nsmallest(48).index
    expect(names(page)).to_have_text(table["image"][nearest].tolist())
    page.select_option("#status", "retake")
    expect(page.locator("#cards h2")).to_have_text(["Retakes: 100 images"])
    expect(names(page)).to_have_text(table["image"][retakes][:48].tolist())


def test_patients_stand_together_with_their_flags_in_the_order_of_their_list(page, batch):
    address, table, rows = batch
    page.goto(address)
    page.check("#grouped")
    patients = aggregate_patients(rows)[:12]
    assert any(one["flag"] for one in patients)
    for heading, one in zip(page.locator("#cards h2").all_inner_texts(), patients, strict=True):
        assert heading.startswith(f"Patient {one['patient']}refer")
        assert heading.endswith(one["flag"])
    shown = table.set_index("image").loc[names(page).all_inner_texts()]
    assert shown["patient"].tolist() == [one["patient"] for one in patients for _ in range(4)]
    assert all(eyes.is_monotonic_increasing for _, eyes in shown.groupby("patient")["eye"])


def test_filters_return_to_the_top_and_survive_a_reload(page, batch):
    page.goto(batch[0])
    page.locator(".card").last.scroll_into_view_if_needed()
    assert page.evaluate("scrollY") > 2000
    page.select_option("#grade", "2")
    assert page.evaluate("scrollY") == 0
    page.select_option("#order", "doubt")
    page.fill("#file", "1")
    before = names(page).all_inner_texts()
    page.reload()
    expect(page.locator("#file")).to_have_value("1")
    expect(names(page)).to_have_text(before)
    assert set(batch[1].set_index("image")["grade"][before]) == {2}


@SCREENS
def test_the_viewer_fills_the_window_and_zooms_to_the_files_own_pixels(page, batch):
    page.goto(batch[0])
    order, screen = names(page).all_inner_texts(), page.viewport_size
    page.locator(".card button").nth(20).click()
    assert page.locator("#viewer").bounding_box() == {"x": 0, "y": 0, **screen}
    expect(page.locator("#frame .photograph").last).to_have_js_property("naturalWidth", 3216)
    stage = page.locator("#stage").bounding_box()
    assert stage["height"] > screen["height"] / 2
    page.wait_for_function("view.width === 3216")
    fitted = frame(page)
    assert max(fitted[key] / stage[key] for key in ("width", "height")) == pytest.approx(
        1, abs=0.01
    )
    middle = stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2
    page.mouse.move(*middle)
    page.mouse.wheel(0, -100)
    page.wait_for_function("view.zoom > 1")
    for _ in range(6):
        page.keyboard.press("+")
    zoomed = frame(page)
    assert zoomed["width"] > 3216
    page.mouse.down()
    page.mouse.move(middle[0] + 70, middle[1] - 30)
    page.mouse.up()
    moved = [frame(page)[axis] - zoomed[axis] for axis in "xy"]
    assert moved == pytest.approx([70, -30], abs=1)

    def redness():
        pixels = np.array(Image.open(io.BytesIO(page.screenshot(clip=stage))), float)[9:-9, 9:-9]
        return (pixels[..., 0] - pixels[..., 1]).mean(), pixels.mean()

    assert redness()[0] > 20
    page.keyboard.press("r")
    assert redness()[0] == 0 < redness()[1]
    for key, at in (("ArrowRight", 21), ("ArrowLeft", 20), ("ArrowLeft", 19)):
        page.keyboard.press(key)
        expect(page.locator("#title")).to_have_text(order[at])
    assert frame(page)["width"] <= stage["width"] + 1
    page.keyboard.press("Escape")
    expect(page.locator("#viewer")).to_be_hidden()
    expect(focused := page.locator(".card button").nth(19)).to_be_focused()
    expect(focused).to_have_css("outline-style", "solid")
    expect(focused).to_be_in_viewport()


def test_two_fingers_zoom(page, batch):
    page.goto(batch[0])
    page.locator(".card button").first.tap()
    page.wait_for_function("view.width === 3216")
    before, touch = frame(page)["width"], page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 50), ("touchMove", 100), ("touchMove", 150)):
        points = [{"x": 384 + side * reach, "y": 500, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("view.zoom > 2.9")
    assert frame(page)["width"] == pytest.approx(3 * before, rel=0.02)


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_grades_and_notes_survive_a_reload_among_thousands(page, batch, tmp_path):
    page.goto(batch[0])
    order = names(page).all_inner_texts()
    page.locator(".card button").first.click()
    for key in ("3", "ArrowRight", "u", "ArrowRight", "4", "Delete", "ArrowRight", "n"):
        page.keyboard.press(key)
    page.keyboard.type('=1, "u" 2')
    page.keyboard.press("Enter")
    page.click("#next")
    page.click("#verdicts button[value='0']")
    expect(page.locator("#verdicts [aria-pressed=true]")).to_have_text(["0 none"])
    page.reload()
    page.select_option("#status", "reviewed")
    expect(page.locator(".verdict")).to_have_text(
        ["Your grade: 3 severe", "Your grade: ungradable", 'Note: =1, "u" 2', "Your grade: 0 none"]
    )
    table = download(page, tmp_path / "corrections.csv")
    assert table[["image", "grade", "note"]].to_numpy().tolist() == [
        [order[0], "3", ""],
        [order[1], "ungradable", ""],
        [order[3], "", '\'=1, "u" 2'],
        [order[4], "0", ""],
    ]


def test_corrections_are_labels_and_stay_with_their_photographs(page, grader, photos, tmp_path):
    (photos / "0.jpg").rename(photos / "=a,b.jpg")
    out, report, saved = tmp_path / "out.csv", tmp_path / "r.html", tmp_path / "corrections.csv"
    run_prediction_job(grader, [photos], out, report=report)
    page.goto(report.as_uri())
    order = names(page).all_inner_texts()
    page.locator(".card button").first.click()
    for key in "01234":
        page.keyboard.press(key)
        page.keyboard.press("ArrowRight")
    page.fill("#note", "ask a colleague")
    page.click("#close")
    download(page, saved)
    given = dict(zip(order, range(5), strict=False))
    assert {one.name: one.grade for one in read_sets([saved], [photos]).entries} == given
    found = evaluate(out, saved)
    assert (found.summary["n"], found.summary["labelled_ungradable"]) == (5, 0)
    assert "come from the review page" in found.heard[0]
    pd.DataFrame({"image": order, "grade": 2}).to_csv(tmp_path / "old.csv", index=False)
    entries = read_sets([tmp_path / "old.csv"], [photos], Columns(corrections=[saved])).entries
    assert {one.name: one.grade for one in entries} == given | {order[5]: 2}
    Image.fromarray(drawn(9)).save(photos / order[0])
    (photos / order[1]).unlink()
    order[2] = (photos / order[2]).rename(photos / "moved.jpg").name
    run_prediction_job(grader, [photos], out, report=report)
    page.reload()
    assert {name.removeprefix("./") for name in download(page, saved)["image"]} == set(order[2:])
    assert len(find_entries([saved], [photos], Columns())) == 3
    assert sorted(names(page).all_inner_texts()) == sorted(path.name for path in photos.iterdir())


def test_review_page_keeps_visits_apart_and_lists_no_superseded_retake(page, grader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    Image.fromarray(drawn(4)).save(inbox / "7_left_2020-01-05.jpg")
    Image.fromarray(drawn(0)).save(inbox / "7_left_2026-03-04_b.jpg")
    for name in ("7_left_2026-03-04_a.jpg", "7_right_2020-01-05.jpg"):
        Image.new("RGB", (300, 300)).save(inbox / name)
    run_prediction_job(grader, [inbox], tmp_path / "out.csv", report=tmp_path / "review.html")
    page.goto((tmp_path / "review.html").as_uri())
    expect(page.locator("#totals li")).to_contain_text(
        ["1 for a retake", "1 not graded, with no retake", "1 patient at 2 visits, 1 to refer"]
    )
    expect(page.locator(".tag")).to_have_text(
        ["refer", "retake", "not referred", "no retake needed"]
    )
    page.check("#grouped")
    headings = page.locator("#cards h2")
    expect(headings).to_contain_text(["7, 2020-01-05refer", "7, 2026-03-04not referred"])
    expect(headings).to_contain_text(["right eye not graded", "ungradable image superseded"])
    page.locator(".card button").last.click()
    expect(page.locator("#result")).to_contain_text("2026-03-04; right eye missing")
    page.keyboard.press("Escape")
    page.select_option("#status", "retake")
    expect(names(page)).to_have_text(["7_right_2020-01-05.jpg"])


def test_a_page_without_its_folder_or_its_storage_says_so(page, grader, photos, tmp_path):
    run_prediction_job(grader, [photos], tmp_path / "out.csv", report=tmp_path / "review.html")
    shutil.rmtree(tmp_path / "review_files")
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full') }")
    page.goto((tmp_path / "review.html").as_uri())
    expect(page.locator(".blank")).to_contain_text(["review_files must stay beside"] * 6)
    page.locator(".card button").first.click()
    expect(page.locator("#absence")).to_contain_text("The picture is missing")
    page.keyboard.press("2")
    expect(page.locator("#viewer .warning")).to_be_visible()
    page.keyboard.press("Escape")
    assert download(page, tmp_path / "c.csv")["grade"].tolist() == ["2"]


def test_each_kind_of_lesion_has_outlines_that_can_be_switched_off(page, tmp_path):
    labels = pd.read_csv(real("test_labels.csv")).query("diagnosis == 3")[:3]
    paths = [next(real("test_images").glob(f"{name}.*")) for name in labels["id_code"]]
    run_prediction_job(
        Grader.load(flips=1), paths, tmp_path / "out.csv", report=tmp_path / "review.html"
    )
    table = pd.read_csv(tmp_path / "out.csv")
    page.goto((tmp_path / "review.html").as_uri())
    expect(page.locator("#evidence")).to_have_count(0)
    page.wait_for_function("document.images[1].naturalWidth > 0")
    for kind in LESIONS:
        layers, counts = page.locator(f".{kind}:visible"), table[f"{kind}_count"]
        expect(layers).to_have_count(int((counts > 0).sum()))
        page.uncheck(f"#{kind}")
        expect(layers).to_have_count(0)
    assert (table["haemorrhages_count"] > 0).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"keep_rgb": True}, {"turn": 6}, {"format": "PNG"}, {"trailer": 1}],
)
def test_the_large_picture_has_the_files_detail_and_none_of_its_tags(options):
    exif, file = Image.Exif(), io.BytesIO()
    exif.update({0x010E: "Example Name", 0x0112: options.get("turn", 1)})
    image = Image.fromarray(drawn(3)).resize((3216, 2136))
    image.save(file, **{"format": "JPEG", "exif": exif, "comment": "Example Name"} | options)
    content = file.getvalue() + b"Example Name\xff\xd9" * options.get("trailer", 0)
    detail = in_detail(decode(content, 500))
    assert b"Example" not in detail
    assert np.abs(decode(detail).pixels - decode(content).pixels.astype(int)).mean() < 1
