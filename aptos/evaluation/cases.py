"""Predictions from any model, joined to their labels."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from aptos.base.errors import InputError, some
from aptos.base.grades import GRADED, OEDEMA, REFERABLE, RETINOPATHY, UNGRADABLE, UNREADABLE
from aptos.data.columns import GRADE_COLUMNS, KNOWN, Columns, Sheet
from aptos.data.groups import join_groups
from aptos.data.identity_columns import read_stated_identities
from aptos.data.labels import Label, Matches, check_reviewed, parse_grades
from aptos.data.names import parse_grade, squeeze
from aptos.data.patient_groups import normalize_patient_id
from aptos.data.prediction_tables import check_grades_unedited
from aptos.data.spreadsheets import TableSource
from aptos.evaluation.identities import assign_identities
from aptos.inference.aggregation import PATIENT_COLUMNS
from aptos.inference.predictions import COLUMNS, IDENTITY_COLUMNS

TEXT = ("patient", "camera", "seen_in", "sha256", "group", "eye", "model", "reason")
PREDICTIONS = "the predictions"
Level = Literal["image", "eye", "patient"]
NOT_GRADES = {*map(squeeze, (*COLUMNS, *PATIENT_COLUMNS)), *TEXT, "fold", *KNOWN} - GRADE_COLUMNS
PREDICTED = re.compile("pred|guess|estimate|yhat")
# What aptos 0.1.0 put after a frame's size, and which split one camera into several.
FORMAT_1_FRAMING = r", disc \d+%x\d+%$"
YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Cases:
    """`table` has a row for each image with a label, indexed by the label's place.

    Its columns are `image`, `truth`, `grade` (NaN if not graded), `refer`, `group`, `camera`,
    `seen_in`, `oedema_truth` (NaN if not known) and `by NAME` for each label column asked for.
    If the file gives them, it also has `score`, `p_referable`, and `p_oedema` with `refer_for`.
    At another `level`, a row is an eye or a patient at one visit, `image` is its name, and
    `worst_image` and `worst_sha256` identify its worst photograph.
    """

    table: pd.DataFrame
    without_label: list[str]
    without_prediction: list[Label]
    labelled_ungradable: int
    level: Level = "image"


@dataclass(frozen=True)
class Predictions:
    """`rivals` names the file's other columns of grades, unless the user chose the column.

    `level` says whether a row is an image, or an eye or a patient as in the lists of `predict`.
    """

    table: pd.DataFrame
    rivals: list[str]
    level: Level


def level_of(sheet: Sheet) -> Level:
    """A table that names patients and no images is about those patients, or their eyes."""
    images, patients = sheet.optional("image") or sheet.role("image"), sheet.role("patient")
    named_as_patients = images == patients and any(map(sheet.chosen.get, ("image", "patient")))
    if not patients or (images and not named_as_patients):
        return "image"
    return "eye" if sheet.role("eye") else "patient"


def read_predictions(
    source: TableSource, column: str | None = None, is_column_optional: bool = False
) -> Predictions:
    """Read the grades from `column`. If `is_column_optional`, the table need not have it."""
    sheet = Sheet(source, Columns(grade=column), PREDICTIONS)
    if column and is_column_optional and squeeze(column) not in sheet.keys:
        column = sheet.chosen["grade"] = None
    places, path, level = sheet.places(), sheet.table.path, level_of(sheet)
    if level == "image":
        images = sheet.optional("image") or sheet.role("image")
    else:
        images = sheet.optional("worst_image") or [""] * len(places)
    grades = sheet.named(column) if column else sheet.optional("grade") or sheet.role("grade")
    if images is None or grades is None:
        raise InputError(f"{path} needs an `image` and a `grade` column. It has {sheet.header}.")
    if not column:
        check_grades_unedited(sheet)
    # In a table that aptos wrote, another column of grades holds the user's labels.
    rivals = [] if column or {"grade", "seenin"} <= set(sheet.keys) else _rivals(sheet, grades)
    suspects = set() if "grade" in sheet.keys else set(sheet.unexplained_grades())
    if likelier := [name for name in rivals if name in suspects or PREDICTED.search(squeeze(name))]:
        raise InputError(
            f"{path}: the predictions could be in {likelier}, beside the truth. "
            "Name their column with --prediction-column."
        )
    table = pd.DataFrame({"image": images, "grade": np.array(parse_grades(grades, places), float)})
    for name in (*TEXT, "status"):
        table[name] = sheet.optional(name) or ""
    identities = read_stated_identities(sheet)
    for name in IDENTITY_COLUMNS:
        table[name] = [getattr(identity, name) for identity in identities]
    table["is_legacy"] = sheet.optional("visit_date") is None
    table["status"] = table["status"].str.lower()
    table["camera"] = table["camera"].str.replace(FORMAT_1_FRAMING, "", regex=True)
    table.loc[table["status"].isin([UNGRADABLE, UNREADABLE]), "grade"] = np.nan
    graded = table["grade"].notna()

    def checked(name: str, values: pd.Series, allowed: str) -> pd.Series:
        if (wrong := graded & values.isna()).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{places[row]}: the {name} of a {GRADED} image must be {allowed}. "
                f"Received: {sheet.named(name)[row]!r}"
            )
        return values

    for name in ("score", "p_referable", "p_oedema", "target_sensitivity"):
        low, high = (-1e30, 1e30) if name == "score" else (0, 1)
        if any(cells := sheet.optional(name) or []):
            numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
            allowed = "a number" if name == "score" else "a number from 0 to 1"
            values = numbers.where(numbers.between(low, high))
            optional = (pd.Series(cells) == "") & (name not in ("score", "p_referable"))
            checked(name, values.mask(optional, 0), allowed)
            table[name] = values
    refer = table["grade"] >= REFERABLE
    if "p_oedema" in table:
        oedema = table["p_oedema"] >= 0.5
        guessed = np.select([refer & oedema, oedema], [f"{RETINOPATHY}; {OEDEMA}", OEDEMA], "")
        table["refer_for"], refer = sheet.optional("refer_for") or guessed, refer | oedema
    if any(cells := sheet.optional("refer") or []):
        refer = checked("refer", pd.Series(cells).str.lower().map(YES_OR_NO), "true or false")
    # An eye or patient table has already decided which of its ungraded rows need a retake.
    is_aggregated = level != "image" and "worstimage" in sheet.keys and any(cells)
    table["refer"] = refer.astype(bool) | (~graded & (not is_aggregated))
    return Predictions(table, rivals, level)


def _rivals(sheet: Sheet, grades: list[str]) -> list[str]:
    """The columns that could hold the predictions just as well, and say something else."""
    names = sheet.grade_like(ignored=NOT_GRADES)
    taken = list(map(parse_grade, grades))
    return [name for name in names if list(map(parse_grade, sheet.named(name))) != taken]


def join_labels(
    predictions: pd.DataFrame,
    matches: Matches,
    level: Level = "image",
    name_pattern: str | None = None,
) -> Cases:
    """Return the rows of `predictions` that have a graded label. Both are at `level`."""
    names, hashes = predictions["image"].tolist(), predictions["sha256"].tolist()
    labels, missing = [*matches.found.values(), *matches.missing], matches.missing
    if level == "image":
        predictions, missing = assign_identities(predictions, matches, name_pattern)
    for row, label in matches.found.items():
        check_reviewed(label, hashes[row])
    found = {row: label for row, label in sorted(matches.found.items()) if label.grade is not None}
    if not found:
        raise InputError(
            f"No prediction matches a graded label. The predictions name {some(names, 3)}; "
            f"the labels name {some([label.image for label in labels], 3)}."
        )
    table = predictions.iloc[list(found)].set_axis([label.place for label in found.values()])
    table = table.assign(truth=np.array([label.grade for label in found.values()]))
    table["oedema_truth"] = np.array([label.oedema_number for label in found.values()], float)
    for name in dict.fromkeys(name for label in labels for name in label.extra):
        table[f"by {name}"] = [label.extra.get(name, "") for label in found.values()]
    patients = list(map(normalize_patient_id, table["patient"]))
    table["group"] = join_groups(patients, table["group"].tolist())
    table["reviewed"] = [bool(label.reviewed) for label in found.values()]
    return Cases(
        table,
        [name for row, name in enumerate(names) if row not in matches.found],
        [label for label in missing if label.grade is not None],
        len(matches.found) - len(found),
        level,
    )
