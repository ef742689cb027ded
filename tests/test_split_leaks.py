"""No model trains on a patient or a copy of its validation images, also across an upgrade."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from aptos import InputError
from aptos.base.errors import OutOfTimeError
from aptos.data.audit import audit
from aptos.data.columns import Columns
from aptos.data.duplicates import duplicate_groups
from aptos.data.sets import as_samples, find_entries
from aptos.imaging.preprocess import preprocess
from aptos.runs.folder import RunFolder
from aptos.runs.seen import as_seen, role_of
from aptos.training.plan import draft_plan, make_plan
from aptos.training.start import start_run
from aptos.training.stored_split import select_split
from aptos.training.train import train
from tests.helpers import HEAD_ONLY, STORED, dicom, drawn, photograph, tiny

PATIENT_COUNT = 12


def save_dicom(path, index, patient, **tags):
    path.parent.mkdir(exist_ok=True)
    dicom(drawn(index), PatientID=patient, **tags).save_as(path, enforce_file_format=True)


def write_labels(labels, path, **columns):
    pd.read_csv(labels).assign(**columns).to_csv(path, index=False)
    return path


def remove_split_version(run):
    record = json.loads(run.record.read_text())
    del record["split_version"]
    run.record.write_text(json.dumps(record))


def begin_legacy_run(plan, directory):
    """Write what 0.2.0 left of a run that has trained, with the folds of `plan`."""
    run = start_run(plan, RunFolder(directory), "CPU", overwrite=False)
    remove_split_version(run)
    run.checkpoint("fold0").touch()
    return run


@pytest.mark.parametrize("axes", [(1,), (0,), (0, 1)])
@pytest.mark.parametrize("load_pixels", [drawn, photograph])
def test_mirrored_copy_is_duplicate_and_seen_but_other_eye_is_not(axes, load_pixels):
    images = load_pixels(0), np.flip(load_pixels(0), axes), np.flip(load_pixels(1), axes)
    original, copy, other = (preprocess(image.copy(), []) for image in images)
    assert duplicate_groups([original, copy, other]).tolist() == [0, 0, 1]
    seen = as_seen([original.fingerprint], [])
    assert [role_of(seen, image.fingerprint) for image in (copy, other)] == ["training", ""]


@pytest.mark.parametrize("kind", ["dicom", "name", "stated", "pattern", "mirrored"])
def test_unlabelled_image_trains_only_where_its_labelled_patient_does(
    kind, labels, images, tmp_path
):
    table = pd.read_csv(labels)
    shutil.copytree(images, tmp_path / "labelled")
    (unlabelled := tmp_path / "unlabelled").mkdir()
    table["patient"] = ""
    for index in range(PATIENT_COUNT):
        source, number = tmp_path / "labelled" / f"{table['id_code'][index]}.png", 100 + index
        with Image.open(source) as image:
            pixels = np.array(image)
        name, other_eye = source.stem, Image.fromarray(drawn(index))
        if kind == "dicom":
            name = f"{number}_left"
            source.unlink()
            dataset = dicom(pixels, PatientID=f"MRN{index}")
            dataset.save_as(source.with_name(f"{name}.dcm"), enforce_file_format=True)
            save_dicom(unlabelled / f"{number}_right.dcm", index, f"MRN{index}")
        elif kind == "name":
            name = source.rename(source.with_stem(f"{number}_20260304_091502_L")).stem
            other_eye.save(unlabelled / f"{number}_20260304_091547_R.png")
        elif kind == "pattern":
            name = source.rename(source.with_stem(f"a-{number}")).stem
            other_eye.save(unlabelled / f"b-{number}.png")
        elif kind == "stated":
            table.loc[index, "patient"] = str(number)
            other_eye.save(unlabelled / f"CR2_OD_{number}.png")
        else:
            ImageOps.mirror(Image.fromarray(pixels)).save(unlabelled / f"{number}.png")
        table.loc[index, "id_code"] = name
    table.to_csv(tmp_path / "labels.csv", index=False)
    config = tiny(f"teacher={STORED}", f"unlabelled=[{unlabelled}]", "folds=3")
    columns = Columns(name_pattern="*-{patient}" if kind == "pattern" else None)
    plan = make_plan([tmp_path / "labels.csv"], [tmp_path / "labelled"], config, columns)
    for fold in range(3):
        training = {image.path.stem for image in plan.training(fold)}
        assert [image.path.stem in training for image in plan.unlabelled] == [
            name in training for name in table["id_code"][:PATIENT_COUNT]
        ]


def test_split_csv_has_label_files_patient_eye_and_visit(labels, images, tmp_path):
    patients = [f"p{index // 2}" for index in range(118)] + ["NA", "NA"]
    path = write_labels(
        labels, tmp_path / "l.csv", patient=patients, eye="OD", visit_date="2026-03-04"
    )
    plan = make_plan([path], [images], tiny("folds=2"), Columns())
    run = start_run(plan, RunFolder(tmp_path / "run"), "CPU", overwrite=False)
    split = pd.read_csv(run.split, keep_default_na=False).set_index("image")
    split = split.loc[pd.read_csv(labels)["id_code"] + ".png"]
    assert split["patient"].tolist() == [*patients[:118], "", ""]
    assert set(split["eye"] + " " + split["visit_date"]) == {"right 2026-03-04"}
    assert split["group"].nunique() == 61


def test_check_counts_people_who_share_dicom_id_also_from_cache(tmp_path):
    for index, name in enumerate(["One^A", "Two^B", "One^A"]):
        save_dicom(tmp_path / str(index) / "image.dcm", index, "7", PatientName=name)
    assert [audit([tmp_path], [], 96)["patients"] for _ in range(2)] == [2, 2]


def test_legacy_run_resumes_with_its_folds_and_scores_no_leaked_image(
    labels, images, tmp_path, capsys
):
    run = RunFolder(tmp_path / "run")
    with pytest.raises(OutOfTimeError):
        train(labels, images, run.path, tiny(HEAD_ONLY), hours=0)
    remove_split_version(run)
    before = pd.read_csv(run.split)
    # Six patients, which the stored split did not know of, have an image on each side.
    held_out, trained = (before["image"][before["fold"] == fold][:6].tolist() for fold in (0, 1))
    patients = {name[:-4]: f"p{index % 6}" for index, name in enumerate(held_out + trained)}
    path = write_labels(
        labels, tmp_path / "l.csv", patient=lambda table: table["id_code"].map(patients)
    )
    train(path, images, run.path, tiny(HEAD_ONLY))
    messages = capsys.readouterr().err
    assert "Resuming after epoch 1" in messages
    assert "patients or copies of 6 validation images" in messages
    assert pd.read_csv(run.split)["fold"].equals(before["fold"])
    expected = set(before["image"][before["fold"] == 0]) - set(held_out)
    assert set(pd.read_csv(run.validation)["image"]) == expected


def test_legacy_run_loses_only_validation_images_whose_unlabelled_copy_trained(
    labels, images, tmp_path
):
    (unlabelled := tmp_path / "unlabelled").mkdir()
    first, second = make_plan([labels], [images], tiny(), Columns()).validation(0)[:2]
    with Image.open(first.entry.path) as image:
        ImageOps.mirror(image).save(unlabelled / "mirrored.png")
    shutil.copy(second.entry.path, unlabelled / "exact.png")
    config = tiny(f"teacher={STORED}", f"unlabelled=[{unlabelled}]")
    run = begin_legacy_run(make_plan([labels], [images], config, Columns()), tmp_path / "run")
    for _ in range(2):  # Resuming rewrites split.csv, which the next resumption reads.
        plan = select_split(draft_plan([labels], [images], config, Columns()), run, False)
        assert plan.leaked_hashes == {first.photograph.sha256}
        assert [image.name for image in plan.training(0) if not image.sample] == ["mirrored.png"]
        assert start_run(plan, run, "CPU", overwrite=False).checkpoint("fold0").exists()


def test_legacy_run_with_too_few_sound_images_is_kept_until_replaced(labels, images, tmp_path):
    config = tiny("folds=2")
    run = begin_legacy_run(make_plan([labels], [images], config, Columns()), tmp_path / "run")
    split = pd.read_csv(run.split)
    patients = dict(zip(split["image"].str[:-4], split.groupby("fold").cumcount() + 1, strict=True))
    path = write_labels(
        labels, tmp_path / "l.csv", patient=lambda table: table["id_code"].map(patients)
    )
    draft = draft_plan([path], [images], config, Columns())
    with pytest.raises(InputError, match="Too few others remain"):
        select_split(draft, run, overwrite=False)
    plan = select_split(draft, run, overwrite=True)
    assert not plan.leaked_hashes
    assert start_run(plan, run, "CPU", overwrite=True) == run.replacement
    assert run.checkpoint("fold0").exists()


@pytest.mark.parametrize("key", ["unlabelled", "partial_labels.retinopathy"])
def test_ungraded_row_keeps_auxiliary_image_with_its_stated_patient(key, labels, images, tmp_path):
    table = pd.read_csv(labels).assign(patient=lambda table: "p" + table["id_code"])
    shutil.copytree(images, tmp_path / "all")
    (auxiliary := tmp_path / "auxiliary").mkdir()
    names = [f"x{chr(ord('a') + index)}" for index in range(PATIENT_COUNT)]
    for index, name in enumerate(names):
        Image.fromarray(drawn(index)).save(auxiliary / f"{name}.png")
        if index % 2:  # The others are absent from the label file's directory.
            shutil.copy(auxiliary / f"{name}.png", tmp_path / "all")
    ungraded = table[:PATIENT_COUNT].assign(id_code=names, diagnosis="")
    pd.concat([table, ungraded]).to_csv(tmp_path / "labels.csv", index=False)
    config = tiny(f"teacher={STORED}", f"{key}=[{auxiliary}]", "folds=3")
    plan = make_plan([tmp_path / "labels.csv"], [tmp_path / "all"], config, Columns())
    for fold in range(3):
        training = {image.path.stem for image in plan.training(fold)}
        assert [name in training for name in names] == [
            name in training for name in table["id_code"][:PATIENT_COUNT]
        ]


def test_reviewed_eye_stays_with_other_eye_whose_label_has_another_id(photos, tmp_path):
    for index, name in enumerate(["10_left", "10_right", "11_left", "11_right"]):
        (photos / f"{index}.jpg").rename(photos / f"{name}.jpg")
    labels, corrections = tmp_path / "labels.csv", tmp_path / "corrections.csv"
    labels.write_text("image,grade,patient\n10_left,0,MRN-a\n11_left,2,MRN-b\n")
    # The review page writes the patient that `predict` read from the name.
    corrections.write_text("image,grade,patient\n10_right.jpg,1,10\n11_right.jpg,3,11\n")
    entries = find_entries([labels], [photos], Columns(corrections=[corrections]))
    samples = as_samples(entries, [preprocess(entry.path, []) for entry in entries])
    assert [sample.group for sample in samples] == [0, 0, 1, 1]
