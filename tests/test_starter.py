"""The shipped grader: what a newcomer gets with no training, and training that starts from it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from aptos import Grader
from aptos.calibration.calibrate import calibrate
from aptos.config import load_config
from aptos.evaluation.metrics import kappa
from aptos.imaging.normalize import normalize
from aptos.imaging.preprocess import preprocess
from aptos.imaging.shipped import STARTER
from aptos.inference.engines import OnnxEngine
from aptos.kaggle.bundle import needs_internet, write_bundle
from aptos.runs.card import read_run
from aptos.training.quantize import quantize
from aptos.training.train import train
from benchmarks.degrade import recompress
from tests.helpers import STORED, cli, photograph, real

OFFLINE = """import sys
sys.modules['keras'] = sys.modules['tensorflow'] = None
def refuse(event, arguments):
    assert not event.startswith('socket.connect'), event
sys.addaudithook(refuse)"""


def test_a_handful_of_photographs_is_graded_with_no_model_and_no_network(photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    (photos / "5.jpg").write_bytes(b"")
    done = cli("predict", photos, prelude=OFFLINE)
    table, lines = pd.read_csv("predictions.csv"), done.stdout.splitlines()
    assert table["score"][:5].tolist() == Grader.load().predict(photos)["score"][:5].tolist()
    for line, row in zip(lines[:5], table.itertuples(), strict=False):
        assert line.startswith(f"{row.image}: grade {row.grade:.0f}")
        assert line.endswith("Refer." if row.refer else "No referral.")
    assert lines[5:] == ["5.jpg: unreadable (the file is empty). Refer, or take it again."]
    assert "The table is predictions.csv" in done.stderr


def test_a_run_called_starter_is_used_only_when_it_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = Grader.load("starter").hash
    shutil.copytree(STORED, "starter")
    assert Grader.load("starter").hash == Grader.load(STORED).hash
    assert Grader.load().hash == shipped


def test_it_is_small_and_is_what_its_config_builds():
    assert sum(path.stat().st_size for path in STARTER.iterdir()) < 25e6
    (ensemble,) = read_run("starter").ensembles
    assert ensemble.preprocessing == load_config("starter").preprocessing
    assert ensemble.flips == load_config("starter").flips


def test_its_export_in_8_bits_grades_nearly_as_its_keras_weights_do():
    paths = sorted(real("test_images").iterdir())[:32]
    one, other = (Grader.load(engine=each, flips=1).predict(paths) for each in ("onnx", "keras"))
    gaps = one["score"] - other["score"]
    assert one["score"].std() > 0.7
    assert abs(gaps.mean()) < 0.05
    assert gaps.abs().max() < 0.35


def test_a_model_can_be_put_into_8_bits():
    run = read_run(STORED)
    ((ensemble,), (model,)) = run.ensembles, run.models()
    size, whole = ensemble.preprocessing.size, model.checked_onnx().read_bytes()
    crops = [preprocess(photograph(index), [size]).crops[size] for index in range(40)]
    images = np.array([normalize(crop, "graham") for crop in crops])
    small = quantize(whole, images[:20])
    found, expected = (OnnxEngine(each)(images[20:])["score"] for each in (small, whole))
    assert len(small) < len(whole) / 2
    assert np.abs(found - expected).max() < 0.5 * expected.std()


def test_it_grades_real_eyes_and_says_that_it_has_met_them():
    truth = pd.read_csv(real("test_labels.csv"))["diagnosis"]
    table = Grader.load(flips=1).predict(real("test_images"))
    assert kappa(truth, table["grade"]) > 0.75
    assert set(table["seen_in"]) == {"training", "validation"}


@pytest.mark.parametrize("quality", [20, 30])
def test_hard_compression_clears_no_severe_eye(quality):
    rows = np.flatnonzero(pd.read_csv(real("test_labels.csv"))["diagnosis"] > 2)
    eyes = [recompress(photograph(row)[..., ::-1], quality)[..., ::-1] for row in rows]
    assert Grader.load(flips=1).predict(eyes)["refer"].all()


def test_it_is_the_default_of_calibrate(labels, images, tmp_path):
    pd.read_csv(labels)[:40].to_csv(tmp_path / "l.csv", index=False)
    calibration = calibrate(tmp_path / "l.csv", images, out=tmp_path / "new")
    assert list(calibration.before) == ["starter"]
    assert calibration.run.decision != read_run("starter").decision


def test_finetune_starts_from_it_and_needs_no_download(labels, images, tmp_path):
    short = ["preprocessing.size=96", "stages.0.epochs=1", "validation=0.33", "flips=1"]
    config = load_config("finetune", short)
    assert train(labels, images, tmp_path / "run", config).summary["referable"]["auc"] > 0.8
    severe = Grader.load(tmp_path / "run").predict(sorted(images.iterdir())[3:30:5])
    assert severe["p_oedema"].notna().all()
    assert severe["hard_exudates_count"].notna().all()
    write_bundle([read_run("starter")], tmp_path / "bundle", config)
    assert not needs_internet(tmp_path / "bundle")
