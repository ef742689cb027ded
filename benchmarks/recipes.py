"""Controlled comparisons of recipes, on images that are kept apart from the reported ones.

    python -m benchmarks.recipes run APTOS_DIR IDRID_LABELS IDRID_IMAGES NAME [KEY=VALUE]...
    python -m benchmarks.recipes compare NAME:OTHER...
    python -m benchmarks.recipes shift RUN APTOS_IMAGES

The default config's validation fifth of APTOS, and every third IDRiD image, are never touched.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np

from aptos import Grader
from aptos.base.files import write_csv, write_json
from aptos.config import load_config
from aptos.data.columns import Columns
from aptos.data.sets import read_sets
from aptos.evaluation.intervals import difference, with_intervals
from aptos.evaluation.metrics import kappa
from aptos.imaging.preprocess import preprocess
from aptos.runs.decision import HALVES, to_grades
from aptos.training.plan import make_plan
from aptos.training.train import train
from benchmarks.common import header, row

RESULTS = Path("runs/recipes")
SHORT = ["validation=0.25", "flips=1", "stages.0.epochs=4", "augmentation.compression=0"]


def clip_shift(grader, paths):
    """The mean change in score when whole retinas lose a tenth at the top and the bottom."""
    from aptos.training.augment import clip_retina

    shifts = []
    for path in paths:
        found = preprocess(path, grader.sizes)
        if found.crops and found.retina.bottom - found.retina.top > 1.96 * found.retina.radius_y:
            clipped = {size: clip_retina(crop, 0.8) for size, crop in found.crops.items()}
            shifts.append(grader.outputs(clipped)["score"] - grader.outputs(found.crops)["score"])
    return float(np.mean(shifts))


def run(aptos, idrid_labels, idrid_images, name, *overrides):
    images, out = Path(aptos, "train_images"), RESULTS / name
    plan = make_plan([Path(aptos, "train.csv")], [images], load_config(), Columns())
    kept = [one.entry for one, fold in plan.labelled if fold]
    rows = ({"image": entry.name, "grade": entry.grade} for entry in kept)
    write_csv(RESULTS / "labels.csv", ["image", "grade"], rows)
    config = load_config(overrides=[*SHORT, *overrides])
    table = train(RESULTS / "labels.csv", images, out, config).cases.table.dropna(subset="score")
    grader = Grader.load(out, every_pass=True)
    idrid = [
        one
        for index, one in enumerate(read_sets([idrid_labels], [idrid_images]).entries)
        if index % 3
    ]
    scores = [grader.outputs(preprocess(one.path, grader.sizes).crops)["score"] for one in idrid]
    result = {
        "aptos": [table["truth"].tolist(), table["score"].tolist()],
        "idrid": [[one.grade for one in idrid], scores],
        "shift": clip_shift(
            grader, [images / each for each in table["image"][table["truth"] == 0]]
        ),
    }
    write_json(RESULTS / f"{name}.json", result)


def shift(run, images):
    """The clip shift of a finished run, on its healthy validation images."""
    with Path(run, "split.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["used_for"] == "validation"]
    paths = [Path(images, row["image"]) for row in rows if row["grade"] == "0"]
    print(f"{clip_shift(Grader.load(run, every_pass=True), paths):+.3f}")


def gain(one, other):
    def statistic(truth, scores):
        grades = to_grades(scores, HALVES)
        return lambda weights: {"kappa": kappa(truth, grades, weights)}

    found = with_intervals(difference(statistic(*one), statistic(*other)), range(len(one[0])))
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(found["kappa"], *found["kappa_interval"])


def compare(*pairs):
    header("comparison", "APTOS kappa", "IDRiD kappa", "clip shift")
    for pair in pairs:
        one, other = (
            json.loads((RESULTS / f"{name}.json").read_text()) for name in pair.split(":")
        )
        gains = (gain(one[data], other[data]) for data in ("aptos", "idrid"))
        row(pair, *gains, f"{one['shift']:.3f} against {other['shift']:.3f}")


if __name__ == "__main__":
    {"run": run, "compare": compare, "shift": shift}[sys.argv[1]](*sys.argv[2:])
