import json
import shutil
import signal
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from aptos import Grader, InputError
from aptos.config import load_config
from aptos.imaging.preprocess import preprocess
from aptos.inference.early_exit import find_decided
from aptos.inference.evidence import evidence_in_frame
from aptos.inference.scoring import score_crops
from aptos.runs.card import read_run
from aptos.runs.scores import read_scores
from tests.helpers import STORED, cli, command, drawn, real

FIXED = ["image", "status", "reason", "grade", "score", "p_referable", "refer", "model"]
# Sends the process a signal after the fourth image, with the journal committing after each.
STOP = """import os, aptos.prediction.job as batch
batch.COMMIT_SECONDS = 0
def progress(rows, *_):
    for done, row in enumerate(rows):
        if done == 4:
            os.kill(os.getpid(), {})
        yield row
batch.progress = progress"""


def test_every_image_gets_a_row_and_none_that_failed_looks_healthy(photos, tmp_path):
    (photos / "empty.jpg").touch()
    (photos / "link.jpg").symlink_to(photos / "nowhere")
    Image.new("RGB", (300, 300)).save(photos / "black.png")
    before = {path: path.read_bytes() for path in photos.iterdir() if path.exists()}
    done = cli("predict", photos, "--model", STORED, "--out", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(table.columns[:8]) == FIXED
    assert table["status"].tolist() == ["graded"] * 6 + ["ungradable", "unreadable", "unreadable"]
    assert (table[6:][["grade", "score", "p_referable", "refer"]] == ["", "", "", "true"]).all(
        axis=None
    )
    assert set(table["refer"][table["grade"] >= "2"]) == {"true"}
    assert "6 graded, 1 ungradable, 2 unreadable" in done.stderr
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == table["image"].tolist()
    assert before == {path: path.read_bytes() for path in photos.iterdir() if path.exists()}
    assert sorted(path.name for path in tmp_path.iterdir()) == [".aptos", "out.csv", "photos"]


def test_grading_opens_no_socket_and_imports_nothing_heavy(photos, tmp_path):
    prelude = """import sys, os
def watch(event, arguments):
    heavy = ("tensorflow", "keras", "pandas", "sklearn", "scipy", "pydantic")
    if event.startswith("socket.") or (event == "import" and arguments[0] in heavy):
        print(event, arguments[0], file=sys.stderr)
        os._exit(9)
sys.addaudithook(watch)
import aptos.prediction.job as batch
def progress(rows, *_):  # Native libraries bypass the audit hook, so look at the descriptors too.
    for row in rows:
        assert not any(stat.S_ISSOCK(mode(number)) for number in range(3, 200))
        yield row
import stat
def mode(number):
    try:
        return os.fstat(number).st_mode
    except OSError:
        return 0
batch.progress = progress"""
    arguments = ["--out", tmp_path / "out.csv", "--report", tmp_path / "review.html"]
    assert (
        "6 graded" in cli("predict", photos, "--model", STORED, *arguments, prelude=prelude).stderr
    )


def test_help_imports_nothing_heavy():
    prelude = (
        "import sys\nfor name in ('numpy', 'cv2', 'pandas', 'pydantic'): sys.modules[name] = None"
    )
    assert "not a medical device" in " ".join(cli("--help", prelude=prelude).stdout.split())


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_job_ends_with_the_same_file(stop, photos, tmp_path):
    arguments = ["predict", photos, "--model", STORED, "--out"]
    done = subprocess.run(
        command(*arguments, tmp_path / "out.csv", prelude=STOP.format(int(stop))),
        capture_output=True,
    )
    assert done.returncode == (1 if stop == signal.SIGINT else -stop)
    assert b"Traceback" not in done.stderr
    assert not (tmp_path / "out.csv").exists()
    shutil.copyfile(photos / "5.jpg", photos / "0.jpg")
    assert "Kept 3 results" in cli(*arguments, tmp_path / "out.csv").stderr
    cli(*arguments, tmp_path / "unbroken.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "unbroken.csv").read_bytes()


def test_another_model_keeps_nothing_of_an_interrupted_job(photos, tmp_path):
    arguments = ["predict", photos, "--model", STORED, "--out", tmp_path / "out.csv"]
    cli(*arguments, prelude=STOP.format(int(signal.SIGINT)), status=1)
    assert "Kept" not in cli(*arguments, "--flips", 1).stderr


def test_a_full_disk_leaves_no_output(photos, tmp_path):
    prelude = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    cli(
        "predict",
        photos,
        "--model",
        STORED,
        "--out",
        tmp_path / "out.csv",
        prelude=prelude,
        status=1,
    )
    assert not (tmp_path / "out.csv").exists()


def test_a_formula_in_a_name_stays_text_and_joins_to_its_label(photos, tmp_path):
    (photos / "0.jpg").rename(photos / "=SUM(1)_left.jpg")
    cli(
        "predict",
        photos,
        "--model",
        STORED,
        "--out",
        tmp_path / "out.csv",
        "--patients",
        tmp_path / "p.csv",
    )
    for name in ("out.csv", "p.csv"):
        assert not any(
            cell.startswith("=")
            for cell in pd.read_csv(tmp_path / name).astype(str).to_numpy(str).ravel()
        )
    (tmp_path / "labels.csv").write_text("image,grade\n=SUM(1)_left,1\n")
    assert (
        json.loads(cli("evaluate", tmp_path / "out.csv", tmp_path / "labels.csv", "--json").stdout)[
            "n"
        ]
        == 1
    )


def test_paths_and_arrays_agree_and_do_not_depend_on_their_company(grader, photos):
    together = grader.predict(photos)
    arrays = np.stack([Image.open(photos / name) for name in together["image"]])
    assert grader.predict(arrays)["score"].tolist() == together["score"].tolist()
    assert grader.predict(arrays[2] / 255)["score"][0] == together["score"][2]
    assert grader.predict(str(photos / "4.jpg"))["score"][0] == together["score"][4]


def test_a_nan_never_becomes_a_grade(photos):
    broken = Grader.load(STORED)
    nan = {"score": np.array([np.nan]), "evidence": np.zeros((1, 4, 4))}
    broken.scorers = [replace(one, engines=(lambda _: nan,)) for one in broken.scorers]
    table = broken.predict(photos)
    assert table["grade"].isna().all()
    assert table["refer"].all()


def test_a_blend_is_the_mean_of_its_runs(grader, trained, photos):
    other = Grader.load(trained, every_pass=True)
    mean = (grader.predict(photos)["score"] + other.predict(photos)["score"]) / 2
    blended = Grader.load(STORED, trained, every_pass=True).predict(photos)
    assert blended["score"].tolist() == pytest.approx(mean.tolist(), abs=1e-3)
    assert blended["model"][0] not in (grader.hash, other.hash)


def test_stopping_early_saves_passes_but_not_decisions():
    quick, full = Grader.load(STORED, flips=4), Grader.load(STORED, flips=4, every_pass=True)
    calls = []
    (scorer,) = quick.scorers
    counting = (lambda batch: calls.append(1) or scorer.engines[0](batch),)
    quick.scorers = [replace(scorer, engines=counting)]
    found, expected = quick.predict(real("test_images")), full.predict(real("test_images"))
    assert found[["grade", "refer"]].equals(expected[["grade", "refer"]])
    assert len(found) < len(calls) < 4 * len(found)
    calls.clear()
    quick.decision = replace(quick.decision, thresholds=[7, 8, 9, 10], referable_scores=[8] * 101)
    assert len(quick.predict(real("test_images"))) == len(calls)


def test_a_higher_sensitivity_refers_more():
    referred = [
        Grader.load(STORED, sensitivity=share).predict(real("test_images"))["refer"]
        for share in (0.5, 1)
    ]
    assert (referred[0] <= referred[1]).all()
    assert referred[0].sum() < referred[1].sum()


def test_evidence_is_placed_where_it_came_from(grader):
    result = grader.grade(drawn())
    evidence = np.zeros((28, 28), np.float32)
    evidence[10, 20] = 1
    heat = evidence_in_frame(replace(result, evidence=evidence), 536, 356)
    retina = result.photograph.retina
    x = (retina.centre_x + retina.radius_x * (20.5 / 14 - 1)) * 536
    y = (retina.centre_y + retina.radius_y * (10.5 / 14 - 1)) * 356
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((y, x), abs=2)


def test_a_format_1_run_still_gives_its_stored_predictions(grader):
    stored = pd.read_csv(STORED.with_name("format-1-predictions.csv"))
    found = grader.predict(real("test_images"))
    assert found["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=0.02)
    assert found[["grade", "refer"]].to_numpy().tolist() == (
        stored[["grade", "refer"]].to_numpy().tolist()
    )
    assert load_config(STORED / "config.yaml").model == grader.runs[0].ensembles[0].architecture


def test_a_format_2_run_still_gives_its_stored_predictions():
    run = STORED.with_name("format-2")
    stored = pd.read_csv(STORED.with_name("format-2-predictions.csv"))
    for engine in ("onnx", "keras"):
        found = Grader.load(run, engine=engine, every_pass=True).predict(map(drawn, range(10)))
        assert found["score"].tolist() == pytest.approx(stored["score"].tolist(), abs=0.01)
        assert found["refer"].tolist() == stored["refer"].tolist()
    assert len(read_scores(read_run(run).folder)) == 40


def test_damaged_and_newer_runs_are_named(tmp_path, trained):
    run = shutil.copytree(STORED, tmp_path / "run")
    shutil.copy(trained / "fold0.onnx", run)
    with pytest.raises(InputError, match="belongs to another run"):
        Grader.load(run)
    (run / "seen.npz").write_bytes((STORED / "seen.npz").read_bytes()[:999])
    with pytest.raises(InputError, match=r"seen\.npz is missing or damaged"):
        read_run(run)
    for text, message in (('{"format": 99}', "Upgrade"), ("{", "damaged")):
        (run / "grader.json").write_text(text)
        with pytest.raises(InputError, match=message):
            read_run(run)


def test_preprocess_writes_crops_that_are_not_taken_for_photographs(photos):
    shutil.copy(photos / "0.jpg", photos / "0.png")
    (photos / "empty.jpg").touch()
    for _ in range(2):
        assert (
            "8 images: 7 cropped, 1 unreadable"
            in cli("preprocess", photos, "--out", photos / "crops", "--size", 96).stderr
        )
    assert Image.open(photos / "crops" / "1.png").size == (96, 96)
    assert len(list((photos / "crops").glob("*.png"))) == 7
    assert "did not write" in cli("preprocess", photos / "crops", "--out", photos, status=2).stderr
    assert "did not write" in cli("kaggle", STORED, "--out", photos / "crops", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "nowhere", "--model", STORED], "no file or folder"),
        (["predict", STORED, "--model", "nowhere"], "not a run folder"),
        (["calibrate", "--out", "nowhere"], "starter comes without held-out scores"),
        (["export", "starter"], "comes exported"),
        (["predict", STORED, "--model", STORED, "--sensitivity", 95], "such as 0.9"),
        (["predict", STORED, "--strictness", 75], "below 1"),
        (["preprocess", STORED, "--out", "nowhere", "--size", 100], "multiple of 32"),
    ],
)
def test_a_mistake_gives_status_2_and_a_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*arguments, status=2).stderr


def test_every_run_of_a_blend_has_its_say_in_any_order(trained, folded, images):
    runs = [STORED, trained, folded]
    one, other = (Grader.load(*order).predict(images) for order in (runs, runs[::-1]))
    assert one.equals(other)
    full = Grader.load(*runs, every_pass=True).predict(images)
    assert one[["grade", "refer"]].equals(full[["grade", "refer"]])


def test_a_batch_scores_as_its_images_do_alone(trained, folded, images):
    grader = Grader.load(STORED, trained, folded)
    crops = [preprocess(path, grader.sizes).crops for path in sorted(images.iterdir())[:30]]
    batch = {size: [each[size] for each in crops] for size in grader.sizes}
    found = score_crops(grader.scorers, batch, partial(find_decided, grader.decision))
    for row, each in enumerate(crops):
        for name, values in grader.outputs(each).items():
            assert found[name][row] == pytest.approx(values, abs=1e-5)


def test_archives_get_a_row_and_a_carriage_return_splits_none(photos, tmp_path):
    shutil.make_archive(photos / "visit", "zip", photos, "0.jpg")
    Image.open(photos / "0.jpg").save(photos / "visit.pdf")
    (photos / "1.jpg").rename(photos / "a\rb.jpg")
    cli("predict", photos, "--model", STORED, "--out", tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["image"][5:].tolist() == ["a\rb.jpg", "visit.pdf", "visit.zip"]
    assert table["reason"][6:].str.contains("an archive or a PDF").all()
    assert table["refer"][6:].all()
    assert "images are in" in cli("predict", tmp_path / "out.csv", status=2).stderr
