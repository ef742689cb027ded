"""What stopping early saves and costs, against running every pass.

python -m benchmarks.early_stop LABELS IMAGES FLIPS RUN...
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

from aptos.evaluation.evaluate import evaluate
from benchmarks.common import APTOS, header, row, timed

labels, images, flips, *runs = sys.argv[1:]
options = ["--flips", flips, *(part for run in runs for part in ("--model", run))]
header("passes", "seconds", "kappa", "grades changed", "causes of referral changed")
with tempfile.TemporaryDirectory() as folder:
    full = None
    for name, extra in (("every one", ["--every-pass"]), ("default", [])):
        out = Path(folder, f"{name}.csv")
        seconds, _ = timed(*APTOS, "predict", images, "--out", out, *options, *extra)
        evaluation = evaluate(out, labels)
        decisions = pd.read_csv(out, dtype=str, keep_default_na=False)[["grade", "refer_for"]]
        full = decisions if full is None else full
        changed = (f"{count} of {len(full)}" for count in (decisions != full).sum())
        row(name, f"{seconds:.1f}", f"{evaluation.summary['kappa']:.4f}", *changed)
