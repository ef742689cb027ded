"""From a score to a grade, a probability and a referral."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.grades import OEDEMA, REFERABLE, RETINOPATHY

HALVES = (0.5, 1.5, 2.5, 3.5)


def to_grades(scores: ArrayLike, thresholds: Sequence[float]) -> Array:
    values = np.asarray(scores)
    if not np.isfinite(values).all():
        raise ValueError("A score that is not finite has no grade.")
    return np.searchsorted(thresholds, values, side="right")


def check_sensitivity(sensitivity: float) -> None:
    if not 0 < sensitivity <= 1:
        raise InputError(f"The sensitivity is a share, such as 0.9. Received: {sensitivity}")


def _chance(logit: float) -> float:
    return round((1 + math.tanh(logit / 2)) / 2, 4)


@dataclass(frozen=True)
class Oedema:
    """From the model's logit to a probability, and the probability where referral begins."""

    slope: float
    intercept: float
    referral: float

    def __post_init__(self) -> None:
        if not (np.isfinite([self.slope, self.intercept]).all() and 0 <= self.referral <= 1):
            raise InputError("oedema needs a finite slope and intercept, and a referral up to 1")

    def compute_probability(self, logit: float) -> float:
        return _chance(self.slope * logit + self.intercept)

    def is_referred(self, logit: float) -> bool:
        return self.compute_probability(logit) >= self.referral


@dataclass(frozen=True)
class Decision:
    """`referable_scores[n]` is the referral point at which n% of referable eyes may be missed."""

    thresholds: Sequence[float]
    slope: float
    intercept: float
    referable_scores: Sequence[float]
    sensitivity: float
    oedema: Oedema | None = None

    def __post_init__(self) -> None:
        for name, count in (("thresholds", len(HALVES)), ("referable_scores", 101)):
            values = getattr(self, name)
            if len(values) != count or not np.isfinite(values).all() or min(np.diff(values)) < 0:
                raise InputError(f"{name} must be {count} finite numbers in rising order")
        if not np.isfinite([self.slope, self.intercept]).all():
            raise InputError("slope and intercept must be finite")
        check_sensitivity(self.sensitivity)

    @property
    def referral(self) -> float:
        """The score from which an eye is referred: never above where grade 2 begins."""
        position = math.floor(round(100 * (1 - self.sensitivity), 6))
        return min(self.referable_scores[position], self.thresholds[REFERABLE - 1])

    def aiming_at(self, sensitivity: float) -> Self:
        return replace(self, sensitivity=sensitivity)

    def judge(self, score: float, oedema: float | None = None) -> dict[str, Any]:
        """The columns of a prediction that follow from its score, and from its oedema logit."""
        score, p_oedema = round(score, 4), None
        causes = [RETINOPATHY] if score >= self.referral else []
        if self.oedema and oedema is not None:
            p_oedema = self.oedema.compute_probability(oedema)
            causes += [OEDEMA] if self.oedema.is_referred(oedema) else []
        return {
            "grade": int(to_grades(score, self.thresholds)),
            "score": score,
            "p_referable": _chance(self.slope * score + self.intercept),
            "p_oedema": p_oedema,
            "refer": bool(causes),
            "refer_for": "; ".join(causes),
        }


def blend(decisions: Sequence[Decision]) -> Decision:
    """For the mean of several runs' scores: the mean of their numbers."""

    def means(records: Sequence[object]) -> dict[str, Any]:
        names = [name for name in vars(records[0]) if name != "oedema"]
        return {
            name: np.mean([getattr(each, name) for each in records], axis=0).tolist()
            for name in names
        }

    oedemas = [each.oedema for each in decisions if each.oedema]
    return Decision(**means(decisions), oedema=Oedema(**means(oedemas)) if oedemas else None)
