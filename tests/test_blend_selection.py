import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aptos import InputError
from aptos.calibration.calibrate import calibrate, describe_calibration
from aptos.calibration.decide import decide
from aptos.calibration.held_out import restrict_to_shared_images
from aptos.calibration.selection import select_candidate
from aptos.data.columns import Columns
from aptos.data.drawn import write_competition
from aptos.evaluation.metrics import kappa
from aptos.evaluation.thresholds import HeldOut, fit_shares
from aptos.runs.card import read_run
from aptos.runs.decision import HALVES, to_grades
from aptos.runs.scores import write_scores
from tests.helpers import STORED

ROW_COUNT = 100
TRUTH = np.arange(ROW_COUNT) % 5


def create_scores(noise, seed):
    """Return a run's held-out scores. Every tenth photograph is too poor to clear an eye."""
    names = [f"{index:03}" for index in range(ROW_COUNT)]
    return pd.DataFrame({"image": names, "sha256": names, "truth": TRUTH}).assign(
        score=(TRUTH + np.random.default_rng(seed).normal(0, noise, ROW_COUNT)).round(4),
        quality=np.where(np.arange(ROW_COUNT) % 11, 1, 0.7),
        **{"fold": 0, "group": np.arange(ROW_COUNT), "status": "usable"},
        **dict.fromkeys(("reason", "patient", "eye", "visit_date", "camera", "seen_in"), ""),
        **dict.fromkeys(("oedema_truth", "oedema_score"), np.nan),
    )


def create_run(directory, scores):
    """Return a copy of the stored run, calibrated on `scores` as training would have done."""
    run = read_run(shutil.copytree(STORED, directory))
    write_scores(run.folder, decide(run.folder, [run.ensembles], [scores], 0.9))
    return directory


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clinic")
    write_competition(directory, training=60, test=0, first_seed=2000)
    return directory


def test_fit_shares_ignores_offset_and_scale_of_better_run():
    noise = np.random.default_rng(0).normal(size=(ROW_COUNT, 2))
    scores = np.column_stack([2 + 0.6 * (TRUTH + 0.2 * noise[:, 0]), TRUTH + 1.2 * noise[:, 1]])
    assert fit_shares(HeldOut(TRUTH, scores, np.arange(ROW_COUNT)))[0] > 0.85


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), noise=st.floats(0.6, 3))
def test_calibrate_without_labels_is_never_worse_than_best_run(seed, noise, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    runs = [
        create_run(directory / "a", create_scores(0.6, seed)),
        create_run(directory / "b", create_scores(noise, seed + 1)),
    ]
    result = calibrate(models=runs, out=directory / "blend")
    after = result.after.summary["kappa"]
    assert after >= max(figures["kappa"] for figures in result.before.values())
    assert after == result.selection.chosen.kappa
    assert len(result.run.ensembles) == np.count_nonzero(result.shares)
    assert sum(result.shares) == pytest.approx(1)


def test_calibrate_blends_runs_with_independent_errors(tmp_path):
    runs = [create_run(tmp_path / f"run{seed}", create_scores(0.9, seed)) for seed in range(2)]
    result = calibrate(models=runs, out=tmp_path / "blend")
    assert result.shares == pytest.approx([0.5, 0.5], abs=0.15)
    assert "Chose the blend" in describe_calibration(result)


def test_calibrate_drops_run_that_only_adds_noise_and_says_so(tmp_path):
    good = create_run(tmp_path / "good", create_scores(0.2, 0))
    scores = create_scores(0.2, 0)
    noisy = scores.assign(score=scores["score"] + 40 * (np.arange(ROW_COUNT) % 25 == 2))
    result = calibrate(models=[good, create_run(tmp_path / "noisy", noisy)], out=tmp_path / "new")
    assert dict(zip(result.before, result.shares, strict=True))[str(good)] == 1
    assert result.run.decision.thresholds == read_run(good).decision.thresholds
    assert len(list((tmp_path / "new").glob("*.onnx"))) == 1
    for text in (describe_calibration(result), result.run.folder.report.read_text()):
        assert f"Chose {good} alone" in text
        assert f"kappa is {result.selection.corrected_kappa:.3f}" in text


def test_calibrate_with_labels_keeps_thresholds_that_beat_cross_fitted_ones(clinic, tmp_path):
    arguments = clinic / "train.csv", clinic / "train_images"
    fitted = calibrate(*arguments, models=STORED, out=tmp_path / "fitted")
    # A grader with good thresholds, and no record of the images that they were fitted to.
    fitted.run.folder.validation.unlink()
    result = calibrate(
        *arguments, models=[tmp_path / "fitted", STORED], out=tmp_path / "new", sensitivity=0.8
    )
    best_kappa = max(figures["kappa"] for figures in result.before.values())
    assert best_kappa > result.selection.candidates[0].kappa
    assert result.after.summary["kappa"] == best_kappa
    assert result.run.decision.thresholds == fitted.run.decision.thresholds
    assert result.run.decision.sensitivity == 0.8


def test_calibrate_never_scores_thresholds_on_images_they_were_fitted_to(clinic, tmp_path):
    arguments = clinic / "train.csv", clinic / "train_images"
    fitted = calibrate(*arguments, models=STORED, out=tmp_path / "fitted")
    result = calibrate(*arguments, models=[tmp_path / "fitted", STORED], out=tmp_path / "new")
    expected = fitted.after.summary["kappa"]
    assert result.before[str(tmp_path / "fitted")]["kappa"] == pytest.approx(expected)
    assert result.after.summary["kappa"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [{"corrections": ["corrections.csv"]}, {"grade": "mine"}, {"name_pattern": "{patient}"}],
)
def test_calibrate_without_labels_refuses_label_options(options, tmp_path):
    run = create_run(tmp_path / "run", create_scores(0.5, 0))
    with pytest.raises(InputError, match="need LABELS"):
        calibrate(models=run, out=tmp_path / "new", columns=Columns(**options))


def test_select_candidate_corrects_kappa_for_choice_among_equal_runs():
    run = read_run(STORED)
    run = replace(run, decision=replace(run.decision, thresholds=HALVES))
    # Each run's own grades are a separate noisy draw, so the best of them wins by chance alone.
    tables = [create_scores(3, 0).assign(quality=1)] * 8
    draws = [to_grades(create_scores(1.5, seed)["score"], HALVES) for seed in range(8)]
    predictions = [tables[0].assign(grade=grades, p_referable=0.5) for grades in draws]
    selection = select_candidate([run] * 8, tables, predictions, 0.9)
    kappas = [kappa(TRUTH, grades) for grades in draws]
    assert selection.chosen.kappa == pytest.approx(max(kappas))
    assert np.mean(kappas) - 0.03 < selection.corrected_kappa < max(kappas) - 0.02


def test_restrict_to_shared_images_ungrades_image_that_one_run_lacks():
    first = pd.DataFrame({"score": [3.0, 1.0], "status": "graded"})
    second = pd.DataFrame({"score": [np.nan, 1.2], "status": ["ungradable", "graded"]})
    for table in restrict_to_shared_images([first, second]):
        assert table["score"].isna().tolist() == [True, False]
        assert table["status"].tolist() == ["ungradable", "graded"]


def test_calibrate_refuses_predictions_as_labels_unless_column_is_named(grader, clinic, tmp_path):
    images, path = clinic / "train_images", tmp_path / "predictions.csv"
    truth = pd.read_csv(clinic / "train.csv")["diagnosis"]
    grader.predict(images).assign(my_grade=truth).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"table of predictions.*--grade-column"):
        calibrate(path, images, models=STORED, out=tmp_path / "refused")
    named = calibrate(
        path, images, models=STORED, out=tmp_path / "named", columns=Columns(grade="my_grade")
    )
    expected = calibrate(clinic / "train.csv", images, models=STORED, out=tmp_path / "expected")
    assert named.run.decision == expected.run.decision


def test_calibrate_resolves_patients_by_name_pattern(clinic, tmp_path):
    columns = Columns(name_pattern="drawn{patient}")
    arguments = clinic / "train.csv", clinic / "train_images"
    result = calibrate(*arguments, models=STORED, out=tmp_path, columns=columns)
    assert result.after.cases.table["patient"].tolist() == list(map(str, range(2000, 2060)))
