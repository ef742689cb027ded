"""Making the quality gate, and measuring it with the starter behind it.

python -m benchmarks.gate build IDRID_IMAGES HRF_IMAGES [DEEPDRID_LABELS IMAGES]...
python -m benchmarks.gate folders DIR...
python -m benchmarks.gate graded [LABELS IMAGES]...
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from aptos import Grader
from aptos.base.grades import GRADED
from aptos.base.work import in_threads
from aptos.data.images import find_images
from aptos.data.sets import read_sets
from aptos.imaging.gate_view import GATE_SIZE, gate_view
from aptos.imaging.preprocess import preprocess
from aptos.imaging.quality import GATE, STRICTNESS, read_answers
from aptos.kaggle.submission import FALLBACK, SUBMIT_STRICTNESS
from benchmarks.common import header, row

FOLDS = 2


def build(idrid, hrf, *deepdrid):
    """First DeepDRiD's photographs are judged by gates that never saw their patients."""
    from aptos.training.gate.lessons import read_sources
    from aptos.training.gate.network import Course, train_gate
    from aptos.training.small import save_small

    paths = list(map(Path, deepdrid))
    sources = read_sources(
        [Path(idrid), Path(hrf)], list(zip(paths[::2], paths[1::2], strict=True))
    )
    course, judged = Course.of(sources), []
    save_small(train_gate(course), GATE.path)
    for fold in range(FOLDS):
        held = [
            at for at, one in enumerate(sources) if one.patient and int(one.patient) % FOLDS == fold
        ]
        size = (GATE_SIZE, GATE_SIZE)
        crops = (cv2.resize(sources[at].crop, size, interpolation=cv2.INTER_AREA) for at in held)
        logits = train_gate(course, held).predict(np.array(list(map(gate_view, crops))), verbose=0)
        values = (read_answers(each).value for each in logits)
        judged += zip((int(sources[at].clarity) for at in held), values, strict=True)
    header("clarity", "photographs", "too poor to clear an eye", "median quality")
    for clarity, rows in pd.DataFrame(judged).groupby(0)[1]:
        row(clarity, len(rows), (rows <= STRICTNESS).sum(), f"{rows.median():.2f}")


def outcomes(paths):
    """Whether each photograph is poor, and whether it is refused. Only poor ones need the model."""
    grader = Grader.load()

    def outcome(path):
        photograph = preprocess(path, grader.sizes)
        poor = photograph.quality <= STRICTNESS
        return poor, poor and grader.judge(photograph, "").row["status"] != GRADED

    return np.array(list(in_threads(outcome, paths))).T


def folders(*names):
    header("folder", "photographs", "too poor to clear an eye", "refused")
    for name in names:
        found = outcomes([file.path for file in find_images([name])])
        row(Path(name).name, found.shape[1], *found.sum(axis=1))


def graded(*sets):
    """By grade. Then the squared error, which kappa counts, of two ways to grade the refused."""
    lenient = Grader.load(strictness=SUBMIT_STRICTNESS)
    header(
        "set", "refused", "of grade 0", "of grades 3 and 4", "error of the model", "of a constant"
    )
    for labels, images in zip(sets[::2], sets[1::2], strict=True):
        entries = read_sets([labels], [images]).entries
        paths, truth = (
            np.array([one.path for one in entries]),
            np.array([one.grade for one in entries]),
        )
        _, refused = outcomes(paths)
        rates = (
            f"{refused[rows].sum()} of {rows.sum():,}"
            for rows in (truth >= 0, truth == 0, truth >= 3)
        )
        grades = lenient.predict(list(paths[refused]))["grade"].fillna(FALLBACK).to_numpy(int)
        errors = (np.square(each - truth[refused]).sum() for each in (grades, FALLBACK))
        row(Path(labels).stem, *rates, *errors)


if __name__ == "__main__":
    {"build": build, "folders": folders, "graded": graded}[sys.argv[1]](*sys.argv[2:])
