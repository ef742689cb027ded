"""Visits, retakes and companion files, from the files to the eye and patient tables."""

import cv2
import pandas as pd
import pytest
from PIL import Image
from pydicom import uid

from aptos import InputError
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED, cli, dicom, drawn
from tests.prediction.helpers import read_table, save_eye


def predict_tables(grader, directory, **options):
    """Return the three tables, after checking that Python gives the same ones as the command."""
    paths = {name: directory.with_name(f"{name}.csv") for name in ("out", "patients", "eyes")}
    run_prediction_job(grader, [directory], **paths, **options)
    predictions = grader.predict(directory, **options)
    for table in (predictions, pd.read_csv(paths["out"])):
        for level in ("patients", "eyes"):
            actual = getattr(grader, level)(table).to_csv(index=False)
            assert actual.lower() == paths[level].read_text().lower()
    return [read_table(path, "patient") for path in paths.values()]


def test_dicom_visits_get_a_row_each_with_the_worst_images_uid(grader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    files = [("20200105", "L", 4), ("20200105", "R", 0), ("20260304", "L", 5)]
    for number, (study_date, side, index) in enumerate(files, start=1):
        dataset = dicom(drawn(index), PatientID="42", StudyDate=study_date, ImageLaterality=side)
        dataset.SOPInstanceUID = f"1.2.3.{number}"
        dataset.save_as(inbox / f"IM{number}", enforce_file_format=True)
    for _ in range(2):  # The second run reads the tags from the cache.
        predictions, patients, eyes = predict_tables(grader, inbox)
        assert predictions["dicom_uid"].tolist() == ["1.2.3.1", "1.2.3.2", "1.2.3.3"]
        assert patients[["visit_date", "refer", "images", "dicom_uid"]].to_numpy().tolist() == [
            ["2020-01-05", "true", "2", "1.2.3.1"],
            ["2026-03-04", "false", "1", "1.2.3.3"],
        ]
        assert len(eyes) == 3


def test_visit_date_comes_from_the_manifest_or_the_path(grader, tmp_path):
    for index, name in enumerate(("7_left_2020-01-05.jpg", "7_left_2026-03-04.jpg", "x.jpg")):
        save_eye(tmp_path / "inbox" / name, index)
    (manifest := tmp_path / "m.csv").write_text("image,patient,eye,visit_date\nx,7,R,2026-03-04\n")
    _, patients, _ = predict_tables(grader, tmp_path / "inbox", manifest=manifest)
    assert sorted(patients[["patient", "visit_date", "images"]].to_numpy().tolist()) == [
        ["7", "2020-01-05", "1"],
        ["7", "2026-03-04", "2"],
    ]


def test_name_pattern_applies_to_cached_results_and_in_python(grader, tmp_path):
    inbox, out, pattern = tmp_path / "inbox", tmp_path / "first.csv", "*_{eye}_{patient}"
    save_eye(inbox / "CR2_OD_10432.jpg", 0)
    save_eye(inbox / "CR2_OD_10433.jpg", 4)
    run_prediction_job(grader, [inbox], out)
    assert read_table(out)["patient"].tolist() == ["", ""]
    arguments = "--model", STORED, "--flips", 1, "--out", out, "--name-pattern", pattern
    assert "Kept 2 results" in cli("predict", inbox, *arguments).stderr
    assert read_table(out)["patient"].tolist() == ["10432", "10433"]
    for source in (inbox, grader.predict(inbox)):
        assert grader.patients(source, pattern)["patient"].tolist() == ["10433", "10432"]
    assert grader.grade(inbox / "CR2_OD_10432.jpg", name_pattern=pattern).row["patient"] == "10432"
    with pytest.raises(InputError, match="nobody"):
        grader.predict(inbox, name_pattern="{nobody}")


def test_successful_retake_clears_the_patient(grader, tmp_path, capsys):
    save_eye(tmp_path / "inbox" / "1_left (2).jpg", 0)
    save_eye(tmp_path / "inbox" / "1_right.jpg", 5)
    Image.new("RGB", (300, 300)).save(tmp_path / "inbox" / "1_left.jpg")
    predictions, patients, eyes = predict_tables(grader, tmp_path / "inbox")
    assert predictions["refer_for"].tolist() == ["", "retake", ""]
    assert patients[["refer", "flag", "not_graded"]].to_numpy().tolist() == [
        ["false", "ungradable image superseded", "1"]
    ]
    assert eyes["refer"].tolist() == ["false", "false"]
    printed = capsys.readouterr()
    assert "No retake is needed." in printed.out
    assert "0 to refer. No retake is needed for 1 " in printed.err


def test_companions_refer_only_an_eye_without_a_colour_image(grader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    red_free = cv2.cvtColor(drawn(0)[..., 1], cv2.COLOR_GRAY2RGB)
    for patient, side, is_colour in (
        *(("1", side, is_colour) for side in "LR" for is_colour in (True, False)),
        ("2", "L", True),
        ("2", "R", False),
        ("3", "L", True),
    ):
        image_type = ["ORIGINAL", "PRIMARY", "", "COLOR" if is_colour else "REDFREE"]
        dataset = dicom(drawn(0) if is_colour else red_free, PatientID=patient)
        dataset.update({"ImageLaterality": side, "ImageType": image_type})
        dataset.save_as(inbox / f"IM{patient}{side}{is_colour}", enforce_file_format=True)
    for patient in "34":
        report = dicom(drawn(0), uid.EncapsulatedPDFStorage, PatientID=patient)
        del report[0x00280000:0x00290000], report.PixelData
        report.EncapsulatedDocument = b"%PDF-1.4"
        report.save_as(inbox / f"REPORT{patient}", enforce_file_format=True)
    predictions, patients, eyes = predict_tables(grader, inbox)
    assert len(predictions) == 9
    assert patients["refer_for"].to_dict() == {"1": "", "2": "retake", "3": "", "4": "retake"}
    assert patients["flag"][["1", "3"]].tolist() == ["", "right eye missing"]
    retakes = eyes[eyes["refer"] == "true"]
    assert retakes[["patient", "eye"]].to_numpy().tolist() == [["2", "right"], ["4", ""]]


def test_plain_pdf_joins_its_patients_visit_and_alone_clears_nobody(grader, tmp_path):
    save_eye(tmp_path / "inbox" / "1_left_2026-03-04.jpg", 0)
    for patient in "12":
        Image.new("RGB", (60, 80)).save(tmp_path / "inbox" / f"{patient}_report.pdf")
    _, patients, _ = predict_tables(grader, tmp_path / "inbox")
    assert patients[["worst_image", "images", "refer"]].to_numpy().tolist() == [
        ["2_report.pdf", "1", "true"],
        ["1_left_2026-03-04.jpg", "2", "false"],
    ]


def test_undated_image_is_not_superseded_from_another_given_directory(grader, tmp_path):
    save_eye(tmp_path / "baseline" / "a.jpg", 0)
    (tmp_path / "later").mkdir()
    Image.new("RGB", (300, 300)).save(tmp_path / "later" / "b.jpg")
    (manifest := tmp_path / "m.csv").write_text("image,patient,eye\na,1,L\nb,1,L\n")
    paths, patients = [tmp_path / "baseline", tmp_path / "later"], tmp_path / "patients.csv"
    run_prediction_job(grader, paths, tmp_path / "out.csv", patients, manifest=manifest)
    assert pd.read_csv(patients)["refer_for"].tolist() == ["retake"]


@pytest.mark.parametrize("is_listed", [False, True])
def test_manifest_row_of_another_directory_names_no_given_image(is_listed, grader, tmp_path):
    for name in ("Ann/visit/left.jpg", "Bob/visit/left.jpg", "Bob/visit/right.jpg"):
        save_eye(tmp_path / name, 0)
    rows = ["image,patient", "Ann/visit/left.jpg,A", "Bob/visit/right.jpg,B"]
    (manifest := tmp_path / "m.csv").write_text(
        "\n".join(rows + ["Bob/visit/left.jpg,B"] * is_listed)
    )
    patients = grader.predict(tmp_path / "Bob" / "visit", manifest)["patient"]
    assert patients.tolist() == ["B" * is_listed, "B"]
