"""Evaluating by eye and by patient, from DataFrames, with corrections, and in one table."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from aptos import InputError
from aptos.base.files import digest_file
from aptos.data.columns import Columns
from aptos.data.sets import as_samples, find_entries, read_sets
from aptos.evaluation.evaluate import evaluate
from aptos.evaluation.league import league
from aptos.imaging.preprocess import preprocess
from aptos.inference.aggregation import aggregate_eyes, aggregate_patients
from aptos.inference.predictions import COLUMNS, from_frame
from aptos.reports.league import format_league
from aptos.reports.tables import describe
from tests.helpers import cli
from tests.test_evaluation import made_up, sklearn_kappa


@pytest.fixture
def fields():
    """75 patients with two fields of each eye. Every eleventh image was not graded."""
    table = made_up().assign(
        patient=np.arange(300) // 4, eye=["left", "left", "right", "right"] * 75, seen_in=""
    )
    table.loc[::11, ["grade", "score"]] = np.nan
    refer = table["grade"].isna() | (table["score"] > 2.2)
    causes = np.select([table["grade"].isna(), refer], ["retake", "retinopathy"], "")
    return table.assign(refer=refer, refer_for=causes, target_sensitivity=0.999)


def sides(table, *kept):
    return table.drop(columns="truth"), table[["image", *kept]].assign(grade=table["truth"])


@pytest.mark.parametrize("level", ["eye", "patient"])
def test_the_worst_image_answers_for_its_eye_and_its_patient(level, fields):
    keys = ["patient", "eye"][: 1 + (level == "eye")]
    worst = fields.groupby(keys)[["truth", "grade", "refer"]].max()
    predictions, labels = sides(fields)
    rows = from_frame(predictions.reindex(columns=list(COLUMNS)))
    listed = pd.DataFrame({"eye": aggregate_eyes, "patient": aggregate_patients}[level](rows))
    of_units = worst["truth"].rename("grade").reset_index()
    anonymous = predictions.drop(columns=["patient", "eye"])
    for found in (
        evaluate(predictions, labels).summary[f"{level}s"],
        evaluate(predictions, labels, level=level).summary,
        evaluate(anonymous, sides(fields, "patient", "eye")[1], level=level).summary,
        evaluate(listed, sides(fields, "patient", "eye")[1]).summary,
        evaluate(predictions, of_units).summary,
        evaluate(listed, of_units).summary,
    ):
        assert found["n"] == len(worst)
        assert found["kappa"] == pytest.approx(sklearn_kappa(worst["truth"], worst["grade"]))
        expected = worst["refer"][worst["truth"] >= 2].mean()
        assert found["referable"]["sensitivity"] == pytest.approx(expected)
    with pytest.raises(InputError, match="allow the level"):
        evaluate(listed, labels, level="image")


def test_an_eye_whose_patient_is_unknown_is_never_pooled_with_another(fields):
    fields["patient"] = fields["patient"].astype(str).where(fields.index >= 40, "")
    found = evaluate(*sides(fields), level="patient").summary
    assert found["n"] + found["not_graded"] == 40 + 65


def test_a_patient_counts_as_seen_if_any_image_was(fields):
    fields.loc[[1, 2, 9], "seen_in"] = "training", "validation", "validation"
    seen = evaluate(*sides(fields), level="patient").summary["seen"]
    assert (seen["training"], seen["validation"], seen["without"]["n"]) == (1, 1, 73)


def test_dataframes_give_what_their_files_give(fields, tmp_path):
    paths = tmp_path / "p.csv", tmp_path / "l.csv"
    for table, path in zip(frames := sides(fields), paths, strict=True):
        table.round(6).to_csv(path, index=False)
    predictions, labels = frames[0].round(6), frames[1].set_index("image")
    assert evaluate(predictions, labels).summary == evaluate(*paths).summary
    assert evaluate(predictions, labels, compare=predictions).summary["comparison"]["n"] == 272
    with pytest.raises(InputError, match="the labels, row 3"):
        evaluate(predictions, frames[1].assign(grade=[0, 1, 2, 9] * 75))
    with pytest.raises(InputError, match="given twice"):
        evaluate(labels, labels)


def test_the_text_leads_with_three_figures_and_says_when_the_aim_was_missed(fields):
    evaluation = evaluate(*sides(fields))
    lines, found = describe(evaluation).splitlines(), evaluation.summary
    assert lines[0].split() == ["kappa", "sensitivity", "specificity"]
    for line, figures in zip(lines[1:4], (found, found["eyes"], found["patients"]), strict=True):
        assert f"{figures['kappa']:.3f}" in line
        assert f"{figures['referable']['specificity']:.3f}" in line
    assert "aimed at was 0.999, and it was missed" in lines[6]
    assert "missed" not in describe(evaluate(*sides(fields), sensitivity=0.5))


def test_one_camera_has_one_row(fields):
    fields["camera"] = ["4288x2848, disc 80%x110%", "4288x2848, disc 80%x120%", "4288x2848"] * 100
    assert list(evaluate(*sides(fields)).summary["by"]["camera"]) == ["4288x2848"]


def test_corrections_win_in_order_and_a_blank_changes_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("image,grade\n0,4\n1,4\n2,\n3,ungradable\n5,3\ngone,1\n")
    (tmp_path / "b.csv").write_text("Image;Grade\n1.png;Mild\n")
    predictions = pd.DataFrame({"image": [f"{n}.png" for n in range(6)], "grade": 2})
    labels = pd.DataFrame({"image": range(5), "grade": 0, "patient": list("aabbc")})
    found = evaluate(
        predictions, labels, columns=Columns(corrections=[tmp_path / "a.csv", tmp_path / "b.csv"])
    )
    table = found.cases.table.set_index("image")
    assert table["truth"].to_dict() == {"0.png": 4, "1.png": 1, "2.png": 0, "4.png": 0, "5.png": 3}
    assert table["patient"].tolist() == ["a", "a", "b", "c", ""]
    assert (found.summary["labelled_ungradable"], found.summary["without_prediction"]) == (1, 1)


def test_a_review_goes_to_the_photograph_that_was_reviewed(labels, images, photos, tmp_path):
    name = (photos / "0.jpg").rename(photos / "drawn0000.png").name
    (tmp_path / "more.csv").write_text(f"image,grade\n{name},0\n1,1\n")
    sets, review = ([labels, tmp_path / "more.csv"], [images, photos]), tmp_path / "review.csv"
    before = {one.name: one.grade for one in read_sets(*sets).entries}
    review.write_text(f"image,grade,reviewed_sha256\n{name},4,{digest_file(photos / name)}\n2,3,\n")
    after = {one.name: one.grade for one in read_sets(*sets, Columns(corrections=[review])).entries}
    assert after == before | {f"set2/{name}": 4, "set2/2.jpg": 3}
    review.write_text(f"image,grade,reviewed_sha256\n{name},4,{'a' * 64}\n")
    with pytest.raises(InputError, match="could be any of"):
        read_sets(*sets, Columns(corrections=[review]))
    entries = find_entries([tmp_path / "more.csv"], [photos], Columns(corrections=[review]))
    with pytest.raises(InputError, match="not the photograph that was reviewed"):
        as_samples(entries, [preprocess(entry.path, []) for entry in entries])
    with pytest.raises(InputError, match="not the photograph that was reviewed"):
        evaluate(pd.DataFrame({"image": [name], "grade": 1, "sha256": "b" * 64}), review)


@pytest.fixture
def pairs(tmp_path, monkeypatch):
    """Two models on two sets, with the pairs of one set apart."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("north", "south")):
        for model, error in (("=a_1", 0.4), ("b|&%", 0.9)):
            predictions, labels = sides(made_up(seed=seed, error=error))
            predictions.to_csv(f"{model}-{name}.csv", index=False)
        labels.to_csv(f"{name}.csv", index=False)
    return [
        (f"{m}-{name}.csv", f"{name}.csv") for m in ("=a_1", "b|&%") for name in ("north", "south")
    ]


def test_one_table_holds_what_separate_evaluations_give(pairs):
    files = [path for pair in pairs for path in pair]
    table = pd.read_csv(io.StringIO(cli("evaluate", *files, "--table", "csv").stdout))
    assert table["labels"].tolist() == ["north.csv"] * 3 + ["south.csv"] * 3
    for (first, labels), (second, _), (_, rows) in zip(
        pairs[:2], pairs[2:], table.groupby("labels"), strict=True
    ):
        alone, paired = evaluate(first, labels), evaluate(second, labels, compare=first)
        expected = alone.summary, paired.summary, paired.summary["comparison"]["difference"]
        assert rows["predictions"].tolist() == [f"'{first}", second, second]
        for (_, row), found in zip(rows.iterrows(), expected, strict=True):
            for key, of in (("kappa", found), ("sensitivity", found["referable"])):
                numbers = row[[key, f"{key}_low", f"{key}_high"]].tolist()
                assert numbers == pytest.approx([of[key], *of[f"{key}_interval"]], abs=1e-6)
    assert len(json.loads(cli("evaluate", *files, "--json").stdout)["entries"]) == 4
    assert "in pairs" in cli("evaluate", *files[:3], status=2).stderr


def test_names_stay_text_in_every_form(pairs):
    entries = league(pairs)
    text, markdown, latex = (format_league(entries, form) for form in ("text", "markdown", "latex"))
    for form in (text, markdown, latex):
        assert all(f"{entry['kappa']:.3f}" in form for entry in entries)
    assert "b|&%-south.csv minus =a_1-south.csv" in text
    assert [row.replace("\\|", "").count("|") for row in markdown.splitlines()[:8]] == [9] * 8
    rows = [row for row in latex.splitlines() if row.endswith("\\\\")]
    assert [row.replace("\\&", "").count("&") for row in rows] == [7] * 13
    assert r"b\textbar{}\&\%-north.csv" in latex
    assert r"minus =a\_1-north.csv" in latex


def test_a_diseased_eye_without_a_prediction_is_still_a_missed_patient():
    labels = pd.DataFrame({"image": ["1_l", "1_r", "2_l", "2_r", "3_l"], "grade": [3, 0, 2, 0, 0]})
    predictions = labels[1:].assign(grade=[0, 2, 1, 0])
    found = evaluate(predictions, labels, level="patient")
    assert found.summary["referable"]["sensitivity"] == 0.5
    assert describe(found).splitlines()[1].startswith("  3 patients")
    assert evaluate(predictions, labels).summary["patients"]["referable"]["sensitivity"] == 0.5
    with pytest.raises(InputError, match="which patient"):
        evaluate(*sides(made_up()), level="patient")


def test_patients_are_matched_by_their_whole_id():
    predictions = pd.DataFrame({"patient": ["5", "007"], "eye": "left", "grade": [0, 3]})
    labels = pd.DataFrame({"id": ["2023/5", "7"], "eye": "L", "grade": [4, 2]})
    for level in ("eye", "patient"):
        found = evaluate(predictions, labels, columns=Columns(patient="id"), level=level)
        assert found.cases.table["truth"].tolist() == [2]
