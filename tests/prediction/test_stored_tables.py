"""Tables and journals that earlier releases wrote."""

import shutil

import pandas as pd
import pytest

from aptos import InputError
from aptos.inference.predictions import COLUMNS
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED
from tests.prediction.helpers import read_backups, read_table

# It has a `note` column, a manifest's patient (a.jpg), a typed one (b.jpg), a replaced
# photograph (c.jpg) and an absent one (2_left.jpg).
STORED_OUTPUTS = STORED.with_name("0.2.0-outputs")
TABLE_NAMES = {"out": "predictions.csv", "patients": "patients.csv", "eyes": "eyes.csv"}


@pytest.fixture
def clinic(tmp_path):
    directory = shutil.copytree(STORED_OUTPUTS, tmp_path / "clinic")
    (directory / "state").rename(directory / ".aptos")
    return directory


def test_outputs_of_0_2_0_are_updated_with_nothing_lost(grader, clinic):
    tables = {option: clinic / name for option, name in TABLE_NAMES.items()}
    run_prediction_job(grader, [clinic / "inbox"], **tables)
    for path in tables.values():
        assert read_backups(path) == [(STORED_OUTPUTS / path.name).read_bytes()]
    table = read_table(tables["out"])
    assert set(table.columns) == {*COLUMNS, "note"}
    assert table[["image", "patient", "eye", "note"]].to_numpy().tolist() == [
        ["1_left.jpg", "1", "left", "about 1_left.jpg"],
        ["1_right.jpg", "1", "right", "about 1_right.jpg"],
        ["a.jpg", "7", "left", "about a.jpg"],
        ["b.jpg", "7", "right", "about b.jpg"],
        ["c.jpg", "", "", ""],
    ]
    shutil.move(clinic / "absent" / "2_left.jpg", clinic / "inbox")
    run_prediction_job(grader, [clinic / "inbox"], **tables)
    assert read_table(tables["out"])["note"]["2_left.jpg"] == "about 2_left.jpg"


def test_users_date_column_in_a_0_2_0_table_stays_theirs(grader, clinic):
    out = clinic / "predictions.csv"
    read_table(out).assign(**{"Visit date": "5 Jan"}).to_csv(out, index=False)
    run_prediction_job(grader, [clinic / "inbox"], out)
    assert read_table(out).loc["a.jpg", ["Visit date", "visit_date"]].tolist() == ["5 Jan", ""]


@pytest.mark.parametrize("read_options", [{}, {"dtype": str, "keep_default_na": False}])
@pytest.mark.parametrize("level", ["patients", "eyes"])
def test_grader_aggregates_a_0_2_0_table_with_its_absent_rows(level, read_options, grader):
    actual = getattr(grader, level)(pd.read_csv(STORED_OUTPUTS / "predictions.csv", **read_options))
    expected = (STORED_OUTPUTS / f"{level}.csv").read_text()
    actual = actual.drop(columns=["visit_date", "dicom_uid"]).to_csv(index=False)
    assert actual.lower() == expected.lower()


def test_grader_aggregates_a_0_1_0_table(grader):
    table = pd.read_csv(STORED.with_name("format-1-predictions.csv"))
    actual = grader.patients(table).set_index("worst_image").loc[table["image"]]
    for column in ("grade", "score", "refer"):
        assert actual[column].tolist() == table[column].tolist()
    assert set(actual["refer_for"][actual["refer"]]) == {"retinopathy"}
    table = table[:2].assign(patient=7, eye=["left", "right"])
    table.loc[1, ["status", "grade", "score"]] = "unreadable", None, None
    columns = ["patient", "grade", "refer_for", "flag"]
    assert grader.patients(table)[columns].to_numpy().tolist() == [
        ["7", 3, "retinopathy; retake", "right eye not graded"]
    ]
    with pytest.raises(InputError, match="lacks status"):
        grader.patients(table.drop(columns="status"))
    with pytest.raises(InputError, match="`grade` must hold numbers"):
        grader.patients(table.assign(grade="severe"))


def test_table_without_visit_dates_supersedes_nothing(grader):
    """aptos 0.2.0 did not record DICOM dates, so the graded image may be years older."""
    table = pd.read_csv(STORED_OUTPUTS / "predictions.csv")[:2]
    table = table.assign(image=["a.dcm", "b.dcm"], patient="7", eye="left", reason="blurred")
    columns = ["status", "grade", "refer", "refer_for"]
    table[columns] = [["graded", 0, False, ""], ["ungradable", None, True, "retake"]]
    for aggregate in (grader.patients, grader.eyes):
        assert aggregate(table)["refer_for"].tolist() == ["retake"]
        assert aggregate(table.assign(visit_date="2026-03-04"))["refer_for"].tolist() == [""]


@pytest.mark.parametrize("read_options", [{}, {"dtype": str, "keep_default_na": False}])
@pytest.mark.parametrize("patient", ["1.97001E+11", "110101199003071000", "#N/A"])
def test_ids_that_a_spreadsheet_destroyed_merge_no_rows(patient, read_options, grader, out):
    read_table(out).assign(patient=patient).to_csv(out, index=False)
    assert grader.patients(pd.read_csv(out, **read_options))["patient"].tolist() == [""] * 6


def test_long_ids_that_pandas_read_as_floats_merge_no_rows(grader, out):
    patients = [f"11010119900307123{digit}" for digit in range(5)]
    read_table(out).assign(patient=[*patients, ""]).to_csv(out, index=False)
    assert len(grader.patients(pd.read_csv(out))) == 6
