"""A run that was stopped, in whatever way, is carried on or kept, and never lost."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

from aptos import Grader, InputError
from aptos.base.errors import JobError, OutOfTimeError
from aptos.config import load_config
from aptos.training import export
from aptos.training.train import finish_run, train
from tests.helpers import (
    HEAD_ONLY,
    STORED,
    TINY,
    assert_grades_as_validated,
    cli,
    command,
    pretend_gpu,
    real,
    set_options,
    tiny,
)


def stop_after_an_epoch(*arguments, **options):
    with pytest.raises(OutOfTimeError):
        train(*arguments, **options, hours=0)


def scores(run):
    return pd.read_csv(run / "validation.csv")["score"].tolist()


def test_a_killed_run_resumes_to_the_same_model(trained, labels, images, tmp_path):
    prelude = """import os, aptos.training.epochs as fit
fit.say = lambda message: "epoch 2/3" in message and os.kill(os.getpid(), 9)"""
    arguments = ["train", labels, "--images", images, "--out", tmp_path, *set_options(TINY)]
    killed = subprocess.run(command(*arguments, prelude=prelude), capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    with pytest.raises(InputError, match="unfinished"):
        Grader.load(tmp_path)
    with pytest.raises(InputError, match="different seed"):
        train(labels, images, tmp_path, tiny("seed=1"))
    done = cli(*arguments, "--overwrite")
    assert "Resuming after epoch 2" in done.stderr
    assert "quadratic kappa" in done.stdout
    assert scores(tmp_path) == pytest.approx(scores(trained), abs=1e-3)


def test_a_run_resumes_between_folds(folded, labels, images, tmp_path, monkeypatch, capsys):
    from aptos.training import fit

    def interrupted(plan, fold, new_network=fit.new_network):
        if fold == 1:
            raise KeyboardInterrupt
        return new_network(plan, fold)

    config = tiny(HEAD_ONLY, "folds=3")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(fit, "new_network", interrupted)
        train(labels, images, tmp_path, config)
    capsys.readouterr()
    train(labels, images, tmp_path, config)
    assert "Fold 0" not in capsys.readouterr().err
    assert scores(tmp_path) == pytest.approx(scores(folded), abs=1e-3)
    assert pd.read_csv(tmp_path / "history.csv")["fold"].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_checkpoint_moves_between_cpu_and_gpu(labels, images, tmp_path, monkeypatch, capsys):
    config = tiny("stages=[{train: head, epochs: 3, learning_rate: 0.01}]")
    stop_after_an_epoch(labels, images, tmp_path, config)
    with monkeypatch.context() as patch:
        pretend_gpu(patch)
        stop_after_an_epoch(labels, images, tmp_path, config)
    train(labels, images, tmp_path, config)
    assert "Resuming after epoch 2" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "history.csv")["loss"].is_monotonic_decreasing


def test_averaged_epochs_save_the_mean_weights_across_interruptions(labels, images, tmp_path):
    config = tiny(HEAD_ONLY, "stages.0.epochs=3", "averaged_epochs=2")
    bias_name, biases = "model/head_logits/bias", []
    for name, averaged_epochs in (("plain", 1), ("averaged", 2)):
        run_config = config.model_copy(update={"averaged_epochs": averaged_epochs})
        for _ in range(3):
            stop_after_an_epoch(labels, images, tmp_path / name, run_config)
            with np.load(tmp_path / name / "progress" / "fold0.npz") as checkpoint:
                biases.append(checkpoint[bias_name])
    _, second, third, *_, averaged = biases
    assert np.abs(second - third).max() > 1e-4
    assert averaged == pytest.approx((second + third) / 2, abs=1e-5)


def test_a_checkpoint_that_is_cut_off_is_named_and_made_again(labels, images, tmp_path, capsys):
    stop_after_an_epoch(labels, images, tmp_path, tiny(HEAD_ONLY))
    os.truncate(tmp_path / "progress" / "fold0.npz", 5000)
    train(labels, images, tmp_path, tiny(HEAD_ONLY))
    assert "fold0.npz is damaged" in capsys.readouterr().err
    assert_grades_as_validated(tmp_path, images)


def test_the_old_run_stands_until_its_replacement_is_whole(
    folded, labels, images, tmp_path, capsys
):
    run = shutil.copytree(folded, tmp_path / "run")
    (run / "fold0_notes.onnx").write_text("mine")
    (run / "validation.csv").chmod(0o600)
    before = {path: path.read_bytes() for path in run.glob("[!.]*")}
    stop_after_an_epoch(labels, images, run, tiny(HEAD_ONLY), overwrite=True)
    assert before == {path: path.read_bytes() for path in run.glob("[!.]*")}
    train(labels, images, run, tiny(HEAD_ONLY), overwrite=True)
    assert "Resuming after epoch 1" in capsys.readouterr().err
    assert sorted(path.name for path in run.glob("*.onnx")) == ["fold0.onnx", "fold0_notes.onnx"]
    assert (run / "validation.csv").stat().st_mode & 0o777 == 0o600
    assert not list(run.rglob("replacement"))
    assert_grades_as_validated(run, images)


@pytest.mark.parametrize("replacing", [False, True])
def test_export_finishes_a_run_whose_export_failed(
    replacing, folded, labels, images, tmp_path, monkeypatch
):
    run = shutil.copytree(folded, tmp_path / "run") if replacing else tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(export, "as_onnx", lambda *_: 1 / 0)
        with pytest.raises(JobError, match="aptos export"):
            train(labels, images, run, tiny(HEAD_ONLY), overwrite=True)
    finish_run(run)
    assert_grades_as_validated(run, images)
    assert (run / "report.html").exists()
    assert not (run / "progress").exists()


def test_an_export_that_does_not_give_the_validation_scores_is_not_kept(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    table = pd.read_csv(run / "validation_scores.csv")
    table.loc[len(table) - 1, "score"] += 0.02
    table.to_csv(run / "validation_scores.csv", index=False)
    with pytest.raises(JobError, match="held-out images"):
        finish_run(run)
    assert Grader.load(run).hash == Grader.load(trained).hash


def test_export_brings_a_format_1_run_up_to_date_with_the_same_results(grader, photos, tmp_path):
    run = shutil.copytree(STORED, tmp_path / "run")
    finish_run(run)
    assert '"format": 2' in (run / "grader.json").read_text()
    found = Grader.load(run, every_pass=True).predict(photos)
    assert found["score"].tolist() == pytest.approx(
        grader.predict(photos)["score"].tolist(), abs=1e-3
    )


def test_an_unfinished_run_of_format_1_resumes(tmp_path, capsys):
    run = shutil.copytree(STORED.with_name("format-1-unfinished"), tmp_path / "run")
    train(real("train.csv"), real("train_images"), run, load_config(run / "config.yaml"))
    assert "Resuming after epoch 1" in capsys.readouterr().err
    assert_grades_as_validated(run, real("train_images"))
