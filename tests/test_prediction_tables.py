"""A model's grades do not become labels, however the table was edited or saved."""

import shutil

import pandas as pd
import pytest

from aptos import InputError
from aptos.data.columns import Columns
from aptos.data.labels import read_labels
from aptos.data.sets import find_entries, read_sets
from aptos.evaluation.evaluate import evaluate
from aptos.kaggle.submission import submit
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED

OWN_GRADES = [4, 0, 3, 1, 0, 2]
OWN_COLUMN = Columns(grade="mine")


@pytest.fixture
def predictions(grader, photos):
    return grader.predict(photos)


@pytest.mark.parametrize("grade_column", ["grade", "diagnosis", "DR grade"])
@pytest.mark.parametrize(
    "kept_columns",
    [
        ["score"],
        ["p_referable"],
        ["model"],
        ["status", "refer"],
        ["sha256", "format"],
        ["target_sensitivity"],
    ],
    ids="+".join,
)
def test_read_labels_refuses_trimmed_or_renamed_predictions(
    kept_columns, grade_column, predictions, tmp_path
):
    table = predictions[[*kept_columns, "grade", "image"]].rename(columns={"grade": grade_column})
    table.to_csv(tmp_path / "table.csv", sep=";", decimal=",", index=False)
    for source in (table, tmp_path / "table.csv"):
        with pytest.raises(InputError, match="table of predictions"):
            read_labels(source)


@pytest.mark.parametrize(
    "other_columns",
    [
        {"score": [0.33, 0.33, 0.33, 2.67, 2.67, 2.67]},  # The mean of three graders.
        {"score": [0.9, 0.2, 0.5, 0.7, 0.1, 0.6]},
        {"status": "graded", "model": "CR-2"},
        {"refer": [0, 0, 0, 1, 1, 1]},
        {"pred": [0, 2, 0, 3, 1, 3], "p_referable": [0.1, 0.8, 0.2, 0.9, 0.3, 0.95]},
    ],
)
def test_read_labels_accepts_human_grades_beside_similar_columns(other_columns):
    grades = [0, 0, 0, 3, 3, 3]
    table = pd.DataFrame({"image": list("abcdef"), "diagnosis": grades, **other_columns})
    assert [label.grade for label in read_labels(table)] == grades


def test_read_labels_refuses_predictions_trimmed_in_place(grader, photos, tmp_path):
    run_prediction_job(grader, [photos], path := tmp_path / "results.csv")
    pd.read_csv(path)[["image", "grade"]].to_csv(path, index=False)
    with pytest.raises(InputError, match="table of predictions"):
        read_labels(path)


def test_submission_is_refused_as_labels_and_as_corrections(grader, photos, tmp_path):
    labels, submission = tmp_path / "train.csv", tmp_path / "entry.csv"
    pd.DataFrame({"id_code": range(6), "diagnosis": OWN_GRADES}).to_csv(labels, index=False)
    submit(grader, labels, photos, submission)
    assert evaluate(submission, labels).summary["n"] == 6
    for path in (submission, shutil.copy(submission, tmp_path / "submission.csv")):
        with pytest.raises(InputError, match="swapped"):
            evaluate(labels, path)
    with pytest.raises(InputError, match="--corrections-column"):
        read_sets([labels], [photos], Columns(grade="diagnosis", corrections=[submission]))


def test_read_labels_warns_if_named_column_is_the_models(predictions, capsys):
    read_labels(predictions.assign(mine=OWN_GRADES), OWN_COLUMN)
    assert "the model's" not in capsys.readouterr().err
    for column in ("grade", "copy"):
        read_labels(predictions.assign(copy=predictions["grade"]), Columns(grade=column))
        assert "the model's" in capsys.readouterr().err


def test_own_column_does_not_label_another_image_of_the_same_name(predictions):
    labels = predictions.assign(mine=OWN_GRADES)
    other_set = predictions.assign(sha256=predictions["sha256"].str[::-1])
    with pytest.raises(InputError, match="not the photograph"):
        evaluate(other_set, labels, columns=OWN_COLUMN)


def test_empty_cell_of_own_column_is_unlabelled_and_not_ungradable(predictions):
    labels = predictions.assign(mine=[4, 0, None, None, "ungradable", 2])
    summary = evaluate(predictions, labels, columns=OWN_COLUMN).summary
    assert [summary[key] for key in ("n", "without_label", "labelled_ungradable")] == [3, 2, 1]


def test_split_table_is_a_label_file_but_validation_table_is_not(predictions, photos, tmp_path):
    split = predictions[["image", "sha256", "reason"]].assign(grade=OWN_GRADES, status="usable")
    split.to_csv(tmp_path / "split.csv", index=False)
    entries = find_entries([tmp_path / "split.csv"], [photos], Columns())
    assert [entry.grade for entry in entries] == OWN_GRADES
    validation = pd.read_csv(STORED.with_name("format-2") / "validation.csv")
    with pytest.raises(InputError, match="table of predictions"):
        read_labels(validation.rename(columns={"grade": "level"}))


def test_evaluate_refuses_own_grades_as_predictions_after_rename(predictions, capsys):
    labels = predictions[["image"]].assign(grade=OWN_GRADES)
    table = predictions.rename(columns={"grade": "ai"}).assign(grade=OWN_GRADES)
    with pytest.raises(InputError, match=r"\['ai'\].*--prediction-column"):
        evaluate(table, labels)
    result = evaluate(table, table, columns=Columns(grade="grade"), prediction_column="ai")
    assert result.summary["kappa"] == evaluate(predictions, labels).summary["kappa"]
    assert "the model's" not in capsys.readouterr().err


def test_evaluate_refuses_predictions_whose_grades_were_edited(predictions):
    labels = predictions[["image"]].assign(grade=OWN_GRADES)
    edited = predictions.assign(grade=OWN_GRADES)
    with pytest.raises(InputError, match="were edited"):
        evaluate(edited, labels)
    assert evaluate(edited, labels, prediction_column="grade").summary["kappa"] == 1


@pytest.mark.parametrize("method", ["eyes", "patients"])
def test_own_column_of_summary_table_labels_rows_of_unknown_patients(method, grader, photos):
    for index, name in enumerate(["10_left", "11_left", "12_right"]):
        (photos / f"{index}.jpg").rename(photos / f"{name}.jpg")
    predictions = grader.predict(photos)
    table = getattr(grader, method)(predictions).assign(mine=OWN_GRADES)
    for source in (predictions, table):
        cases = evaluate(source, table, columns=OWN_COLUMN).cases
        assert cases.table.set_index("worst_image")["truth"].to_dict() == dict(
            zip(table["worst_image"], OWN_GRADES, strict=True)
        )
