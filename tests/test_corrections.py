"""A model's grades are never labels, and a correction changes only the set that it is about."""

import shutil

import pandas as pd
import pytest

from aptos import InputError
from aptos.base.files import digest_file
from aptos.data.columns import Columns
from aptos.data.corrections import Correctable, correct
from aptos.data.labels import Label, match, read_labels
from aptos.data.prediction_tables import PredictionsAsLabelsError
from aptos.data.sets import read_sets
from aptos.evaluation.evaluate import evaluate
from aptos.evaluation.league import league
from tests.helpers import STORED, cli

STORED_TABLES = (
    "format-1-predictions.csv",
    "format-2-predictions.csv",
    "format-2/validation.csv",
)


def write_table(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def get_grades(label_files, directories, **options):
    entries = read_sets(label_files, directories, Columns(**options)).entries
    return [entry.grade for entry in entries]


@pytest.fixture
def two_sets(photos, tmp_path):
    """Two label files and directories, each with another photograph called 1.jpg, of grade 0."""
    for index, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        shutil.copy(photos / f"{index}.jpg", tmp_path / name / "1.jpg")
        write_table(tmp_path / f"{name}.csv", image=["1.jpg"], grade=[0])
    return [tmp_path / "a.csv", tmp_path / "b.csv"], [tmp_path / "a", tmp_path / "b"]


@pytest.mark.parametrize("name", STORED_TABLES)
@pytest.mark.parametrize("own_column", ["my_grade", "dr_grade", "diagnosis"])
def test_stored_predictions_are_labels_only_with_named_column(name, own_column):
    table = pd.read_csv(STORED.parent / name).assign(**{own_column: 3})
    with pytest.raises(PredictionsAsLabelsError, match="--grade-column"):
        read_labels(table)
    assert {label.grade for label in read_labels(table, Columns(grade=own_column))} == {3}


def test_eye_and_patient_tables_are_refused_as_labels(grader, photos):
    table = grader.predict(photos)
    for result in (grader.eyes(table), grader.patients(table), table[["grade", "score", "refer"]]):
        with pytest.raises(PredictionsAsLabelsError):
            read_labels(result.rename(columns=str.upper))


def test_check_exits_with_status_2_for_predictions(photos):
    result = cli("check", STORED.parent / STORED_TABLES[1], "--images", photos, status=2)
    assert "is a table of predictions" in result.stderr


def test_predictions_are_corrections_only_with_own_column_named(photos, tmp_path):
    labels = write_table(tmp_path / "l.csv", image=["0.jpg", "1.jpg"], grade=[0, 0])
    path = write_table(
        tmp_path / "p.csv", image=["0.jpg", "1.jpg"], grade=[1, 1], p_referable=0.2, mine=["", 4]
    )
    for options in ({}, {"grade": "grade"}):
        with pytest.raises(PredictionsAsLabelsError, match="--corrections-column"):
            get_grades([labels], [photos], corrections=[path], **options)
    assert get_grades([labels], [photos], corrections=[path], corrections_grade="mine") == [0, 4]
    write_table(labels, image=["0.jpg", "1.jpg"], mine=[0, 0])
    assert get_grades([labels], [photos], corrections=[path], grade="mine") == [0, 4]


@pytest.mark.parametrize("grades", [[2, 3], [2, 2]])
def test_corrections_of_one_name_go_to_each_set_by_hash(grades, two_sets, tmp_path):
    hashes = [digest_file(directory / "1.jpg") for directory in two_sets[1]]
    path = write_table(tmp_path / "c.csv", image="1.jpg", grade=grades, reviewed_sha256=hashes)
    assert get_grades(*two_sets, corrections=[path]) == grades


def test_correction_goes_to_the_set_whose_directory_it_names(two_sets, tmp_path):
    path = write_table(tmp_path / "c.csv", image=["b/1.jpg"], grade=[3])
    assert get_grades(*two_sets, corrections=[path]) == [0, 3]


@pytest.mark.parametrize("is_image_missing", [False, True])
def test_correction_that_fits_two_sets_raises(is_image_missing, two_sets, tmp_path):
    if is_image_missing:
        (tmp_path / "b" / "1.jpg").rename(tmp_path / "b" / "2.jpg")
    path = write_table(tmp_path / "c.csv", image=["1.jpg"], grade=[3])
    with pytest.raises(InputError, match="could be any of"):
        get_grades(*two_sets, corrections=[path])


def test_correction_without_hashes_reaches_one_sets_tables_but_never_two_sets(tmp_path):
    def correct_tables(*set_ids):
        targets = [
            Correctable(match([Label("1", 0, "row")], ["1"]), ["1"], lambda _: "", set_id=set_id)
            for set_id in set_ids
        ]
        correct(targets, [write_table(tmp_path / "c.csv", image=["1"], grade=[3])])
        return [target.matches.found[0].grade for target in targets]

    assert correct_tables("a", "a") == [3, 3]
    with pytest.raises(InputError, match="could be any of"):
        correct_tables("a", "b")


def create_pair(labelled_images):
    """Return predictions for two left eyes, and labels of grade 0 for `labelled_images` too."""
    predictions = pd.DataFrame({"image": ["10_left.jpg", "11_left.jpg"], "grade": [0, 3]})
    return predictions, pd.concat(
        [predictions, pd.DataFrame({"image": labelled_images, "grade": 0})]
    )


@pytest.mark.parametrize(("south_images", "expected"), [(["10_right.jpg"], 0.5), ([], 1)])
def test_correction_without_prediction_never_changes_another_sets_patient(
    south_images, expected, tmp_path
):
    north, south = create_pair([]), create_pair(south_images)
    path = write_table(tmp_path / "c.csv", image=["10_right.jpg"], grade=[4])
    entries = league([north, south, south], Columns(corrections=[path]), level="patient")
    assert [entry["accuracy"] for entry in entries] == [1, expected, expected]


def test_correction_replaces_label_that_has_no_prediction(tmp_path):
    predictions, labels = create_pair(["10_right.jpg"])
    paths = [
        write_table(tmp_path / f"{grade}.csv", image=["10_right.jpg", "11_right.jpg"], grade=grade)
        for grade in (4, 1)
    ]
    cases = evaluate(predictions, labels, columns=Columns(corrections=paths), level="patient").cases
    assert cases.table["truth"].to_dict() == {"10": 1, "11": 3}
    assert len(cases.without_prediction) == 2


def test_ungradable_correction_of_replaced_image_raises(two_sets, tmp_path):
    path = write_table(tmp_path / "c.csv", image=["1.jpg"], grade="ungradable", reviewed_sha256="f")
    with pytest.raises(InputError, match="not the photograph"):
        get_grades(two_sets[0][:1], two_sets[1][:1], corrections=[path])


def test_read_sets_refuses_options_that_would_have_no_effect(two_sets, photos, tmp_path):
    shutil.copytree(photos, (directory := tmp_path / "by_grade") / "2")
    with pytest.raises(InputError, match="needs --corrections"):
        get_grades(*two_sets, corrections_grade="mine")
    with pytest.raises(InputError, match="no column 'mine' for --grade-column"):
        get_grades([directory], [], grade="mine")
