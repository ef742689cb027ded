"""Fitting thresholds, calibration and the referral point to held-out scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from scipy.stats import beta, mannwhitneyu
from sklearn.linear_model import LogisticRegression

from aptos.base.arrays import Array
from aptos.base.errors import NotLearnedError
from aptos.base.grades import GRADES, REFERABLE
from aptos.evaluation.metrics import kappa_of
from aptos.runs.decision import HALVES, Decision, Oedema, to_grades

# Kappa is a step function of the thresholds, and its highest step is mostly luck. So each score is
# blurred by SOFTNESS, and a first guess pulls with a force that fades as images are added.
SOFTNESS = 0.1
PULL = 10.0
# With this many images on its thinner side, a threshold's first guess follows them alone.
GUESS_IMAGES = 5
# With fewer, even the lowest referable score is not expected to refer 95% of new referable eyes.
MIN_REFERABLE = 20
MIN_OTHERS = 10
# Held-out eyes with oedema, and as many without, that its probability can be fitted to.
MIN_OEDEMA = 10
# How often the referral point reaches the sensitivity asked for, on new patients of the same kind.
CONFIDENCE = 0.85
EQUAL_PULL = 0.5
# Thresholds could cut even a narrower range of scores into grades, but they would cut noise.
LEAST_RANGE = 0.05


@dataclass(frozen=True)
class HeldOut:
    """`scores` has a column for each run. `groups` numbers the patients.

    `oedema` has two columns: 1, 0 or NaN for the label, and the model's logit.
    """

    truth: Array
    scores: Array
    groups: Array
    oedema: Array | None = None

    def only(self, rows: Array) -> Self:
        return replace(
            self, **{name: each[rows] for name, each in vars(self).items() if each is not None}
        )


def too_few(truth: Array, groups: Array) -> str:
    """Why these held-out eyes cannot set a referral point, or "" if they can."""
    if not (referable := truth >= REFERABLE).any():
        return (
            "The labels hold no grade above 1, so the grader would refer nobody. If 1 means "
            "referable, they are not grades: aptos needs the scale from 0 to 4."
        )
    if referable.all():
        return "The labels hold no grade below 2, so the grader would refer everybody."
    sick, well = (len(set(groups[rows])) for rows in (referable, ~referable))
    if sick < MIN_REFERABLE or well < MIN_OTHERS:
        return (
            f"A referral point needs at least {MIN_REFERABLE} referable patients and {MIN_OTHERS} "
            f"others that the model did not train on, but there are {sick} and {well}."
        )
    return ""


def enough_oedema(sick: int, well: int) -> bool:
    return min(sick, well) >= MIN_OEDEMA


def beats_chance(sick: Array, scores: Array) -> bool:
    return bool(mannwhitneyu(scores[sick], scores[~sick], alternative="greater").pvalue < 0.05)


def check_learned(truth: Array, scores: Array, decision: Decision) -> None:
    """Refuse a model that gives one grade, or ranks referable eyes no higher than by chance."""
    grades = set(to_grades(scores, decision.thresholds).tolist())
    fault = ""
    if not beats_chance(truth >= REFERABLE, scores):
        fault = "it scores referable eyes no higher than the others"
    elif len(grades) == 1 or np.ptp(scores) < LEAST_RANGE:
        fault = "it gives every held-out image nearly the same score"
    if fault:
        raise NotLearnedError(
            f"The model has not learned to grade these images: {fault}. No grader was written. "
            "Check that the labels belong to the images, or train for more epochs."
        )


def fit_thresholds(truth: Array, scores: Array) -> list[float]:
    if len(set(truth)) < 2:
        return list(HALVES)
    by_grade, guess = np.eye(len(GRADES))[truth].T, _first_guess(truth, scores)

    def cost(thresholds: Array) -> float:
        above = by_grade @ expit((scores[:, None] - np.sort(thresholds)) / SOFTNESS)
        matrix = -np.diff(above, prepend=by_grade.sum(axis=1, keepdims=True), append=0)
        return float(PULL / len(truth) * np.square(thresholds - guess).sum() - kappa_of(matrix))

    return [round(float(each), 4) for each in np.sort(minimize(cost, guess).x)]


def _first_guess(truth: Array, scores: Array) -> Array:
    """Thresholds that give each grade as often as the labels do, whatever the camera's offset.

    Where few images lie on one side of a threshold, it stays near its half.
    """
    below = (truth[:, None] < GRADES[1:]).sum(axis=0)
    trust = np.minimum(1, np.minimum(below, len(truth) - below) / GUESS_IMAGES)
    guess: Array = trust * np.quantile(scores, below / len(truth)) + (1 - trust) * HALVES
    return np.sort(guess)


def fit_shares(held_out: HeldOut) -> Array:
    """Each run's share in a blend, by least squares. Equal shares pull, and no run gets none.

    The blend's offset and scale are free, because the thresholds absorb them. Otherwise a run that
    ranks eyes well would lose its share on a camera that shifts its scores.
    """
    count = held_out.scores.shape[1]
    truth, scores = (each - each.mean(axis=0) for each in (held_out.truth, held_out.scores))

    def cost(logits: Array) -> float:
        blended = scores @ softmax(logits)
        scale = max(0, blended @ truth) / (blended @ blended + 1e-12)
        error = np.square(scale * blended - truth).mean()
        return float(error + EQUAL_PULL / len(truth) * np.square(logits).sum())

    shares: Array = softmax(minimize(cost, np.zeros(count)).x) if count > 1 else np.ones(1)
    return shares


def _logistic(sick: Array, scores: Array, ends: tuple[float, float]) -> tuple[float, float]:
    """One made-up eye at each end of the scale keeps the fit defined when a side has no images."""
    x, y = np.r_[scores, ends][:, None], np.r_[sick, False, True]
    # The weight weakens the penalty, whose own option has another name in Kaggle's scikit-learn.
    fit = LogisticRegression().fit(x, y, sample_weight=np.full(len(y), 10))
    return round(float(fit.coef_[0, 0]), 6), round(float(fit.intercept_[0]), 6)


def _fit_oedema(oedema: Array | None, sensitivity: float) -> Oedema | None:
    """Referral begins where it takes in this share of the eyes with oedema, or at even odds."""
    if oedema is None or not (oedema[:, 0] == 1).any():
        return None
    labels, logits = oedema[~np.isnan(oedema[:, 0])].T
    slope, intercept = _logistic(labels == 1, logits, (-4, 4))
    point = np.quantile(expit(slope * logits[labels == 1] + intercept), 1 - sensitivity)
    return Oedema(slope, intercept, round(min(0.5, float(point)), 4))


def fit_decision(
    held_out: HeldOut,
    shares: Array,
    sensitivity: float,
    oedema: Oedema | None = None,
    retained: Decision | None = None,
) -> Decision:
    """`oedema` is kept unless the held-out eyes have labels for it.

    The grade thresholds and the probability of `retained` are kept, if it is given.
    """
    truth, scores = held_out.truth, held_out.scores @ shares
    referable = truth >= REFERABLE
    if retained:
        thresholds, slope, intercept = retained.thresholds, retained.slope, retained.intercept
    else:
        thresholds = fit_thresholds(truth, scores)
        slope, intercept = _logistic(referable, scores, (GRADES[0], GRADES[-1]))
    positives = scores[referable] if referable.any() else np.array([HALVES[REFERABLE - 1]])
    points = np.quantile(positives, _safe_levels(_patients(held_out)), method="weibull")
    oedema = _fit_oedema(held_out.oedema, sensitivity) or oedema
    return Decision(thresholds, slope, intercept, points.round(4).tolist(), sensitivity, oedema)


def provable_sensitivity(held_out: HeldOut) -> float:
    """What referring from the lowest referable score on achieves, with `CONFIDENCE`."""
    return float((1 - CONFIDENCE) ** (1 / _patients(held_out)))


def cross_fit(
    held_out: HeldOut,
    parts: Array,
    sensitivity: float,
    oedema: Oedema | None = None,
    retained: Decision | None = None,
) -> list[dict[str, Any]]:
    """Judge each image by shares and a decision that were fitted without the part it is in."""
    fitted = {}
    for part in set(parts):
        others = held_out.only(parts != part)
        shares = fit_shares(others)
        fitted[part] = shares, fit_decision(others, shares, sensitivity, oedema, retained)
    logits = [None] * len(parts) if held_out.oedema is None else held_out.oedema[:, 1].tolist()
    return [
        fitted[part][1].judge(float(scores @ fitted[part][0]), logit)
        for part, scores, logit in zip(parts, held_out.scores, logits, strict=True)
    ]


def _patients(held_out: HeldOut) -> float:
    """How many independent eyes the referable ones are worth, if a patient's eyes score alike."""
    _, sizes = np.unique(held_out.groups[held_out.truth >= REFERABLE], return_counts=True)
    return float(sizes.sum() ** 2 / np.square(sizes).sum()) if len(sizes) else 1.0


def _safe_levels(count: float) -> Array:
    """For missing 0% to 100% of new referable eyes at most, the quantile of these to refer from.

    Whatever the scores, the share of new eyes below the k-th lowest of n is Beta(k, n + 1 - k).
    """
    ranks = np.linspace(1, count, 1000)
    missed = beta.ppf(CONFIDENCE, ranks, count + 1 - ranks)
    return np.interp(np.linspace(0, 1, 101), missed, ranks / (count + 1), left=0)
