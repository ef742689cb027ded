import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError
from aptos.config import SHIPPED, load_config
from aptos.data.columns import Columns
from aptos.evaluation.metrics import kappa
from aptos.imaging.preprocess import preprocess
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.training.answers import Answer, read_answers, write_answers
from aptos.training.augment import Augmenter
from aptos.training.batches import Example, camera_weights
from aptos.training.examples import Teachers, examples
from aptos.training.lesions import guessed
from aptos.training.plan import make_plan
from aptos.training.train import train
from tests.helpers import (
    HEAD_ONLY,
    STORED,
    TINY,
    TWO_DEVICES,
    assert_grades_as_validated,
    cli,
    drawn,
    pretend_gpu,
    real,
    set_options,
    tiny,
)


def test_the_run_folder_explains_itself(trained):
    assert sorted(path.name for path in trained.iterdir()) == [
        ".aptos",
        *("config.yaml", "fold0.onnx", "fold0.weights.h5", "grader.json", "history.csv"),
        *("looks.npy", "metrics.json", "report.html", "run.json", "seen.npz", "split.csv"),
        *("validation.csv", "validation_scores.csv"),
    ]
    record = json.loads((trained / "run.json").read_text())
    assert {"keras", "numpy", "aptos"} <= set(record["versions"])
    assert "CPU" in record["device"] or "GPU" in record["device"]
    assert load_config(trained / "config.yaml") == tiny()
    assert pd.read_csv(trained / "history.csv")["train"].tolist() == ["head", "all", "all"]


@pytest.mark.parametrize("engine", ["onnx", "keras"])
def test_grading_gives_the_validation_scores(engine, trained, images):
    assert_grades_as_validated(trained, images, engine=engine)


def test_nothing_is_overwritten_unasked(trained, labels, images, photos):
    with pytest.raises(InputError, match="finished run"):
        train(labels, images, trained, tiny())
    (photos / "run.json").write_text('{"learning_rate": 1}')
    with pytest.raises(InputError, match="not a run"):
        train(labels, images, photos, tiny(), overwrite=True)
    with pytest.raises(InputError, match="input of this run"):
        train(labels, images, trained, tiny(f"start_from={trained}"), overwrite=True)
    assert Grader.load(trained).scorers


def test_a_nan_stops_the_run(labels, images, tmp_path):
    config = tiny(
        "model.loss=regression", "stages=[{train: head, epochs: 3, learning_rate: 1.0e+30}]"
    )
    with pytest.raises(JobError, match="NaN"):
        train(labels, images, tmp_path, config)
    assert not (tmp_path / "grader.json").exists()


def test_a_teacher_softens_every_label(grader, labels, images, tmp_path, monkeypatch):
    config = tiny(f"teacher={STORED}", "teacher_weight=0.25")
    plan = make_plan([labels], [images], config, Columns())
    expected = [
        0.75 * one.sample.entry.grade + 0.25 * grader.grade(one.path).row["score"]
        for one in plan.training(0)
    ]
    found = [one.target for one in examples(plan, 0, Teachers(plan, RunFolder(tmp_path)))]
    assert found == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr("aptos.training.examples.load_scorer", None)  # It is never asked again.
    assert [one.target for one in examples(plan, 0, Teachers(plan, RunFolder(tmp_path)))] == found
    assert not RunFolder(tmp_path).has_trained


def test_stored_answers_come_back_whole(tmp_path):
    maps = np.random.default_rng(0).random((3, 8, 8, 4)) ** 9 * [[[[0]]], [[[1]]], [[[1]]]]
    answers = {str(at): Answer(at / 3, 0.5, guessed(one)) for at, one in enumerate(maps)}
    write_answers(tmp_path / "a.npz", answers)
    for name, found in read_answers(tmp_path / "a.npz").items():
        assert (found.score, found.oedema) == (answers[name].score, 0.5)
        assert np.array_equal(found.cells.pixels(), answers.pop(name).cells.pixels())
    assert not answers
    (tmp_path / "a.npz").write_bytes(b"PK")
    assert read_answers(tmp_path / "a.npz") == {}


def test_each_fold_is_taught_by_the_one_model_that_never_saw_it(folded, labels, images, tmp_path):
    config = tiny(f"teacher={folded}", "teacher_weight=1", "folds=3", "seed=5")
    plan = make_plan([labels], [images], config, Columns())
    run, held = read_run(folded), pd.read_csv(folded / "validation.csv")
    for fold, model in enumerate(run.models()):
        names = {one.entry.name for one in plan.validation(fold)}
        assert names == set(held["image"][held["fold"] == fold])
        alone = replace(run, ensembles=(replace(run.ensembles[0], models=(model,)),))
        expected = Grader([alone], every_pass=True).predict(
            [one.path for one in plan.training(fold)]
        )
        found = [one.target for one in examples(plan, fold, Teachers(plan, RunFolder(tmp_path)))]
        assert found == pytest.approx(expected["score"].tolist(), abs=1e-4)


def test_training_learns_drawn_eyes(labels, images, tmp_path):
    train(
        labels,
        images,
        tmp_path,
        load_config("demo", ["preprocessing.size=128", "validation=0.33", "batch_size=8"]),
    )
    truth = pd.read_csv(labels.with_name("test_labels.csv"))["diagnosis"]
    found = Grader.load(tmp_path).predict(labels.with_name("test_images"))
    assert kappa(truth, found["grade"]) > 0.8


def test_training_learns_real_eyes(tmp_path):
    config = load_config("demo", ["preprocessing.size=160", "stages.0.epochs=4"])
    train(real("train.csv"), real("train_images"), tmp_path, config)
    truth = pd.read_csv(real("test_labels.csv"))["diagnosis"]
    assert kappa(truth, Grader.load(tmp_path).predict(real("test_images"))["grade"]) > 0.6


def test_two_sets_with_the_same_names_keep_patients_and_copies_together(labels, images, tmp_path):
    rows = pd.read_csv(labels)
    for name, part in (("a", rows[:60]), ("b", rows[56:116])):
        (tmp_path / name).mkdir()
        ids = [
            f"{name * (index > 3)}{index // 2}_{('left', 'right')[index % 2]}"
            for index in range(60)
        ]
        for new, old in zip(ids, part["id_code"], strict=True):
            shutil.copy(images / f"{old}.png", tmp_path / name / f"{new}.jpeg")
        pd.DataFrame({"image": ids, "level": part["diagnosis"]}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    plan = make_plan(
        [tmp_path / "a.csv", tmp_path / "b.csv"],
        [tmp_path / "a", tmp_path / "b"],
        tiny("folds=2"),
        Columns(),
    )
    table = pd.DataFrame(
        [(one.entry.name, one.patient, one.photograph.sha256, at) for one, at in plan.labelled],
        columns=["name", "patient", "sha256", "fold"],
    )
    assert table["name"].nunique() == 120
    assert table["sha256"].nunique() == 116
    assert all(table.groupby(key)["fold"].nunique().max() == 1 for key in ("patient", "sha256"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("IDRiD_002,0\nabsent,1\n", "row 3: absent"),
        ("IDRiD_002,0\nIDRiD_003,0\n", "two different grades"),
    ],
)
def test_bad_labels_stop_training_before_it_starts(rows, message, tmp_path):
    for name in ("IDRiD_002", "IDRiD_003"):
        (tmp_path / f"{name}.jpg").touch()
    (tmp_path / "labels.csv").write_text("id_code,diagnosis\n" + rows)
    with pytest.raises(InputError, match=message):
        train(tmp_path / "labels.csv", tmp_path, tmp_path / "run")
    assert not list((tmp_path / "run").glob("[!.]*"))


def test_the_base_install_names_the_extra(labels, images, tmp_path):
    prelude = "import sys\nsys.modules['keras'] = sys.modules['tensorflow'] = None"
    done = cli("train", labels, "--images", images, "--out", tmp_path, prelude=prelude, status=2)
    assert "aptos-dr[train]" in done.stderr


CHECK_STEP_COUNT = """
import aptos.training.epochs as epochs
def check_step_count(self, epoch, *arguments, validate=epochs.Trainer._validate_epoch):
    assert int(self.training.optimizer.iterations.numpy()) == (epoch + 1) * self.steps
    return validate(self, epoch, *arguments)
epochs.Trainer._validate_epoch = check_step_count"""


@pytest.mark.parametrize("backend", TWO_DEVICES)
def test_two_virtual_devices_on_each_backend(backend, labels, images, tmp_path):
    options = set_options([*TINY, HEAD_ONLY, "batch_size=7"])
    done = cli(
        "train",
        labels,
        "--images",
        images,
        "--out",
        tmp_path,
        *options,
        prelude=TWO_DEVICES[backend] + CHECK_STEP_COUNT,
        env={"KERAS_BACKEND": backend},
    )
    assert "Device: 2 x CPU" in done.stderr
    if backend == "jax":
        with pytest.raises(InputError, match="aptos export"):
            Grader.load(tmp_path)
        cli("export", tmp_path)
    assert_grades_as_validated(tmp_path, images)


def test_the_mixed_precision_of_a_gpu_trains_and_exports_as_float32(
    labels, images, tmp_path, monkeypatch
):
    pretend_gpu(monkeypatch)
    train(labels, images, tmp_path, tiny(HEAD_ONLY))
    assert "mixed_float16" in (tmp_path / "run.json").read_text()
    assert_grades_as_validated(tmp_path, images, tolerance=0.05)


def test_augmentation_follows_from_its_seed():
    crop = preprocess(drawn(), [96]).crops[96]
    one, other = (Augmenter(load_config().augmentation) for _ in range(2))
    other(crop, 99)
    assert (one(crop, 1) == other(crop, 1)).all()
    assert (one(crop, 1) != one(crop, 2)).any()


def test_healthy_eyes_are_drawn_more_from_the_camera_that_saw_disease():
    kinds = (
        [("screening", 0)] * 90
        + [("screening", 2)] * 10
        + [("clinic", 0)] * 10
        + [("clinic", 2)] * 90
    )
    examples = [Example(None, grade, camera) for camera, grade in kinds]
    weights = camera_weights(examples, 1)
    assert weights[:90].sum() == pytest.approx(weights[90:100].sum(), rel=0.15)
    assert weights[100:110].sum() == pytest.approx(weights[110:].sum(), rel=0.15)
    assert np.ptp(camera_weights(examples, 0)) == 0


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_configs_load_and_open_with_their_command(path):
    assert load_config(path.stem, ["stages.0.epochs=7"]).stages[0].epochs == 7
    assert "aptos train" in path.read_text().split("\n\n")[0]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epochs=3", "epochs: there is no such key"),
        ("model.widht=3", "model.widht: there is no such key"),
        ("model.loss=l2", "'ordinal', 'regression' or 'softmax'. Received: 'l2'"),
        ("preprocessing.size=100", "multiple of 32"),
        ("stages.9.epochs=1", "has no stages.9.epochs"),
        ("folds", "KEY=VALUE"),
    ],
)
def test_config_mistakes_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=[override])
