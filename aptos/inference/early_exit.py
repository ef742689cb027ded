"""Early exit from test-time augmentation: skip the passes that would not change a decision."""

import numpy as np

from aptos.base.arrays import Array
from aptos.inference.engines import Outputs
from aptos.runs.decision import Decision

# Bounds on the deviation of one pass from the mean of all passes. The score's bound is per square
# root of the score, and the oedema bound is in logits. `benchmarks.early_stop` measures both.
SCORE_MARGIN, OEDEMA_MARGIN = 1.0, 2.5
# The bound is constant outside this range. One view can score near 0 where the others score 1.
SCORE_RANGE = (0.4, 2.0)
# Everything above that can change a result, for the grader's hash.
EARLY_EXIT_SETTINGS = (SCORE_MARGIN, OEDEMA_MARGIN, SCORE_RANGE)


def find_decided(decision: Decision, means: Outputs, remaining_variance: float) -> Array:
    """Return a mask of the images whose `means` are far from every threshold of `decision`.

    `remaining_variance` is the variance that the remaining passes can add to a mean, as a fraction
    of the variance of one pass.
    """
    scores, deviation = means["score"], np.sqrt(remaining_variance)
    distance = np.abs(scores[:, None] - (*decision.thresholds, decision.referral)).min(axis=1)
    decided: Array = distance > SCORE_MARGIN * deviation * np.sqrt(scores.clip(*SCORE_RANGE))
    if (oedema := decision.oedema) and "oedema" in means:
        margin = OEDEMA_MARGIN * deviation
        decided &= [
            oedema.is_referred(logit - margin) == oedema.is_referred(logit + margin)
            for logit in means["oedema"]
        ]
    return decided
