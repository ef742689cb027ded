"""The plots of an evaluation. Colours are Okabe and Ito's, and lines also differ in dashes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from aptos.base.grades import ENDPOINTS, GRADES
from aptos.base.work import warn
from aptos.evaluation.evaluate import Evaluation
from aptos.evaluation.metrics import ratio
from aptos.evaluation.summary import graded, ranking
from aptos.runs.card import Run
from aptos.runs.decision import to_grades

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
MAX_POINTS = 600


def draw_figures(evaluation: Evaluation, run: Run | None = None) -> dict[str, Figure]:
    """Each plot that the predictions allow, by the name under which it is saved."""
    rows, summary = graded(evaluation.cases.table), evaluation.summary
    figures = {"confusion": _confusion(np.array(summary["confusion"])), "roc": _roc(rows, summary)}
    if "score" in rows and len(rows):
        figures["scores"] = _scores(rows, _thresholds(rows, run) if run else ())
    if summary["calibration"]:
        figures["calibration"] = _calibration(pd.DataFrame(summary["calibration"]["bins"]))
    if run and run.folder.history.exists():
        history = pd.read_csv(run.folder.history)
        figures["loss"] = _curve(history, "loss", "Training loss")
        figures["kappa"] = _curve(history, "kappa", "Validation kappa, thresholds at the halves")
    return figures


def _axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.4, 3.7))
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.14, top=0.9)
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(title, fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _confusion(matrix: np.ndarray) -> Figure:
    figure, axes = _axes("Confusion matrix, shaded by row", "predicted grade", "true grade")
    shares = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
    axes.pcolormesh(GRADES, GRADES, shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xticks=GRADES, yticks=GRADES, ylim=(4.5, -0.5))
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return figure


def _roc(rows: pd.DataFrame, summary: dict[str, dict[str, float]]) -> Figure:
    figure, axes = _axes("ROC curves and operating points", "1 - specificity", "sensitivity")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for (name, lowest), colour, dashes in zip(
        ENDPOINTS.items(), (GREEN, BLUE, ORANGE), (":", "-", "--"), strict=True
    ):
        found = summary[name]
        if found["auc"] is not None:
            x, y, _ = roc_curve(rows["truth"] >= lowest, ranking(rows, name))
            label = f"{name.replace('_', '-')}, AUC {found['auc']:.3f}"
            axes.plot(x, y, dashes, color=colour, label=label)
            axes.plot(1 - found["specificity"], found["sensitivity"], "o", color=colour)
            axes.legend(loc="lower right", fontsize=9, frameon=False)
    return figure


def _thresholds(rows: pd.DataFrame, run: Run) -> Sequence[float]:
    """The run's, if they gave these grades, or if these are its cross-fitted validation grades."""
    thresholds, validation = run.decision.thresholds, {*rows["model"]} == {run.content_hash()[:16]}
    if validation or (to_grades(rows["score"], thresholds) == rows["grade"]).all():
        return thresholds
    warn(f"These grades do not follow the thresholds of {run.name}, so those are not drawn.")
    return ()


def _scores(rows: pd.DataFrame, thresholds: Sequence[float]) -> Figure:
    figure, axes = _axes(
        f"Scores{', with the thresholds dashed' * bool(thresholds)}", "true grade", "score"
    )
    random = np.random.default_rng(0)
    for grade in GRADES:
        scores = rows["score"][rows["truth"] == grade].to_numpy()
        shown = scores[random.permutation(len(scores))[:MAX_POINTS]]
        axes.scatter(
            grade + random.uniform(-0.3, 0.3, len(shown)), shown, 8, BLUE, alpha=0.45, linewidths=0
        )
        if len(scores):
            axes.hlines(np.median(scores), grade - 0.38, grade + 0.38, "black")
    for threshold in thresholds:
        axes.axhline(threshold, color=ORANGE, linestyle="--", linewidth=1)
    axes.set_xticks(GRADES)
    return figure


def _calibration(bins: pd.DataFrame) -> Figure:
    figure, axes = _axes(
        "Calibration, with each bin's count", "p_referable", "share that is referable"
    )
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    axes.plot(bins["predicted"], bins["observed"], "o-", color=BLUE)
    for x, y, count in bins[["predicted", "observed", "n"]].to_numpy():
        axes.annotate(
            f"{count:,.0f}", (x, y), (0, 6), textcoords="offset points", ha="center", size=8
        )
    axes.set_ylim(-0.05, 1.1)
    return figure


def _curve(history: pd.DataFrame, column: str, title: str) -> Figure:
    figure, axes = _axes(title, "epoch", column)
    for _, fold in history.groupby("fold"):
        axes.plot(fold["epoch"], fold[column], ".-", color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
