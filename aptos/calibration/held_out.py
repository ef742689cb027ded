"""Scores that a decision may be fitted to: of labelled images that no model behind them saw."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from aptos.base.errors import InputError
from aptos.base.grades import UNGRADABLE
from aptos.base.work import progress, warn
from aptos.data.sets import Entry, as_samples
from aptos.imaging.preprocess import Photograph, preprocess
from aptos.inference.engines import engine_at_hand
from aptos.inference.grader import Grader
from aptos.inference.predictions import Row
from aptos.reports.validation import validation_table
from aptos.runs.card import Run
from aptos.runs.scores import read_scores
from aptos.runs.seen import TRAINING

DECISION_COLUMNS = ("grade", "p_referable", "p_oedema", "refer", "refer_for")
SAME_SPLIT = "Train them on the same labels with the same `seed`, `folds` and `validation`."


def score_local(
    runs: Sequence[Run], entries: Sequence[Entry], name_pattern: str | None = None
) -> tuple[list[pd.DataFrame], list[Photograph]]:
    """Each run's table, and the photographs, without patients that a run trained on."""
    graders = [Grader([run], engine_at_hand(run.models()), every_pass=True) for run in runs]
    sizes = {size for grader in graders for size in grader.sizes}

    def grade(entry: Entry) -> tuple[Photograph, list[Row]]:
        photograph = preprocess(entry.path, sizes)
        results = (grader.judge(photograph, entry.name) for grader in graders)
        rows = [result.row | {"oedema_score": result.oedema} for result in results]
        return photograph.without_pixels(), rows

    # If any of them needs Keras, that one decides how the work is spread.
    leader = max(graders, key=lambda grader: grader.engine == "keras")
    graded = leader.spread(grade, entries, len(entries))
    photographs, rows = zip(*progress(graded, len(entries), "Grading"), strict=True)
    samples = as_samples(entries, photographs, name_pattern)
    groups = pd.Series([sample.group for sample in samples])
    trained_on = [any(row["seen_in"] == TRAINING for row in image) for image in rows]
    kept = ~groups.isin(groups[trained_on])
    if not kept.any():
        raise InputError(
            "The grader was trained on all of these patients, so none can calibrate it."
        )
    if not kept.all():
        warn(f"Left out {(~kept).sum():,} images of patients that the grader was trained on.")
    truth = [entry.grade for entry in entries]
    oedema = np.array([entry.label.oedema_number for entry in entries], float)
    reasons = [one.complaint for one in photographs]
    identities = {
        name: [getattr(sample, name) for sample in samples]
        for name in ("patient", "eye", "visit_date")
    }
    tables = [
        pd.DataFrame(of_run)
        .assign(**identities)
        .assign(truth=truth, oedema_truth=oedema, reason=reasons, group=groups, fold=0, seen_in="")
        .astype({"score": float, "oedema_score": float})[kept]
        for of_run in zip(*rows, strict=True)
    ]
    return tables, list(compress(photographs, kept))


def stored_scores(runs: Sequence[Run]) -> list[pd.DataFrame]:
    """Each run's own table, cut to the folds that all of them held out, row for row."""
    if bare := [run.name for run in runs if not run.folder.validation.exists()]:
        raise InputError(
            f"{bare[0]} comes without held-out scores, so it needs labelled photographs: "
            "aptos calibrate LABELS --images DIR"
        )
    tables = [read_scores(run.folder) for run in runs]
    for run, table in zip(runs, tables, strict=True):
        if (table["seen_in"] == TRAINING).any():
            raise InputError(
                f"The held-out scores of {run.folder.path} would leak: its teacher or its starting "
                "run trained on those images. Train it again."
            )
    folds = sorted(set.intersection(*(set(table["fold"]) for table in tables)))
    key = ["fold", "sha256", "truth"]
    tables = [
        table[table["fold"].isin(folds)].sort_values(key, ignore_index=True) for table in tables
    ]
    for run, table in zip(runs, tables, strict=True):
        if not table[key].equals(tables[0][key]):
            raise InputError(
                f"A blend of {runs[0].folder.path} and {run.folder.path} would leak: they held out "
                f"different images, or had different labels for them. {SAME_SPLIT}"
            )
    return tables


def restrict_to_shared_images(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Return `tables` with no score for an image that any run could not score.

    Whether a poor photograph is graded depends on the run, and runs are compared on equal images.
    """
    is_shared = np.isfinite(np.column_stack([table["score"] for table in tables])).all(axis=1)
    return [
        table.assign(
            score=table["score"].where(is_shared),
            status=table["status"].mask(~is_shared & table["score"].notna(), UNGRADABLE),
        )
        for table in tables
    ]


def read_own_predictions(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the cross-fitted prediction of each image for which `run` stores one.

    The run's final thresholds were fitted to those images, so they would overstate its kappa.
    """
    try:
        stored = validation_table(run.folder).drop_duplicates("sha256").set_index("sha256")
    except InputError:  # A shared grader has no such table, and some of 0.1.0 are invalid.
        return table
    predictions = stored.reindex(table["sha256"]).set_axis(table.index)
    is_stored = table["sha256"].isin(stored.index)
    columns = {
        name: predictions[name].where(is_stored, table.get(name))
        for name in DECISION_COLUMNS
        if name in predictions
    }
    return table.assign(**columns).astype({"grade": float, "refer": bool})
