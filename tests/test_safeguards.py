"""A run that would mislead does not end as a normal one."""

import json
import shutil

import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError, OutOfTimeError
from aptos.models.published import download_weights
from aptos.training.train import train
from tests.helpers import HEAD_ONLY, STORED, tiny


@pytest.mark.parametrize(
    ("relabel", "message"),
    [
        (lambda grades: (grades >= 2).astype(int), "no grade above 1.*referable"),
        (lambda grades: grades.clip(lower=2), "no grade below 2"),
        (lambda grades: grades.where(grades.index < 60, 0), "at least 20 referable.* 12 "),
    ],
)
def test_labels_that_cannot_set_a_referral_point_stop_the_run(
    relabel, message, labels, images, tmp_path
):
    table = pd.read_csv(labels)
    table.assign(diagnosis=relabel(table["diagnosis"])).to_csv(tmp_path / "l.csv", index=False)
    with pytest.raises(InputError, match=message):
        train(tmp_path / "l.csv", images, tmp_path / "run", tiny(HEAD_ONLY))
    assert not (tmp_path / "run" / "run.json").exists()


def test_a_model_that_learned_nothing_is_no_grader(labels, images, tmp_path):
    idle = "stages=[{train: head, epochs: 1, learning_rate: 1.0e-12}]"
    with pytest.raises(JobError, match="has not learned"):
        train(labels, images, tmp_path, tiny(idle))
    with pytest.raises(InputError):
        Grader.load(tmp_path)


def test_a_model_that_reloads_as_another_stops_the_run(labels, images, tmp_path, monkeypatch):
    from aptos.models import weights

    load = weights._load_timm

    def load_and_rescale(backbone, path):  # A difference that no weights file holds.
        load(backbone, path)
        backbone.layers[1].offset = 1.0

    monkeypatch.setattr(weights, "_load_timm", load_and_rescale)
    with pytest.raises(JobError, match="once it is reloaded"):
        train(labels, images, tmp_path, tiny(HEAD_ONLY))
    assert not (tmp_path / "grader.json").exists()


def test_a_checkpoint_follows_the_content_of_the_weights_file(labels, images, tmp_path):
    content = download_weights("efficientnetv2_b0").read_bytes()
    first, moved = tmp_path / "first.safetensors", tmp_path / "moved.safetensors"
    first.write_bytes(content)
    with pytest.raises(OutOfTimeError):
        train(labels, images, tmp_path / "run", tiny(HEAD_ONLY, f"weights={first}"), hours=0)
    first.rename(moved)
    first.write_bytes(content[:-4] + bytes(4))
    with pytest.raises(InputError, match="different weights"):
        train(labels, images, tmp_path / "run", tiny(HEAD_ONLY, f"weights={first}"))
    train(labels, images, tmp_path / "run", tiny(HEAD_ONLY, f"weights={moved}"))


def test_a_student_is_validated_on_images_that_its_teacher_never_trained_on(
    folded, labels, images, tmp_path
):
    extra = labels.with_name("test_images")
    options = [f"teacher={folded}", f"unlabelled=[{extra}]", "seed=1"]
    evaluation = train(labels, images, tmp_path, tiny(HEAD_ONLY, *options))
    teachers, students = (pd.read_csv(run / "validation.csv") for run in (folded, tmp_path))
    assert set(students["image"]) == set(teachers["image"][teachers["fold"] == 0])
    assert evaluation.summary["seen"] is None
    grader = Grader.load(tmp_path)
    assert set(grader.predict(extra)["seen_in"]) == {"training"}
    held_out = [images / name for name in students["image"]]
    assert set(grader.predict(held_out)["seen_in"]) == {"validation"}


def test_folds_from_an_earlier_run_hold_out_only_what_it_did(trained, labels, images, tmp_path):
    options = [f"start_from={trained}", f"teacher={STORED}", "folds=2", "seed=1"]
    train(labels, images, tmp_path, tiny(HEAD_ONLY, *options))
    earlier, later = (pd.read_csv(run / "validation.csv") for run in (trained, tmp_path))
    assert sorted(later["image"]) == sorted(earlier["image"])
    assert set(later["fold"]) == {0, 1}
    assert Grader.load(tmp_path, flips=1).scorers[0].passes == 2


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_onnx_file_never_grades_under_the_same_hash(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    damage(run / "fold0.onnx")
    with pytest.raises(InputError, match="damaged"):
        Grader.load(run)
    old = shutil.copytree(STORED, tmp_path / "format-1")  # Its card has no hash of that file.
    damage(old / "fold0.onnx")
    assert Grader.load(old).hash != Grader.load(STORED).hash


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("thresholds", lambda values: values[::-1]),
        ("thresholds", lambda values: values[:3]),
        ("thresholds", lambda values: [*values[:3], float("nan")]),
        ("referable_scores", lambda values: values[::-1]),
        ("slope", lambda _: float("inf")),
        ("sensitivity", lambda _: 95),
    ],
)
def test_a_decision_that_cannot_be_right_does_not_load(key, change, tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    card = json.loads((run / "grader.json").read_text())
    card["decision"][key] = change(card["decision"][key])
    (run / "grader.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="damaged"):
        Grader.load(run)


def test_a_grader_for_other_crops_does_not_load(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    card = json.loads((run / "grader.json").read_text())
    (run / "grader.json").write_text(json.dumps(card | {"crop_version": card["crop_version"] + 1}))
    with pytest.raises(InputError, match="crops of version"):
        Grader.load(run)
