"""Many cores, a cluster, and batches as a GPU gets them: each gives what one thread gives."""

import os
import pickle
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from aptos import Grader
from aptos.base import work
from aptos.base.errors import JobError
from aptos.data.write_crops import write_crops
from aptos.imaging.cache import CropCache
from aptos.imaging.crop_settings import Preprocessing
from aptos.prediction.predict import run_prediction_job
from tests.helpers import ROOT, STORED, command

MANY_CORES = "import aptos.base.work as work\nwork.MANY_CORES = work.ITEMS_A_PROCESS = 1"


@pytest.mark.parametrize("engine", ["onnx", "keras"])
def test_a_pickled_grader_needs_no_run_folder(engine, photos, tmp_path):
    run = shutil.copytree(STORED.with_name("format-2"), tmp_path / "run")
    grader = Grader.load(run, engine=engine, sensitivity=0.7, strictness=0.5).lighter()[0]
    shutil.rmtree(run)
    assert pickle.loads(pickle.dumps(grader)).predict(photos).equals(grader.predict(photos))


def test_processes_write_what_threads_write(photos, tmp_path, monkeypatch):
    (photos / "empty.jpg").touch()
    grader, written = Grader.load(flips=1), []
    for name in ("threads", "processes"):
        out = tmp_path / name
        run_prediction_job(
            grader, [photos], out / "p.csv", report=out / "r.html", lesions=out / "maps"
        )
        files = (path for path in out.rglob("*.*") if path.is_file() and ".aptos" not in path.parts)
        written.append({path.relative_to(out): path.read_bytes() for path in files})
        monkeypatch.setenv("APTOS_CACHE", str(out))
        written[-1]["crops"] = CropCache(64).fill(sorted(photos.iterdir()))
        written[-1]["table"] = grader.predict(photos).to_csv()
        write_crops(photos, out / "crops", Preprocessing(64))
        written[-1] |= {path.name: path.read_bytes() for path in out.glob("crops/[!.]*")}
        monkeypatch.setattr(work, "MANY_CORES", 1)
        monkeypatch.setattr(work, "ITEMS_A_PROCESS", 1)
    assert len(written[0]) > 6 * 6
    assert written[0] == written[1]
    assert os.getpid() not in set(work.on_every_core(lambda _: os.getpid(), range(99), 99))


def test_a_worker_of_the_callers_own_pool_grades_in_threads(photos):
    script = f"""{MANY_CORES}
import multiprocessing, aptos
def grade(folder):
    return aptos.Grader.load().predict(folder).to_csv()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(grade, [{str(photos)!r}]), end="")"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == Grader.load().predict(photos).to_csv()


def test_a_killed_worker_is_a_message():
    with pytest.raises(JobError, match="worker process was killed"):
        list(work.in_processes(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(9)))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_job(stop, photos, tmp_path):
    pause = """import sys, aptos.prediction.job as jobs
def progress(rows, *_):
    next(rows)
    print(flush=True)
    sys.stdin.read()
jobs.progress = progress"""
    arguments = "predict", photos, "--model", STORED, "--out", tmp_path / "p.csv"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    call = command(*arguments, prelude=f"{MANY_CORES}\n{pause}")
    with subprocess.Popen(call, start_new_session=True, **pipes) as job:
        job.stdout.readline()
        assert len(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()) > 1
        (os.kill if stop == signal.SIGKILL else os.killpg)(job.pid, stop)
        time.sleep(0.5)
        # The pipes end only when every process that inherited them has.
        assert b"Traceback" not in job.communicate(timeout=60)[1]


def test_a_gpu_gets_bytes_in_a_few_sizes_of_batch_and_gives_the_same_grades(images):
    run = STORED.with_name("format-2")
    grader, seen = Grader.load(run, engine="keras"), []
    ((engine,),) = (scorer.engines for scorer in grader.scorers)
    engine.gpu, model = True, engine.model.predict_on_batch
    engine.model.predict_on_batch = lambda batch: seen.append(batch) or model(batch)
    paths = sorted(images.iterdir())[:37]
    found, expected = grader.predict(paths), Grader.load(run).predict(paths)
    assert {batch.dtype for batch in seen} == {np.dtype("uint8")}
    assert {16} <= {len(batch) for batch in seen} <= {1, 4, 16}
    assert len(seen) <= 3 * 4
    pd.testing.assert_frame_equal(
        *(one[["image", "grade", "score", "refer"]] for one in (found, expected)), atol=2e-3
    )


def test_the_manuals_lines_for_ray_grade_as_one_machine_does(photos, tmp_path):
    (code,) = re.findall(
        r"```python\n(import ray.*?)```", (ROOT / "docs/grading.md").read_text(), re.S
    )
    local = 'import ray\nray.init("local", num_cpus=2, include_dashboard=False)\n'
    (tmp_path / "cluster.py").write_text(local + code)
    # Without this file in its home, Ray asks the clouds' metadata services where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        offline = {
            "HOME": str(tmp_path),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps it to loopback.
            "no_proxy": "127.0.0.1,localhost",
            **dict.fromkeys(
                ("http_proxy", "https_proxy"), "http://{}:{}".format(*proxy.getsockname())
            ),
        }
        done = subprocess.run(
            [sys.executable, "cluster.py"],
            cwd=tmp_path,
            env=os.environ | offline,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert not select.select([proxy], [], [], 0)[0]
    assert done.returncode == 0, done.stderr
    found = pd.concat(map(pd.read_csv, (tmp_path / "predictions").glob("*.csv"))).sort_values(
        "image"
    )
    expected = Grader.load().predict(photos)
    for column in ("sha256", "grade", "score", "refer", "model"):
        assert found[column].tolist() == expected[column].tolist()
