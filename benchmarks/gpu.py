"""`make bench-gpu`: the pace of training and grading beside timm's, and a run that must learn.

It needs no TensorFlow, no photographs and no network. `--quick` only checks that it works.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from functools import partial
from importlib.util import find_spec
from itertools import count, islice, repeat
from pathlib import Path

from aptos.base.quiet import import_keras
from benchmarks.common import header, row
from benchmarks.pace import BATCH, pace, watching_gpu

LEAST_KAPPA = 0.6
# No part may take longer, so that the whole fits in ten minutes.
SECONDS = {"steps": 140, "grading": 100, "learning": 200, "timm": 100}
# Of each kind, so many different images are drawn, and each is there so many times.
EYES, CAMERA_FILES, COPIES = 480, 32, 32


def config(size, *more):
    from aptos.config import load_config

    return load_config("default", ["start_from=starter", f"preprocessing.size={size}", *more])


def measure_training(folder, size, seconds):
    """Print the throughput of the training step, of the loader, and of both together."""
    from aptos.data.columns import Columns
    from aptos.training.batches import Example
    from aptos.training.devices import use_devices
    from aptos.training.epochs import Fold, Trainer
    from aptos.training.fit import new_network
    from aptos.training.plan import make_plan

    settings = config(size, "validation=0.33")
    plan = make_plan([folder / "train.csv"], [folder / "train_images"], settings, Columns())
    rows = [Example(one.photograph.sha256, one.sample.entry.grade, "") for one in plan.training(0)]
    with use_devices() as devices:
        row("device", devices)
        fold = Fold(0, rows * (1 if seconds < 1 else 16), [], devices.shareable(BATCH))
        trainer = Trainer(new_network(plan, 0), fold, plan.config)
        trainer.compile(plan.config.stages[-1])
        image_count = trainer.steps * fold.batch_size
        with trainer.load_epochs(count()) as loader:
            work = {
                "training on one batch": partial(trainer.fit_epoch, repeat(next(loader)), 0),
                "training with augmentation": partial(trainer.fit_epoch, loader, 0),
                "making batches": lambda: deque(islice(loader, trainer.steps), maxlen=0),
            }
            for description, run_epoch in work.items():
                pace(f"aptos, {description}", run_epoch, image_count, seconds)


def grading(folder, size, seconds):
    import numpy as np

    from aptos import Grader

    grader, files = Grader.load(engine="keras"), sorted((folder / "camera").iterdir())
    (scorer,) = grader.scorers
    shape = (BATCH, *[scorer.preprocessing.size] * 2, 3)
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    pace("aptos, the pass alone", lambda: scorer.engines[0](noise), BATCH, seconds)
    pace("aptos, grading camera JPEGs", lambda: grader.predict(files), len(files), seconds)
    grader = Grader.load()
    pace("aptos, the same on the CPU alone", lambda: grader.predict(files), len(files), seconds)


def learning(folder, size, seconds):
    """The grades are turned round, so nothing that the starter knows can pass for learning."""
    import pandas as pd

    from aptos.training.train import train

    labels = pd.read_csv(folder / "train.csv")
    labels.assign(diagnosis=4 - labels["diagnosis"]).to_csv(folder / "turned.csv", index=False)
    stages = "stages=[{train: top, epochs: 10, learning_rate: 0.003}]"
    settings, started = config(size, stages, "validation=0.33"), time.perf_counter()
    with watching_gpu() as cells:
        found = train(folder / "turned.csv", folder / "train_images", folder / "run", settings)
    kappa, seconds = found.summary["kappa"], time.perf_counter() - started
    row("a short run on drawn eyes", f"kappa {kappa:.2f} in {seconds:.0f} s", *cells, "")
    if not kappa >= LEAST_KAPPA:
        sys.exit(f"The run did not learn: kappa must reach {LEAST_KAPPA}.")


def draw(folder, quick):
    from aptos.base.work import in_threads
    from aptos.data.drawn import write_competition
    from benchmarks.inputs import camera_jpeg

    write_competition(folder, training=150 if quick else EYES, test=0)
    (camera := folder / "camera").mkdir()
    for index, content in enumerate(in_threads(camera_jpeg, range(2 if quick else CAMERA_FILES))):
        (first := camera / f"0-{index}.jpg").write_bytes(content)
        for copy in range(1, 2 if quick else COPIES):
            (camera / f"{copy}-{index}.jpg").hardlink_to(first)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small enough for a CPU")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has timm")
    parser.add_argument("--part", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    size, seconds = (96, 0.1) if options.quick else (448, 4)
    if options.part:
        name, folder = options.part
        import_keras()
        return {"steps": measure_training, "grading": grading, "learning": learning}[name](
            Path(folder), size, seconds
        )
    installed = next(filter(find_spec, ("jax", "torch", "tensorflow")), "jax")
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        draw(Path(folder), options.quick)
        env = {"KERAS_BACKEND": installed} | os.environ | {"APTOS_CACHE": folder}
        ours = [sys.executable, "-m", "benchmarks.gpu", *["--quick"] * options.quick, "--part"]
        timm = [options.peers, "-m", "benchmarks.peers.timm_pace", folder, str(size), str(seconds)]
        header(f"work, at {size} pixels", "images a second", "GPU busy", "GPU memory", "first time")
        for name, limit in SECONDS.items():  # Each has the GPU to itself.
            command = timm if name == "timm" else [*ours, name, folder]
            try:
                subprocess.run(
                    command, env=env, check=True, timeout=None if options.quick else limit
                )
            except subprocess.SubprocessError as error:
                row(
                    name,
                    "out of time" if isinstance(error, subprocess.TimeoutExpired) else "failed",
                )
                failed.append(name)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
