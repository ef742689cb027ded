"""The report stage: a run's validation.csv in, its metrics and its page out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from aptos.base.files import write_json
from aptos.evaluation.cases import Cases, read_predictions
from aptos.evaluation.evaluate import Evaluation
from aptos.evaluation.summary import subgroups, summarise
from aptos.reports.figures import draw_figures
from aptos.reports.report import write_report
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.runs.scores import read_scores

METHOD = (
    "These are the run's validation images. The model that scored each one was not trained on it, "
    "and the thresholds that graded it were fitted without it."
)


def report_run(
    folder: RunFolder, images: Mapping[str, Path] | None = None, heard: Sequence[str] = ()
) -> Evaluation:
    """`images` gives each name's file, so that the page can show the worst disagreements."""
    cases = Cases(validation_table(folder), [], [], 0)
    evaluation = Evaluation(
        folder.validation.name, cases, summarise(cases, {}) | _unseen(folder), heard
    )
    write_json(folder.metrics, evaluation.summary)
    figures = draw_figures(evaluation, read_run(folder.path))
    write_report(evaluation, folder.report, figures, images, METHOD)
    return evaluation


def validation_table(folder: RunFolder) -> pd.DataFrame:
    """The cross-fitted predictions beside their labels. The two files have the same rows."""
    held_out = read_scores(folder)
    table = read_predictions(folder.validation, "grade").table
    return table.assign(**{name: held_out[name] for name in ("truth", "oedema_truth", "group")})


def _unseen(folder: RunFolder) -> dict[str, Any]:
    if not folder.unseen.exists():
        return {}
    return {"unseen": subgroups(pd.read_csv(folder.unseen, dtype={"part": str}), "part")}
