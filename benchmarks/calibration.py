"""Does `calibrate` keep its promise? Fit on some patients, measure on the others, many times.

aptos predict IMAGES --model RUN --every-pass
python -m benchmarks.calibration predictions.csv LABELS...
"""

import sys

import numpy as np

from aptos.base.grades import REFERABLE
from aptos.data.labels import read_labels
from aptos.evaluation.evaluate import evaluate
from aptos.evaluation.metrics import kappa
from aptos.evaluation.thresholds import HeldOut, fit_decision, too_few
from aptos.runs.decision import to_grades
from benchmarks.common import header, row

DRAWS, ASKED, PROMISED = 200, 0.9, 0.88

labels = [label for source in sys.argv[2:] for label in read_labels(source)]
table = evaluate(sys.argv[1], labels).cases.table.dropna(subset="score")
truth, scores, groups = (table[name].to_numpy() for name in ("truth", "score", "group"))
referable, random = truth >= REFERABLE, np.random.default_rng(0)
referred = table["refer"].to_numpy()
print(
    f"As it came: kappa {kappa(truth, table['grade']):.3f}, sensitivity "
    f"{referred[referable].mean():.3f}, specificity {1 - referred[~referable].mean():.3f}"
)


def draw(patients):
    """Kappa, sensitivity, specificity and the best specificity there is, on the other patients."""
    local = np.isin(groups, random.choice(np.unique(groups), patients, replace=False))
    if too_few(truth[local], groups[local]):
        return None
    held_out = HeldOut(truth[local], scores[local, None], groups[local])
    decision = fit_decision(held_out, np.ones(1), ASKED)
    sick, well = scores[~local & referable], scores[~local & ~referable]
    return (
        kappa(truth[~local], to_grades(scores[~local], decision.thresholds)),
        (sick >= decision.referral).mean(),
        (well < decision.referral).mean(),
        (well < np.quantile(sick, 1 - ASKED, method="lower")).mean(),
    )


header("patients", "draws", f"reach {PROMISED}", "kappa", "sensitivity", "specificity", "at best")
for patients in (60, 100, 200):
    found = np.array([one for _ in range(DRAWS) if (one := draw(patients))])
    medians = (f"{value:.3f}" for value in np.median(found, axis=0))
    row(patients, len(found), f"{(found[:, 1] >= PROMISED).mean():.0%}", *medians)
