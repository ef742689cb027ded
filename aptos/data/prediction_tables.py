"""Recognising a table of a model's grades, also after its columns were deleted or renamed."""

import re
from itertools import pairwise
from pathlib import Path

from aptos.base.errors import InputError
from aptos.base.grades import GRADED
from aptos.base.outputs import beside
from aptos.base.work import warn
from aptos.data.columns import GRADE_COLUMNS, Sheet
from aptos.data.names import parse_grade, squeeze

ScoredGrades = list[tuple[float, int]]
# Any one of these sets of columns marks a predictions, eye, patient or validation table.
MARKER_COLUMNS = (
    *({name} for name in ("preferable", "poedema", "referfor", "seenin", "targetsensitivity")),
    *({name} for name in ("worstimage", "leftscore", "rightscore")),
    {"score", "refer"},
    {"sha256", "format"},
)
MODEL_HASH = re.compile(r"[0-9a-f]{16}")
DECIMAL = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?")
SUBMISSION_STEM = "submission"
# With fewer rows, human grades are too likely to be monotonic in an unrelated score by chance.
MIN_SCORE_COUNT = 5
# This many distinct values make a score continuous in a table of any length.
CONTINUOUS_SCORE_COUNT = 100


class PredictionsAsLabelsError(InputError):
    """A table of predictions was given as labels, and no column of human grades was named."""

    def __init__(self, sheet: Sheet, option: str) -> None:
        super().__init__(
            f"{sheet.table.path} is a table of predictions: it holds a model's grades, not labels. "
            f"If you added your own grades to it, name their column with {option}."
        )


def is_prediction_table(sheet: Sheet) -> bool:
    """Return whether the column that would be read as the grade by default may be a model's."""
    if _is_output_path(sheet.table.path):
        return True
    # Without `grade`, a column of grades under an unknown name is the model's.
    if _has_marker_columns(sheet) and ("grade" in sheet.keys or not sheet.unexplained_grades()):
        return True
    return any(_is_thresholded_score(sheet, key) for key in GRADE_COLUMNS.intersection(sheet.keys))


def check_grade_column(sheet: Sheet) -> None:
    """Raise unless a prediction table's grade column is named. Warn if that is the model's."""
    if not (name := sheet.chosen["grade"]):
        raise PredictionsAsLabelsError(sheet, "--grade-column")
    if _is_thresholded_score(sheet, name) or (
        squeeze(name) == "grade" and not _find_thresholded_columns(sheet)
    ):
        warn(
            f"{sheet.table.path}: every cell of `{name}` that you have not edited is the model's "
            "grade, and is now taken as a label."
        )


def check_grades_unedited(sheet: Sheet) -> None:
    """Raise `InputError` if `grade` contradicts `score` in a table of one aptos grader.

    A validation table, which has `fold`, is exempt: each part of it has its own thresholds.
    """
    models = set(sheet.optional("model") or ()) - {""}
    is_one_grader = len(models) == 1 and MODEL_HASH.fullmatch(min(models))
    if not is_one_grader or "fold" in sheet.keys or "grade" not in sheet.keys:
        return
    if _is_monotonic(_sort_by_score(sheet, "score", "grade")):
        return
    if names := _find_thresholded_columns(sheet):
        raise InputError(
            f"{sheet.table.path}: the model's grades are in {names}, and not in `grade`. Name "
            "their column with --prediction-column."
        )
    raise InputError(
        f"{sheet.table.path}: `grade` contradicts `score`, so the model's grades were edited. Run "
        "`aptos predict` again, or pass --prediction-column grade to evaluate the edited grades."
    )


def _find_thresholded_columns(sheet: Sheet) -> list[str]:
    return [name for name in sheet.grade_like(ignored=()) if _is_thresholded_score(sheet, name)]


def _is_output_path(path: Path | str) -> bool:
    """Return whether `predict` or `submit` wrote to `path`. A DataFrame's `path` is a `str`."""
    return isinstance(path, Path) and (
        path.stem.casefold() == SUBMISSION_STEM or beside(path, "receipts").exists()
    )


def _has_marker_columns(sheet: Sheet) -> bool:
    keys = set(sheet.keys)
    return (
        any(markers <= keys for markers in MARKER_COLUMNS)
        or any(map(MODEL_HASH.fullmatch, sheet.optional("model") or ()))
        or (bool(keys & {"reason", "refer"}) and GRADED in (sheet.optional("status") or ()))
    )


def _is_thresholded_score(sheet: Sheet, column: str) -> bool:
    """Return whether `column` is a step function of a continuous `score` or `p_referable`."""
    return any(
        _is_step_function(_sort_by_score(sheet, score_column, column))
        for score_column in ("score", "p_referable")
    )


def _sort_by_score(sheet: Sheet, score_column: str, grade_column: str) -> ScoredGrades:
    """Return the (score, grade) pairs of the rows that have both, in ascending order."""
    cells = sheet.optional(score_column) or ()
    return sorted(
        (float(cell.replace(",", ".")), grade)
        for cell, grade in zip(cells, map(parse_grade, sheet.named(grade_column)), strict=False)
        if grade is not None and DECIMAL.fullmatch(cell)
    )


def _is_step_function(pairs: ScoredGrades) -> bool:
    # The mean of several graders' grades is a step function too, but it has few distinct values.
    score_count = len({score for score, _ in pairs if score % 1})
    return (
        score_count >= max(MIN_SCORE_COUNT, min(len(pairs) / 2, CONTINUOUS_SCORE_COUNT))
        and pairs[0][1] < pairs[-1][1]
        and _is_monotonic(pairs)
    )


def _is_monotonic(pairs: ScoredGrades) -> bool:
    return all(lower <= higher for (_, lower), (_, higher) in pairwise(pairs))
