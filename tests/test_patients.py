"""Every image is in one patient's row, and no row holds two people."""

import pandas as pd
import pytest
from PIL import Image

from aptos import InputError
from aptos.data.sets import as_samples, read_sets
from aptos.evaluation.evaluate import evaluate
from aptos.imaging.identity import identity
from aptos.imaging.preprocess import preprocess
from aptos.prediction.predict import run_prediction_job
from tests.helpers import STORED, cli, dicom, drawn


def summary(grader, folders, out, manifest=None):
    (out / "out.csv").unlink(missing_ok=True)
    run_prediction_job(grader, folders, out / "out.csv", out / "p.csv", manifest=manifest)
    table = pd.read_csv(out / "p.csv", dtype={"patient": str}, keep_default_na=False)
    assert table["images"].sum() == len(pd.read_csv(out / "out.csv"))
    found = zip(table["patient"], table["images"], strict=True)
    return sorted(found, key=lambda each: (not each[0], each[0]))


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(drawn()).save(root / name)


def test_two_clinics_are_two_people_however_their_folders_are_given(grader, tmp_path):
    write(root := tmp_path / "in", "a/10_left.jpg", "b/10_right.jpg")
    for given_as in ([root], [root / "a", root / "b"], list(root.glob("*/*"))):
        assert summary(grader, given_as, tmp_path) == [("a/10", 1), ("b/10", 1)]
        assert set(grader.predict(given_as)["patient"]) == {"a/10", "b/10"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([("1", "", "A"), ("1", "", "B"), ("1", "", "a")], [("1 #1", 2), ("1 #2", 1)]),
        (
            [("1", "One^A", ""), ("1", "Two^B", ""), ("1", "", "")],
            [("1 #1", 1), ("1 #2", 1), ("", 1)],
        ),
        ([("UNKNOWN", "", ""), ("UNKNOWN", "", "")], [("", 1), ("", 1)]),
        (
            [("AN4471", "Fifth^An", "A"), ("AN4471", "", ""), ("AN4471", "AN^FIFTH", "")],
            [("AN4471", 3)],
        ),
        ([("FIFTH", "Fifth^An", ""), ("FIFTH", "", "")], [("patient-HIDDEN", 2)]),
    ],
)
def test_dicom_ids_are_one_person_unless_other_tags_disagree(files, expected, grader, tmp_path):
    (tmp_path / "in").mkdir()
    for number, (patient, name, issuer) in enumerate(files):
        dataset = dicom(drawn(), PatientID=patient, PatientName=name, IssuerOfPatientID=issuer)
        dataset.save_as(tmp_path / "in" / f"{number}.dcm", enforce_file_format=True)
    found = summary(grader, [tmp_path / "in"], tmp_path)
    assert [("patient-HIDDEN" if "patient-" in who else who, n) for who, n in found] == expected
    assert "FIFTH" not in (tmp_path / "out.csv").read_text().upper()


@pytest.mark.parametrize(
    ("patient", "name", "hidden"),
    [
        ("\u7532\u4e59", "\u7532^\u4e59", True),
        ("\u7532\u4e5912", "Ko^Otsu=\u7532^\u4e59", True),
        ("\u0930\u093e\u092e1", "\u0930\u093e\u092e", True),
        ("LIWU1970", "Li^Wu", True),
        ("JDOE2", "Doe^Jane", True),
        ("XEXAMPLE", "Example^Test", True),
        ("DR0012", "Sixth^F^^Dr", False),
        ("ANNEX7", "Fifth^Ann", False),
    ],
)
def test_an_id_is_hidden_only_if_it_is_the_name(patient, name, hidden):
    assert (
        identity(dicom(drawn(), PatientID=patient, PatientName=name)).patient != patient
    ) == hidden


def test_a_manifest_wins_over_names(grader, tmp_path):
    write(root := tmp_path / "in", "1_left.jpg", "2_left.jpg", "x.jpg", "y.jpg")
    manifest = tmp_path / "m.csv"
    manifest.write_text("Image;Patient;Eye\n1_left;007;OD\n\nx.jpg;007;Left eye\ngone;8;L\n")
    assert summary(grader, [root], tmp_path, manifest) == [("007", 2), ("2", 1), ("", 1)]
    options = "--model", STORED, "--manifest", manifest, "--out", tmp_path / "out.csv"
    assert "1 images in" in cli("predict", root, *options).stderr
    assert pd.read_csv(tmp_path / "out.csv")["eye"][:3].tolist() == ["right", "left", "left"]
    for text, message in (
        ("image,patient,eye\nx,1,both\n", "row 2: an eye is"),
        ("image,patient\nx,1\nx.jpg,2\n", "disagree"),
        ("image,patient\nz,1\n", "No row"),
        ("image,eye\nx,L\n", "`patient` column"),
    ):
        manifest.write_text(text)
        with pytest.raises(InputError, match=message):
            summary(grader, [root], tmp_path, manifest)


def test_evaluate_resamples_the_people_that_the_split_keeps_together(tmp_path):
    names = ["train/10_left", "val/10_right", "2/10_left2", "train/11_left"]
    for file, grades in (("p.csv", [0, 1, 2, 3]), ("l.csv", [0, 2, 2, 3])):
        pd.DataFrame({"image": names, "grade": grades}).to_csv(tmp_path / file, index=False)
    assert evaluate(tmp_path / "p.csv", tmp_path / "l.csv").summary["groups"] == 2


def test_dicom_patients_are_summarised_without_their_names(grader, tmp_path):
    (tmp_path / "in").mkdir()
    for index, side in enumerate("LR"):
        dataset = dicom(
            drawn(index), PatientName="Example^Test", PatientID="42", ImageLaterality=side
        )
        dataset.save_as(tmp_path / "in" / f"IM{index}", enforce_file_format=True)
    run_prediction_job(
        grader, [tmp_path / "in"], tmp_path / "out.csv", tmp_path / "p.csv", tmp_path / "r.html"
    )
    summary = pd.read_csv(tmp_path / "p.csv", keep_default_na=False).iloc[0]
    assert (summary["patient"], summary["images"], summary["flag"]) == (42, 2, "")
    assert not any(
        "Example" in (tmp_path / name).read_text() for name in ("out.csv", "p.csv", "r.html")
    )


def test_one_dicom_patient_is_one_group_whatever_the_files_are_called(tmp_path):
    for index, (name, patient) in enumerate([("1_left", "a"), ("2_left", "a"), ("3_left", "b")]):
        dataset = dicom(drawn(index), PatientID=patient)
        dataset.save_as(tmp_path / f"{name}.dcm", enforce_file_format=True)
    (tmp_path / "l.csv").write_text("image,grade\n1_left,0\n2_left,1\n3_left,2\n")
    entries = read_sets([tmp_path / "l.csv"], [tmp_path]).entries
    samples = as_samples(entries, [preprocess(entry.path, []) for entry in entries])
    assert [sample.group for sample in samples] == [0, 0, 1]
