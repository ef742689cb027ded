import shutil

import numpy as np
import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError
from aptos.calibration.calibrate import calibrate
from aptos.data.drawn import write_competition
from aptos.evaluation.metrics import kappa
from aptos.evaluation.thresholds import HeldOut, fit_decision, fit_shares, fit_thresholds
from aptos.runs.card import read_run
from aptos.runs.decision import to_grades
from tests.helpers import STORED, cli

NO_KERAS = "import sys\nsys.modules['keras'] = sys.modules['tensorflow'] = None"


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Sixty labelled eyes and sixty more, none of which the other fixtures hold."""
    folder = tmp_path_factory.mktemp("clinic")
    write_competition(folder, training=60, test=60, first_seed=2000)
    return folder


def test_local_labels_mend_a_grader_from_another_camera(grader, clinic, tmp_path):
    arguments = [clinic / "train.csv", "--images", clinic / "train_images", "--model", STORED]
    done = cli("calibrate", *arguments, "--out", tmp_path, "--sensitivity", 0.9, prelude=NO_KERAS)
    assert f"before: {STORED}" in done.stdout
    assert "after, cross-fitted" in done.stdout
    truth = pd.read_csv(clinic / "test_labels.csv")["diagnosis"]
    calibrated = Grader.load(tmp_path, every_pass=True)
    before, after = (each.predict(clinic / "test_images") for each in (grader, calibrated))
    assert (after["score"] - before["score"]).abs().max() == 0
    assert kappa(truth, after["grade"]) > kappa(truth, before["grade"]) + 0.05
    assert after["refer"][truth >= 2].mean() >= 0.88
    assert set(calibrated.predict(clinic / "train_images")["seen_in"]) == {"validation"}
    with pytest.raises(InputError, match="finished run"):
        calibrate(clinic / "train.csv", clinic / "train_images", models=STORED, out=tmp_path)


def test_images_that_trained_the_grader_do_not_calibrate_it(
    trained, folded, labels, images, tmp_path
):
    calibrate(labels, images, models=trained, out=tmp_path / "one")
    found, held = (pd.read_csv(run / "validation.csv") for run in (tmp_path / "one", trained))
    assert found["image"].tolist() == held["image"].tolist()
    with pytest.raises(InputError, match="trained on"):
        calibrate(labels, images, models=folded, out=tmp_path / "other")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda table: table[:20], InputError, "too few.*12 and 8"),
        (lambda table: table.assign(diagnosis=4 - table["diagnosis"]), JobError, "no higher"),
    ],
)
def test_labels_that_cannot_calibrate_write_no_grader(
    change, error, message, trained, clinic, tmp_path
):
    change(pd.read_csv(clinic / "train.csv")).to_csv(tmp_path / "l.csv", index=False)
    with pytest.raises(error, match=message):
        calibrate(tmp_path / "l.csv", clinic / "train_images", models=trained, out=tmp_path / "new")
    assert not list((tmp_path / "new").glob("[!.]*"))


def test_a_blend_is_one_grader_that_every_command_takes(trained, folded, photos, tmp_path):
    blend = tmp_path / "blend"
    done = cli("calibrate", "--model", trained, "--model", folded, "--out", blend, prelude=NO_KERAS)
    assert "Shares in the blend" in done.stdout
    assert len(pd.read_csv(blend / "validation.csv")) == len(
        pd.read_csv(trained / "validation.csv")
    )
    shares = {len(each.models): each.share for each in read_run(blend).ensembles}
    one, three, both = (
        Grader.load(run, every_pass=True).predict(photos)["score"]
        for run in (trained, folded, blend)
    )
    assert both.tolist() == pytest.approx((shares[1] * one + shares[3] * three).tolist(), abs=1e-3)
    other_order = calibrate(models=[folded, trained], out=tmp_path / "again").run
    assert other_order.content_hash() == read_run(blend).content_hash()
    assert "passed" in cli("kaggle", blend, "--out", tmp_path / "bundle", "--rehearse").stderr


def test_the_stage_gives_the_same_decision_again_from_the_runs_files(folded, tmp_path):
    assert calibrate(models=folded, out=tmp_path).run.decision == read_run(folded).decision


def test_the_scores_of_a_format_1_run_are_found(trained, tmp_path):
    old = shutil.copytree(trained, tmp_path / "old")
    scores = pd.read_csv(old / "validation_scores.csv")["score"]
    pd.read_csv(old / "validation.csv").assign(score=scores).to_csv(
        old / "validation.csv", index=False
    )
    (old / "validation_scores.csv").unlink()
    found = calibrate(models=old, out=tmp_path / "new").run.decision
    assert found.thresholds == pytest.approx(read_run(trained).decision.thresholds, abs=0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.assign(fold=np.random.default_rng(0).permutation(table["fold"])),
        lambda table: table.assign(seen_in="training"),
    ],
)
def test_a_blend_that_would_leak_is_refused(change, folded, tmp_path):
    other = shutil.copytree(folded, tmp_path / "other")
    change(pd.read_csv(other / "validation_scores.csv")).to_csv(
        other / "validation_scores.csv", index=False
    )
    with pytest.raises(InputError, match="would leak"):
        calibrate(models=[folded, other], out=tmp_path / "blend")


def patients(count, seed, errors=(0.5,)):
    """Two eyes each, which share their grade and most of their error. The camera has an offset."""
    random, groups = np.random.default_rng(seed), np.repeat(np.arange(count), 2)
    truth = random.choice(5, count, p=[0.45, 0.1, 0.25, 0.12, 0.08])[groups]
    noise = random.normal(size=(count, len(errors)))[groups] * 0.8
    noise += random.normal(size=noise.shape) * 0.6
    return HeldOut(truth, 0.2 + 0.5 * truth[:, None] + noise * errors, groups)


def test_the_better_run_gets_the_larger_share():
    shares = fit_shares(patients(500, 0, errors=(0.2, 1.0)))
    assert shares.sum() == pytest.approx(1)
    assert shares[0] > 0.8 > 0.2 > shares[1] > 0


def test_a_hundred_patients_keep_the_promise_of_sensitivity_in_nine_draws_of_ten():
    others = patients(20_000, 999, errors=(0.3,))
    sick, well = others.scores[others.truth >= 2], others.scores[others.truth < 2]
    points = [
        fit_decision(patients(100, seed, errors=(0.3,)), np.ones(1), 0.9).referral
        for seed in range(100)
    ]
    assert np.mean([(sick >= point).mean() >= 0.88 for point in points]) >= 0.9
    best = (well < np.quantile(sick, 0.1)).mean()
    assert np.median([(well < point).mean() for point in points]) > best - 0.1


def test_thresholds_follow_scores_that_a_camera_has_shifted_and_squeezed():
    truth = np.arange(100) % 5
    scores = 1.1 + 0.3 * truth + np.random.default_rng(0).normal(0, 0.02, 100)
    assert to_grades(scores, fit_thresholds(truth, scores)).tolist() == truth.tolist()
