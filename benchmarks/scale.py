"""Every command and interface, at a usual size and ten times it: python -m benchmarks.scale RUN"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import nbformat
import numpy as np
import pandas as pd

from aptos.base.work import in_threads
from aptos.data.drawn import draw_eye
from aptos.runs.card import read_run
from benchmarks.common import APTOS, header, row, timed

run = read_run(sys.argv[1]).folder.path.resolve()
IMAGES, ROWS = 200, 5000
PYTHON = f"import aptos; table = aptos.Grader.load({str(run)!r}).predict('test_images')"
NOTEBOOK = "import nbclient, nbformat; nbclient.execute(nbformat.read('grade.ipynb', 4))"
MAKE = 'make -C "$0" predict MODEL="$1" PHOTOS="$PWD/test_images" PREDICTIONS="$PWD/made.csv"'
labelled, model = ["test.csv", "--images", "test_images"], ["--model", run]
COMMANDS = {
    "check": [*APTOS, "check", *labelled],
    "predict": [*APTOS, "predict", "test_images", *model],
    "predict, with the page and both lists": [
        *(*APTOS, "predict", "test_images", *model, "--out", "all.csv", "--report", "review.html"),
        *("--patients", "patients.csv", "--eyes", "eyes.csv"),
    ],
    "make predict": ["sh", "-c", MAKE, Path(__file__).resolve().parents[1], run],
    "Grader.predict": [sys.executable, "-c", PYTHON],
    "Grader.predict in a notebook": [sys.executable, "-c", NOTEBOOK],
    "submit": [*APTOS, "submit", *labelled, *model],
    "preprocess": [*APTOS, "preprocess", "test_images", "--out", "crops"],
    "calibrate": [*APTOS, "calibrate", *labelled, *model, "--out", "run"],
    "train": [*APTOS, "train", *labelled, "--set", "preprocessing.size=224", "--out", "trained"],
    "export": [*APTOS, "export", "trained"],
    "kaggle": [*APTOS, "kaggle", "trained", "--out", "bundle"],
    "evaluate": [*APTOS, "evaluate", "rows.csv", "truth.csv"],
    "evaluate --report": [*APTOS, "evaluate", "rows.csv", "truth.csv", "--report", "report.html"],
    "evaluate, two models by patient": [
        *(*APTOS, "evaluate", "--level", "patient"),
        *["rows.csv", "truth.csv"] * 2,
    ],
}


def lay_out(images, rows):
    Path("test_images").mkdir()
    for seed, eye in enumerate(in_threads(lambda seed: draw_eye(seed % 5, seed), range(images))):
        cv2.imwrite(f"test_images/{seed}.jpg", eye[..., ::-1])
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(PYTHON)]), "grade.ipynb"
    )
    random = np.random.default_rng(0)
    pd.DataFrame({"id_code": range(images), "diagnosis": np.arange(images) % 5}).to_csv(
        "test.csv", index=False
    )
    truth = pd.DataFrame(
        {
            "image": [f"{row // 2}_{'lr'[row % 2]}" for row in range(rows)],
            "grade": random.integers(5, size=rows),
        }
    )
    score = truth["grade"] + random.normal(0, 0.7, rows)
    truth.to_csv("truth.csv", index=False)
    guesses = truth.assign(
        grade=score.round().clip(0, 4), score=score, p_referable=1 / (1 + np.exp(4 - 3 * score))
    )
    guesses.round(4).to_csv("rows.csv", index=False)


def cell(command, folder):
    with chdir(folder):
        return "{:.1f} s, {:.0f} MB".format(*timed(*command, env={"APTOS_CACHE": folder}))


with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
    for folder, times in ((usual, 1), (large, 10)):
        with chdir(folder):
            lay_out(IMAGES * times, ROWS * times)
    header("command", f"{IMAGES} images, or {ROWS:,} rows", "ten times that")
    for name, command in COMMANDS.items():
        row(name, cell(command, usual), cell(command, large))
