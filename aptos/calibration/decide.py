"""The calibrate stage: held-out scores in; a card, and those images' cross-fitted grades, out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from aptos.base.arrays import Array
from aptos.base.files import write_csv
from aptos.base.grades import OEDEMA, REFERABLE, RETINOPATHY, UNGRADABLE
from aptos.base.work import warn
from aptos.data.folds import assign_folds
from aptos.evaluation.metrics import ratio
from aptos.evaluation.thresholds import (
    MIN_OEDEMA,
    HeldOut,
    beats_chance,
    check_learned,
    cross_fit,
    enough_oedema,
    fit_decision,
    fit_shares,
    provable_sensitivity,
)
from aptos.imaging.quality import STRICTNESS
from aptos.inference.predictions import COLUMNS, FORMAT, LESION_COLUMNS, NOT_JUDGED, Row, conclude
from aptos.runs.card import Ensemble, Run
from aptos.runs.decision import Decision, Oedema
from aptos.runs.folder import RunFolder
from aptos.runs.scores import as_rows
from aptos.runs.seen import read_seen

CROSS_FIT_PARTS = 5
VALIDATION_COLUMNS = [*(name for name in COLUMNS if name not in LESION_COLUMNS), "group", "fold"]


@dataclass(frozen=True)
class RetainedGrading:
    """A run's grade thresholds and probability, to be kept instead of fitted.

    `predictions` has the run's own held-out `grade` and `p_referable` for each row of its scores.
    """

    decision: Decision
    predictions: pd.DataFrame


def decide(
    folder: RunFolder,
    sources: Sequence[Sequence[Ensemble]],
    tables: Sequence[pd.DataFrame],
    sensitivity: float,
    oedema: Oedema | None = None,
    retained: RetainedGrading | None = None,
) -> pd.DataFrame:
    """Each source is one run's models, with its table of scores for the same images.

    `oedema` is kept where the labels cannot fit it anew. Returns the table of their blend.
    """
    held_out, scored = collect_held_out(tables)
    shares = fit_shares(held_out)
    table = tables[0].assign(oedema_score=_oedema_logits(tables, shares))
    held_out, oedema = _with_oedema(held_out, table[scored], oedema)
    decision = fit_decision(
        held_out, shares, sensitivity, oedema, retained.decision if retained else None
    )
    check_learned(held_out.truth, held_out.scores @ shares, decision)
    if (provable := provable_sensitivity(held_out)) < sensitivity:
        warn(
            f"There are too few referable patients to be sure of a sensitivity of {sensitivity:g}. "
            "Referral begins at their lowest score, which assures only "
            f"{math.floor(100 * provable) / 100}."
        )
    ensembles = tuple(
        replace(ensemble, share=float(share * ensemble.share))
        for share, source in zip(shares, sources, strict=True)
        for ensemble in source
    )
    run = Run(folder, ensembles, decision, read_seen(folder.seen))
    common: Row = {"model": run.content_hash()[:16], "format": FORMAT, "dicom_uid": ""}
    common["target_sensitivity"] = sensitivity
    judged = iter(predict_held_out(table[scored], held_out, sensitivity, oedema, retained))
    predictions = (
        {"visit_date": ""} | row | common | NOT_JUDGED | (next(judged) if has_score else {})
        for row, has_score in zip(as_rows(table), scored, strict=True)
    )
    write_csv(folder.validation, VALIDATION_COLUMNS, predictions)
    run.write_card()
    return table.assign(
        score=(np.column_stack([each["score"] for each in tables]) @ shares).round(6)
    )


def collect_held_out(tables: Sequence[pd.DataFrame]) -> tuple[HeldOut, Array]:
    """Return the rows that have a score in all `tables`, and their boolean mask."""
    scores = np.column_stack([table["score"] for table in tables])
    scored = np.isfinite(scores).all(axis=1)
    rows = tables[0][scored]
    return HeldOut(rows["truth"].to_numpy(), scores[scored], rows["group"].to_numpy()), scored


def predict_held_out(
    rows: pd.DataFrame,
    held_out: HeldOut,
    sensitivity: float,
    oedema: Oedema | None = None,
    retained: RetainedGrading | None = None,
) -> list[Row]:
    """Return the prediction for each of `rows`, by a decision fitted without its patient."""
    parts = rows["fold"].to_numpy()
    if len(set(parts)) == 1:
        parts = assign_folds(
            rows["truth"], rows["group"], rows["sha256"].tolist(), CROSS_FIT_PARTS, 1
        )
    judged = cross_fit(
        held_out, parts, sensitivity, oedema, retained.decision if retained else None
    )
    if retained:
        judged = list(map(_retain_grade, judged, as_rows(retained.predictions.loc[rows.index])))
    return [
        conclude(prediction, quality, fault, STRICTNESS)
        if prediction["grade"] is not None
        else NOT_JUDGED | {"status": UNGRADABLE}
        for prediction, quality, fault in zip(judged, rows["quality"], rows["reason"], strict=True)
    ]


def _retain_grade(judged: Row, own: Row) -> Row:
    """Use the run's held-out grade, since its final thresholds may have been fitted to the row."""
    if own["grade"] is None:
        return judged | {"grade": None}
    judged = judged | {"grade": int(own["grade"]), "p_referable": own["p_referable"]}
    if judged["grade"] < REFERABLE:
        return judged
    causes = [RETINOPATHY, OEDEMA] if OEDEMA in judged["refer_for"] else [RETINOPATHY]
    return judged | {"refer": True, "refer_for": "; ".join(causes)}


def _oedema_logits(tables: Sequence[pd.DataFrame], shares: Array) -> Array:
    """The blend of the runs that have learned oedema, or NaN."""
    logits = np.column_stack([each["oedema_score"] for each in tables]).astype(float)
    blended: Array = ratio(np.nan_to_num(logits) @ shares, np.isfinite(logits) @ shares)
    return blended.round(6)


def _with_oedema(
    held_out: HeldOut, rows: pd.DataFrame, earlier: Oedema | None
) -> tuple[HeldOut, Oedema | None]:
    """The held-out eyes with what may be used of their oedema, and what to keep of `earlier`."""
    labels, logits = rows[["oedema_truth", "oedema_score"]].to_numpy(float).T
    if np.isnan(logits).any():
        return held_out, None
    known = ~np.isnan(labels)
    if not enough_oedema((labels == 1).sum(), (labels == 0).sum()):
        if known.any():
            warn(f"To calibrate oedema takes {MIN_OEDEMA} eyes with it, and as many without.")
        labels = np.full(len(rows), np.nan)
    elif not beats_chance(labels[known] == 1, logits[known]):
        warn("The model does not find the oedema in these images, so this grader leaves it out.")
        return held_out, None
    return replace(held_out, oedema=np.column_stack([labels, logits])), earlier
