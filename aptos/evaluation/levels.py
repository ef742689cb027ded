"""From images to eyes and patients at each visit, by the rule of `predict`'s tables."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from aptos.base.arrays import Array
from aptos.base.grades import OEDEMA, RETINOPATHY
from aptos.data.labels import Label
from aptos.data.patient_groups import normalize_patient_id
from aptos.evaluation.cases import Cases, Level
from aptos.inference.aggregation import find_superseded
from aptos.inference.predictions import IDENTITY_COLUMNS
from aptos.runs.scores import as_rows

WORST = (
    "truth",
    "grade",
    "score",
    "p_referable",
    "p_oedema",
    "refer",
    "reviewed",
    "target_sensitivity",
)
MIXED = "(mixed)"
UNIT_NAME_COLUMNS = ["image", *IDENTITY_COLUMNS]


def find_multiple_visits(table: pd.DataFrame, labels: Sequence[Label]) -> set[str]:
    """Return the normalized ids of the patients who have several visits in `table` and `labels`.

    Only their units are named with a date. So an undated label matches its patient's only visit.
    """
    dates: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for patient, visit_date in table[["patient", "visit_date"]].to_numpy():
        dates[normalize_patient_id(patient)][0].add(visit_date)
    for label in labels:
        dates[normalize_patient_id(label.patient)][1].add(label.visit_date)
    return {
        patient
        for patient, (predicted, labelled) in dates.items()
        if patient and max(map(len, (predicted, labelled, (predicted | labelled) - {""}))) > 1
    }


def format_unit_name(
    identity: Sequence[str], level: Level, multiple_visits: Collection[str]
) -> str:
    """`identity` has the `UNIT_NAME_COLUMNS`. An image of an unknown patient is its own unit."""
    image, patient, eye, visit_date = identity
    if not patient or (level == "eye" and not eye):
        return image or patient
    parts = [patient.replace("/", ":").replace("\\", ":")]  # Names are matched as paths are.
    if visit_date and normalize_patient_id(patient) in multiple_visits:
        parts.append(visit_date)
    return "/".join([*parts, eye] if level == "eye" else parts)


def aggregate_predictions(
    table: pd.DataFrame, level: Level, multiple_visits: Collection[str]
) -> pd.DataFrame:
    """One row for each unit, under its name, from predictions with or without their labels."""
    identities = table[UNIT_NAME_COLUMNS].to_numpy().tolist()
    names = np.array([format_unit_name(row, level, multiple_visits) for row in identities], object)
    rows = as_rows(table.filter([*UNIT_NAME_COLUMNS, "grade", "status", "reason", "is_legacy"]))
    table = table.assign(refer=table["refer"] & ~np.array(find_superseded(rows), bool))
    units = table.groupby(names, sort=False)
    found = units[[name for name in WORST if name in table]].max()
    for name in table.columns:
        if name in ("patient", "eye", "camera") or name.startswith("by "):
            found[name] = units[name].first().where(units[name].nunique() == 1, MIXED)
    for role in ("validation", "training"):
        found.loc[(table["seen_in"] == role).groupby(names).any(), "seen_in"] = role
    if "oedema_truth" in table:
        # One image shows that there is oedema, but it takes all to deny it.
        worst = table["oedema_truth"].fillna(0.5).groupby(names).max()
        found["oedema_truth"] = worst.where(worst != 0.5)
    if "refer_for" in table:
        oedema = table["refer_for"].str.contains(OEDEMA).groupby(names).any()
        other = (table["refer"] & (table["refer_for"] != OEDEMA)).groupby(names).any()
        both = oedema.map({True: f"{RETINOPATHY}; {OEDEMA}", False: ""})
        found["refer_for"] = both.mask(oedema & ~other, OEDEMA)
    found["seen_in"] = found["seen_in"].fillna("")
    return found.assign(
        **_select_worst_images(table, names),
        image=found.index,
        visit_date=units["visit_date"].max(),
        group=units["group"].first(),
        **dict.fromkeys(("sha256", "model", "status", "reason"), ""),
    )


def _select_worst_images(table: pd.DataFrame, unit_names: Array) -> dict[str, pd.Series]:
    """Return each unit's `worst_image` and `worst_sha256`: by label, and then by prediction."""
    order = [name for name in ("truth", "grade", "score") if name in table]
    rows = table.set_axis(unit_names).sort_values(order, ascending=False)
    rows = rows[~rows.index.duplicated()]
    return {f"worst_{name}": rows.get(f"worst_{name}", rows[name]) for name in ("image", "sha256")}


def aggregate_cases(cases: Cases, level: Level) -> Cases:
    """A label without a prediction still says that its eye or patient is diseased."""
    if level == cases.level:
        return cases
    multiple_visits = find_multiple_visits(cases.table, cases.without_prediction)
    table = aggregate_predictions(cases.table, level, multiple_visits)
    for label in aggregate_labels(cases.without_prediction, level, multiple_visits):
        if label.image in table.index:
            table.loc[label.image, "truth"] = max(table["truth"][label.image], label.grade or 0)
            if label.oedema:
                table.loc[label.image, "oedema_truth"] = 1
    return replace(cases, table=table, level=level)


def aggregate_labels(
    labels: Sequence[Label], level: Level, multiple_visits: Collection[str]
) -> list[Label]:
    units: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        identity = label.image, label.patient, label.eye, label.visit_date
        units[format_unit_name(identity, level, multiple_visits)].append(label)
    found = []
    for name, own in units.items():
        worst = max(own, key=lambda label: -1 if label.grade is None else label.grade)
        signs = {label.oedema for label in own}
        oedema = True if True in signs else None if None in signs else False
        found.append(replace(worst, image=name, oedema=oedema))
    return found
