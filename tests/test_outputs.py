"""One rule for every output: only what the same job wrote, unchanged, is replaced."""

import shutil
import subprocess

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from aptos import InputError
from aptos.base.outputs import claim_file
from aptos.calibration.calibrate import calibrate
from aptos.cli import app
from aptos.data.columns import Columns
from aptos.data.write_crops import write_crops
from aptos.imaging.crop_settings import Preprocessing
from aptos.runs.folder import RunFolder
from aptos.training.plan import make_plan
from aptos.training.start import start_run
from tests.helpers import STORED, TINY, cli, command, set_options, tiny

GRADER = ["--model", STORED, "--flips", 1]
# Each job, run in the folder of the `work` fixture, and a file that it writes.
JOBS = {
    "predictions": (["predict", "photos", *GRADER, "--out", "a.csv"], "a.csv"),
    "patients": (["predict", "photos", *GRADER, "--patients", "a.csv"], "a.csv"),
    "review": (["predict", "photos", *GRADER, "--report", "a.html"], "a.html"),
    "submission": (["submit", "l.csv", "--images", "photos", *GRADER, "--out", "a.csv"], "a.csv"),
    "report": (["evaluate", "p.csv", "l.csv", "--report", "a.html"], "a.html"),
    "figures": (["evaluate", "p.csv", "l.csv", "--figures", "a"], "a/roc.png"),
    "crops": (["preprocess", "photos", "--out", "a"], "a/3.png"),
    "bundle": (["kaggle", STORED, "--out", "a"], "a/kernel/notebook.ipynb"),
}


@pytest.fixture
def work(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, grades in (("l.csv", [0, 1, 2, 3, 4, 0]), ("p.csv", [0, 2, 2, 3, 4, 1])):
        pd.DataFrame({"id_code": range(6), "diagnosis": grades}).to_csv(name, index=False)
    return tmp_path


def run(*arguments):
    CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, standalone_mode=False
    )


@pytest.mark.parametrize("job", JOBS)
def test_a_job_replaces_its_own_output_but_not_once_it_was_edited(job, work):
    arguments, path = JOBS[job][0], work / JOBS[job][1]
    run(*arguments)
    path.chmod(0o600)
    run(*arguments)
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_bytes(edited := path.read_bytes() + b"mine")
    if job == "predictions":  # The one output that users may edit.
        run(*arguments)
        (path,) = work.glob("a-before-*.csv")
    else:
        with pytest.raises(InputError, match="changed after"):
            run(*arguments)
    assert path.read_bytes() == edited


@pytest.mark.parametrize("job", JOBS)
def test_no_job_replaces_a_file_of_the_users(job, work):
    arguments, path = JOBS[job][0], work / JOBS[job][1]
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("l.csv", path)
    with pytest.raises(InputError, match=r"no record|did not write"):
        run(*arguments)
    assert path.read_bytes() == (work / "l.csv").read_bytes()


def test_no_job_replaces_what_another_wrote(work, trained):
    shutil.copytree(trained, "run")
    run(*JOBS["review"][0])
    for arguments in (
        JOBS["report"][0],
        ["predict", "photos", *GRADER, "--out", "run/validation.csv"],
    ):
        with pytest.raises(InputError, match="no record"):
            run(*arguments)
    with pytest.raises(InputError, match=r"ends in \.csv"):
        run("predict", "photos", *GRADER, "--out", "photos/0.jpg")


def test_old_thumbnails_go_and_the_users_files_stay(work):
    run(*JOBS["review"][0])
    mine = shutil.move("photos/0.jpg", "a_files/mine.jpg")
    run(*JOBS["review"][0])
    assert (work / mine).exists()
    assert len(list((work / "a_files").glob("*.jpg"))) == 3 * 5 + 1


def test_a_link_stays_a_link_and_a_protected_file_stays_as_it_is(work):
    (work / "a.csv").symlink_to("elsewhere.csv")
    for _ in range(2):
        run(*JOBS["predictions"][0])
    assert (work / "a.csv").is_symlink()
    (work / "elsewhere.csv").chmod(0o444)
    with pytest.raises(InputError, match="write-protected"):
        run(*JOBS["predictions"][0])


def test_a_file_that_appears_while_the_job_runs_is_kept(tmp_path):
    with claim_file(tmp_path / "a.csv", "a table", ".csv") as writer:
        (tmp_path / "a.csv").write_text("mine")
        with pytest.raises(InputError, match="no record"), writer() as draft:
            draft.write_text("ours")
    assert (tmp_path / "a.csv").read_text() == "mine"


@pytest.mark.parametrize("job", ["predict", "submit", "train"])
def test_a_second_job_on_one_output_is_refused(job, labels, images, tmp_path):
    out = tmp_path / ("run" if job == "train" else "out.csv")
    arguments = {
        "predict": [images, "--model", STORED],
        "submit": [labels, "--images", images, "--model", STORED],
        "train": [labels, "--images", images, *set_options(TINY)],
    }[job]
    pause = """import sys, aptos.base.work
def progress(items, *_):
    print(flush=True)
    sys.stdin.read()
    return items
aptos.base.work.progress = progress"""
    call = [job, *arguments, "--out", out]
    with subprocess.Popen(
        command(*call, prelude=pause), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        assert "Another job" in cli(*call, status=2).stderr
        first.kill()


def test_an_abandoned_replacement_never_takes_a_later_runs_place(labels, images, tmp_path):
    folder = RunFolder(tmp_path)
    shutil.copytree(STORED, folder.replacement.path)
    start_run(make_plan([labels], [images], tiny(), Columns()), folder, "CPU", overwrite=False)
    assert not folder.replacement.path.exists()


def test_another_tools_grader_json_does_not_make_a_folder_a_run(trained, tmp_path):
    (tmp_path / "grader.json").write_text('{"other": 1}')
    with pytest.raises(InputError, match="not a run"):
        calibrate(models=trained, out=tmp_path, overwrite=True)


def test_crops_of_two_sizes_do_not_mix(photos, tmp_path):
    write_crops(photos, tmp_path / "crops", Preprocessing(64))
    (photos / "0.jpg").unlink()
    write_crops(photos, tmp_path / "crops", Preprocessing(96))
    assert [Image.open(path).width for path in (tmp_path / "crops").glob("*.png")] == [96] * 5
