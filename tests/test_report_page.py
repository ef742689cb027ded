"""The evaluation report, in a real browser and on paper."""

import io
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from aptos.evaluation.evaluate import evaluate
from aptos.prediction.predict import run_prediction_job
from aptos.reports.figures import draw_figures
from aptos.reports.report import publish
from aptos.runs.card import read_run
from tests.helpers import MARKUP, SCREENS, STORED, cli, real
from tests.test_evaluation import made_up


@pytest.fixture(scope="module")
def report(grader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    run_prediction_job(grader, [real("test_images")], folder / "out.csv")
    labels = pd.read_csv(real("test_labels.csv")).assign(site=MARKUP, oedema=[0, 1] * 41 + [0])
    labels.loc[::2, "site"] = "a_very_long_name_without_a_break" * 3
    predictions = pd.read_csv(folder / "out.csv").assign(p_oedema=lambda table: table["quality"])
    evaluation = evaluate(predictions, labels, by=["site"], compare=folder / "out.csv")
    publish(evaluation, folder / "report.html", folder / "figures", real("test_images"), STORED)
    assert len(list((folder / "figures").glob("*.pdf"))) == 6
    shutil.rmtree(folder / "figures")
    return (folder / "report.html").as_uri(), evaluation.summary


@SCREENS
def test_it_is_one_file_whose_pictures_can_be_enlarged(page, report):
    page.goto(report[0])
    figures = report[1]["kappa"], *map(report[1]["referable"].get, ("sensitivity", "specificity"))
    expect(page.locator("table").first.locator("td")).to_contain_text([f"{n:.3f}" for n in figures])
    expect(page.locator("body")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(6 + 12)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for image in page.locator(".grid img").all()[::4]:
        image.click()
        expect(large := page.locator("#large img")).to_have_attribute(
            "src", image.get_attribute("src")
        )
        assert large.bounding_box()["width"] == page.viewport_size["width"]
        page.keyboard.press("Escape")
        expect(large).to_be_hidden()


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_printing_loses_nothing(paper, page, report):
    page.goto(report[0])
    sheets = PdfReader(io.BytesIO(page.pdf(format=paper))).pages
    printed = re.sub(r"\s", "", "".join(sheet.extract_text() for sheet in sheets))
    rows = page.locator("tr, h2, p, li, figcaption").all_text_contents()
    assert len(rows) > 50
    for row in rows:
        assert re.sub(r"\s", "", row) in printed.replace("\ufb01", "fi").replace("\ufb02", "fl")


def test_what_the_terminal_warns_of_is_on_the_page(page, tmp_path):
    table = made_up().assign(target_sensitivity=0.99, model=["a", "b"] * 150, seen_in="training")
    table.drop(columns="truth").to_csv(tmp_path / "p.csv", index=False)
    table[["image"]].assign(grade=2, oedema="odd").to_csv(tmp_path / "l.csv", index=False)
    files = tmp_path / "p.csv", tmp_path / "l.csv", "--report", tmp_path / "r.html"
    done = cli("evaluate", *files, "--model", STORED)
    page.goto((tmp_path / "r.html").as_uri())
    shown, said = page.locator(".warning").all_inner_texts(), done.stderr.splitlines()
    assert len(said) == 4
    assert shown[2:] == said
    assert ["flatter" in shown[0], "was missed" in shown[1]] == [True, True]
    assert all(warning in done.stdout for warning in shown[:2])


def test_missed_severe_eyes_come_first_and_only_the_graded_file_is_shown(
    page, grader, photos, tmp_path
):
    table = grader.predict(photos).assign(grade=[4, 1, 0, 1, 3, 0]).drop(columns="score")
    labels = table[["image"]].assign(grade=[0, 2, 1, 3, 3, 2])
    shutil.copy(photos / "0.jpg", photos / "3.jpg")
    (photos / "1.jpg").unlink()
    evaluation = evaluate(table.assign(refer=table["grade"] > 1), labels)
    publish(evaluation, tmp_path / "r.html", images=photos)
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator(".name")).to_have_text([f"{n}.jpg" for n in (3, 5, 1, 0, 2)])
    expect(page.locator(".blank")).to_contain_text(["not the photograph that was", "No file"])
    expect(page.locator(".card img")).to_have_count(3)


def test_only_thresholds_that_gave_the_grades_are_drawn(grader, photos):
    table = grader.predict(photos)
    evaluation = evaluate(table, table[["image"]].assign(grade=[0, 1, 2, 3, 4, 0]))

    def drawn(run):
        return [
            line.get_ydata()[0] for line in draw_figures(evaluation, run)["scores"].axes[0].lines
        ]

    assert drawn(grader.runs[0]) == list(grader.decision.thresholds)
    assert drawn(None) == drawn(read_run(STORED.with_name("format-2"))) == []
