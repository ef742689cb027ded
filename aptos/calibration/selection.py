"""Choosing between a blend and each of its runs alone, by kappa on the same held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from aptos.base.arrays import Array
from aptos.calibration.decide import RetainedGrading, collect_held_out, predict_held_out
from aptos.evaluation.intervals import RESAMPLES
from aptos.evaluation.metrics import kappa
from aptos.evaluation.thresholds import HeldOut
from aptos.runs.card import Run


@dataclass(frozen=True)
class Candidate:
    """A grader made of the runs at `run_indices`, and its cross-fitted `kappa`.

    `grades` has its grade for each scored image, or NaN where the image is too poor.
    """

    description: str
    run_indices: tuple[int, ...]
    kappa: float
    grades: Array = field(repr=False, compare=False)
    retained: RetainedGrading | None = field(repr=False, compare=False)


@dataclass(frozen=True)
class Selection:
    """`candidates` starts with the blend.

    The highest of several kappas is optimistic. `corrected_kappa` is free of that selection bias.
    """

    candidates: list[Candidate]
    chosen: Candidate
    corrected_kappa: float


def select_candidate(
    runs: Sequence[Run],
    tables: Sequence[pd.DataFrame],
    own_predictions: Sequence[pd.DataFrame],
    sensitivity: float,
) -> Selection:
    """Choose the blend, unless one run has a higher kappa with refitted or with its own thresholds.

    `tables` has each run's scores and `own_predictions` its held-out grades, for the same rows.
    """
    shared, scored = collect_held_out(tables)

    def build_candidate(
        description: str, indices: tuple[int, ...], retained: RetainedGrading | None = None
    ) -> Candidate:
        held_out = HeldOut(shared.truth, shared.scores[:, indices], shared.groups)
        rows = predict_held_out(tables[indices[0]][scored], held_out, sensitivity, None, retained)
        grades = np.array([row["grade"] for row in rows], float)
        value = _compute_kappa(shared.truth, grades, np.ones(len(grades)))
        return Candidate(description, indices, value, grades, retained)

    candidates = [build_candidate("the blend", tuple(range(len(runs))))]
    for index, (run, predictions) in enumerate(zip(runs, own_predictions, strict=True)):
        retained = RetainedGrading(run.decision, predictions)
        candidates += [
            build_candidate(f"{run.name} alone, with refitted thresholds", (index,)),
            build_candidate(f"{run.name} alone, with its own thresholds", (index,), retained),
        ]
    chosen = candidates[_find_best([candidate.kappa for candidate in candidates])]
    return Selection(candidates, chosen, _estimate_unbiased_kappa(candidates, shared))


def describe_selection(selection: Selection) -> str:
    blend, *single_runs = selection.candidates
    best_run = single_runs[_find_best([candidate.kappa for candidate in single_runs])]
    alternative = best_run if selection.chosen is blend else blend
    return (
        f"Chose {selection.chosen.description} (kappa {selection.chosen.kappa:.3f}) over "
        f"{alternative.description} (kappa {alternative.kappa:.3f}). The same images made the "
        "choice, so its figures are optimistic. On patients that had no part in the choice, "
        f"kappa is {selection.corrected_kappa:.3f}."
    )


def _compute_kappa(truth: Array, grades: Array, weights: Array) -> float:
    is_graded = ~np.isnan(grades)
    return kappa(truth[is_graded], grades[is_graded], weights[is_graded])


def _find_best(kappas: Sequence[float]) -> int:
    """Return the index of the first maximum. An undefined kappa ranks last."""
    return int(np.nan_to_num(kappas, nan=-np.inf).argmax())


def _estimate_unbiased_kappa(candidates: Sequence[Candidate], held_out: HeldOut) -> float:
    """Choose on each bootstrap sample of patients, and average the choice's out-of-bag kappa."""
    groups, members = np.unique(held_out.groups, return_inverse=True)
    random, kappas = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        counts = np.bincount(random.integers(len(groups), size=len(groups)), minlength=len(groups))
        weights = counts[members].astype(float)
        index = _find_best([_compute_kappa(held_out.truth, c.grades, weights) for c in candidates])
        kappas.append(_compute_kappa(held_out.truth, candidates[index].grades, weights == 0))
    return float(np.nanmean(kappas))
