"""Training beside the plain recipe, in turn, as whole processes, from the raw files.

python -m benchmarks.training PEERS_PYTHON LABELS IMAGES OUR_EPOCHS ITS_EPOCHS SEED...
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from aptos.runs.folder import RunFolder
from benchmarks.common import APTOS, header, row, timed

peers, labels, images, ours, theirs, *seeds = sys.argv[1:]
header("seed", "recipe", "seconds", "images a second", "kappa with one view", "as reported")
for seed in seeds:
    with tempfile.TemporaryDirectory() as scratch:
        run, options = RunFolder(Path(scratch, "run")), [f"stages.0.epochs={ours}", f"seed={seed}"]
        command = [*APTOS, "train", labels, "--images", images, "--out", run.path]
        seconds, _ = timed(
            *command, *(f"--set={one}" for one in options), env={"APTOS_CACHE": scratch}
        )
        count = (pd.read_csv(run.split)["used_for"] == "training").sum()
        kappas = (
            pd.read_csv(run.history)["kappa"].iloc[-1],
            json.loads(run.metrics.read_text())["kappa"],
        )
        pace = f"{count * int(ours) / seconds:.0f}"
        row(seed, "aptos", f"{seconds:.0f}", pace, *(f"{kappa:.3f}" for kappa in kappas))
        if int(theirs):
            recipe, started = (
                Path(__file__).parent / "peers" / "plain_recipe.py",
                time.perf_counter(),
            )
            printed = subprocess.check_output(
                [peers, recipe, run.split, images, seed, theirs], text=True
            )
            seconds = time.perf_counter() - started
            pace = f"{count * int(theirs) / seconds:.0f}"
            row(seed, "plain", f"{seconds:.0f}", pace, printed.split()[-1], "")
