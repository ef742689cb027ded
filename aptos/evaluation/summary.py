"""The figures of an evaluation, as the object that `evaluate --json` prints."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from aptos.base.arrays import Array
from aptos.base.grades import ENDPOINTS, GRADES, OEDEMA, REFERABLE
from aptos.evaluation.cases import Cases, Level
from aptos.evaluation.intervals import Figures, Statistic, difference, with_intervals
from aptos.evaluation.levels import aggregate_cases
from aptos.evaluation.metrics import (
    auc_of,
    confusion,
    crosstab,
    kappa,
    kappa_of,
    rates_of,
    ratio,
)

FORMAT = 1
MAX_SUBGROUPS = 20
CALIBRATION_BINS = 10


def graded(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["grade"].notna()]


def ranking(table: pd.DataFrame, endpoint: str) -> pd.Series:
    """The finest thing that the predictions offer to rank eyes by.

    The score comes first: probabilities from different calibrations do not rank against each other.
    """
    choices = ["score", *["p_referable"] * (endpoint == "referable"), "grade"]
    return table[next(name for name in choices if name in table)]


def judges_oedema(table: pd.DataFrame) -> bool:
    """Whether both the labels and the predictions speak of it."""
    columns = table.reindex(columns=["p_oedema", "oedema_truth"])
    return bool(columns.notna().all(axis=1).any())


def referrals(table: pd.DataFrame, with_oedema: bool = True) -> tuple[pd.Series, pd.Series]:
    """Who should be referred, and who was. Oedema counts only where both sides speak of it."""
    should, were = table["truth"] >= REFERABLE, table["refer"].astype(bool)
    if "p_oedema" not in table or "refer_for" not in table:
        return should, were
    labels = table["oedema_truth"].where(
        np.full(len(table), with_oedema and table["p_oedema"].notna().any())
    )
    return should | (labels == 1), were & (labels.notna() | (table["refer_for"] != OEDEMA))


def statistic(table: pd.DataFrame, brief: bool = False, with_oedema: bool = True) -> Statistic:
    """The figures of graded rows as a function of their weights. `a.b` is key b of object a."""
    truth, grades = table["truth"].to_numpy(int), table["grade"].to_numpy(int)
    should, were = (each.to_numpy(int) for each in referrals(table, with_oedema))
    endpoints = {"referable": REFERABLE} if brief else ENDPOINTS
    ranks = {
        name: _ranks(truth >= lowest, ranking(table, name)) for name, lowest in endpoints.items()
    }

    def figures(weights: Array) -> Figures:
        matrix = confusion(truth, grades, weights)
        result = {"kappa": kappa_of(matrix), "accuracy": float(ratio(matrix.trace(), matrix.sum()))}
        for name, lowest in endpoints.items():
            called = (
                crosstab(should, were, (2, 2), weights)
                if name == "referable"
                else np.add.reduceat(np.add.reduceat(matrix, [0, lowest], 1), [0, lowest])
            )
            cells, width = ranks[name]
            result[f"{name}.auc"] = auc_of(np.bincount(cells, weights, 2 * width).reshape(2, -1))
            result |= {f"{name}.{key}": value for key, value in rates_of(called).items()}
        if not brief:
            result["kappa_diseased"] = kappa_of(matrix * (np.array(GRADES) > 0)[:, None])
            for key, axis in (("recall", 1), ("precision", 0)):
                shares = ratio(matrix.diagonal(), matrix.sum(axis=axis))
                result |= {f"per_grade.{grade}.{key}": float(shares[grade]) for grade in GRADES}
        return result

    return figures


def _ranks(positive: Array, values: pd.Series) -> tuple[Array, int]:
    """Each row's cell in a table of 2 x ranks, worked out once for all resamples."""
    distinct, ranks = np.unique(values.to_numpy(float), return_inverse=True)
    return positive * len(distinct) + ranks, len(distinct)


def measure(table: pd.DataFrame, brief: bool = False) -> dict[str, Any]:
    rows = graded(table)
    counts = {"n": len(rows), "not_graded": len(table) - len(rows)}
    figures: dict[str, Any] = _without_nan(with_intervals(statistic(rows, brief), rows["group"]))
    return counts | _nest(figures)


def summarise(cases: Cases, others: Mapping[str, Cases]) -> dict[str, Any]:
    """`others` holds the predictions to compare with, by the name of their file."""
    table, rows = cases.table, graded(cases.table)
    summary: dict[str, Any] = {"format": FORMAT, "seen": _seen(table)} | measure(table)
    everyone = crosstab(*referrals(table), (2, 2))
    comparisons = [
        {"file": name} | compare(rows, graded(other.table)) for name, other in others.items()
    ]
    summary |= {
        "groups": rows["group"].nunique(),
        "without_label": len(cases.without_label),
        "without_prediction": len(cases.without_prediction),
        "labelled_ungradable": cases.labelled_ungradable,
        "confusion": confusion(rows["truth"], rows["grade"]).tolist(),
        "referable_with_not_graded": rates_of(everyone),
        "oedema": _oedema(rows) if judges_oedema(rows) else None,
        "calibration": _calibration(rows) if "p_referable" in rows and len(rows) else None,
        "by": {
            column.removeprefix("by "): subgroups(table, column)
            for column in table.columns
            if column.startswith("by ") or (column == "camera" and rows["camera"].any())
        },
        "comparison": comparisons[0] if comparisons else None,
        "comparisons": comparisons,
        "level": cases.level,
        "target_sensitivity": target_of(table),
        **_coarser(cases),
    }
    cleaned: dict[str, Any] = _without_nan(summary)
    return cleaned


def target_of(table: pd.DataFrame) -> float | None:
    """The sensitivity that the predictions aimed at, if they name one and no other."""
    targets = table["target_sensitivity"].dropna().unique() if "target_sensitivity" in table else []
    return float(targets[0]) if len(targets) == 1 else None


def _coarser(cases: Cases) -> dict[str, Any]:
    """The figures by eye and by patient, where some eye or patient has several images."""
    found: dict[str, Any] = {"eyes": None, "patients": None}
    count = len(cases.table)
    coarser: dict[Level, list[Level]] = {"image": ["eye", "patient"], "eye": ["patient"]}
    for level in coarser.get(cases.level, []) if cases.table["patient"].any() else []:
        if len(units := aggregate_cases(cases, level).table) < count:
            found[f"{level}s"], count = measure(units, brief=True), len(units)
    return found


def _seen(table: pd.DataFrame) -> dict[str, Any] | None:
    counts = {role: int((table["seen_in"] == role).sum()) for role in ("training", "validation")}
    if not any(counts.values()):
        return None
    return counts | {"without": measure(table[~table["seen_in"].isin(list(counts))], brief=True)}


def subgroups(table: pd.DataFrame, column: str) -> dict[str, Any]:
    values = table[column].replace("", "(blank)")
    largest = values.value_counts().index[:MAX_SUBGROUPS]
    parts = table.groupby(values.where(values.isin(largest), "(all others)"))
    return {str(value): measure(part, brief=True) for value, part in parts}


def _oedema(rows: pd.DataFrame) -> dict[str, Any]:
    rows = rows.dropna(subset=["p_oedema", "oedema_truth"])
    sick = rows["oedema_truth"].to_numpy(int)
    called = rows["refer_for"].str.contains(OEDEMA).to_numpy(int)
    cells, width = _ranks(sick, rows["p_oedema"])

    def figures(weights: Array) -> Figures:
        auc = auc_of(np.bincount(cells, weights, 2 * width).reshape(2, -1))
        return {"auc": auc} | rates_of(crosstab(sick, called, (2, 2), weights))

    return {"n": len(rows), "positive": int(sick.sum())} | with_intervals(figures, rows["group"])


def _calibration(rows: pd.DataFrame) -> dict[str, Any]:
    pairs = pd.DataFrame({"predicted": rows["p_referable"], "observed": rows["truth"] >= REFERABLE})
    # As in scikit-learn's calibration_curve, a value on an edge falls in the lower bin.
    edges = np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]
    grouped = pairs.groupby(np.searchsorted(edges, pairs["predicted"]))
    bins = grouped.mean().assign(n=grouped.size())
    return {
        "brier": float(((pairs["predicted"] - pairs["observed"]) ** 2).mean()),
        "ece": float(np.average((bins["predicted"] - bins["observed"]).abs(), weights=bins["n"])),
        "bins": bins.to_dict("records"),
    }


def compare(rows: pd.DataFrame, other: pd.DataFrame) -> dict[str, Any]:
    shared = rows.index.intersection(other.index)
    rows, other = rows.loc[shared], other.loc[shared]
    both = judges_oedema(rows) and judges_oedema(other)
    paired = difference(statistic(rows, True, both), statistic(other, True, both))
    found = {
        "n": len(shared),
        "seen": int(((rows["seen_in"] != "") | (other["seen_in"] != "")).sum()),
        "kappa": kappa(rows["truth"], rows["grade"]),
        "other_kappa": kappa(other["truth"], other["grade"]),
        "difference": _nest(with_intervals(paired, rows["group"])),
    }
    return dict(_without_nan(found))


def _nest(flat: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for path, value in flat.items():
        *parents, key = path.split(".")
        node = nested
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return nested


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so a figure that is not defined becomes null."""
    if isinstance(value, dict):
        return {key: _without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_nan(each) for each in value]
    return None if isinstance(value, float) and math.isnan(value) else value
