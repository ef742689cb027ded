"""The label reader that serves train, check, evaluate and submit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from aptos.base.errors import InputError, lines, some
from aptos.base.files import StrPath
from aptos.base.grades import GRADE_NAMES, GRADES
from aptos.base.work import warn
from aptos.data.columns import ROLES, Columns, Sheet
from aptos.data.identity_columns import read_stated_identities
from aptos.data.images import find_images, is_bundle
from aptos.data.names import NameIndex, parse_grade, same_image, squeeze
from aptos.data.patient_ids import Identity
from aptos.data.prediction_tables import check_grade_column, is_prediction_table
from aptos.data.spreadsheets import TableSource

UNGRADABLE_WORDS = {"u", "ungradable", "ungradeable", "notgradable", "notgradeable", "unreadable"}
NO_GRADE = {"", "na", "nan", "null", "ungraded", *UNGRADABLE_WORDS}
ANSWERS = {
    **dict.fromkeys(("1", "yes", "y", "true", "t"), True),
    **dict.fromkeys(("0", "no", "n", "false", "f"), False),
}
DDR_UNGRADABLE = 5
# The column that marks a file from the review page, where a row may hold nothing but a note.
REVIEWED = "reviewed_sha256"
# IDRiD's risk 1 is hard exudates farther from the fovea than one optic disc, which is not referred.
OEDEMA_SCALES = {
    "oedema risk": {"0": False, "1": False, "2": True},
    "oedema": ANSWERS | {"present": True, "absent": False},
}


@dataclass(frozen=True, slots=True)
class Label:
    """`grade` is None where the graders could not grade. `place` says where to look in the file.

    `oedema` is None where the file does not say. `reviewed` is the SHA-256 of the photograph that
    was on the review page, or in the predictions that the label was added to. `patient`, `eye` and
    `visit_date` are only what the columns state.
    """

    image: str
    grade: int | None
    place: str
    patient: str = ""
    eye: str = ""
    extra: dict[str, str] = field(default_factory=dict)
    oedema: bool | None = None
    reviewed: str = ""
    visit_date: str = ""

    @property
    def identity(self) -> Identity:
        return Identity(self.patient, self.eye, self.visit_date)

    @property
    def oedema_number(self) -> int | None:
        return None if self.oedema is None else int(self.oedema)


def read_labels(
    source: TableSource, columns: Columns = Columns(), extra: Sequence[str] = ()
) -> list[Label]:
    """The labels in a table, or in a folder that has a subfolder for each grade."""
    if isinstance(source, str | PathLike) and (path := Path(source)).is_dir():
        if extra:
            raise InputError(f"{path} is a folder, so it has no column {extra[0]!r}.")
        return _from_folders(path, columns)
    return labels_in(Sheet(source, columns), columns, extra)


def labels_in(
    sheet: Sheet, columns: Columns, extra: Sequence[str] = (), skip_blanks: bool = False
) -> list[Label]:
    """`skip_blanks` takes an empty grade for no word on the image, and not for ungradable."""
    reviewed = sheet.optional(REVIEWED)
    if is_prediction_table(sheet):
        check_grade_column(sheet)
        if "grade" in sheet.keys:  # A user's column beside the model's grades is a review of them.
            reviewed = reviewed or sheet.optional("sha256")
    places, images = read_image_ids(sheet)
    # DDR's lists, which have no header, and DeepDRiD's, which have a column an eye, use 5 so.
    cells, eyes = _grade_cells(sheet, places)
    five_is_known = sheet.table.header is None or any(eyes) or "position" in sheet.keys
    grades = parse_grades(cells, places, columns.ungradable, five_is_known)
    blank = [""] * len(images)
    refused = _marked(sheet, "gradable", places) | _marked(sheet, "ungradable", places)
    stated, oedema = read_stated_identities(sheet), _oedema(sheet, places)
    extras = {name: sheet.named(name) for name in extra}
    labels = []
    for row, image in enumerate(images):
        if (skip_blanks or reviewed) and not cells[row] and row not in refused:
            continue
        labels.append(
            Label(
                image,
                None if row in refused else grades[row],
                places[row],
                stated[row].patient,
                eyes[row] or stated[row].eye,
                {name: values[row] for name, values in extras.items()},
                oedema[row],
                (reviewed or blank)[row].lower(),
                stated[row].visit_date,
            )
        )
    return labels


def check_reviewed(label: Label, sha256: str) -> None:
    """Cameras use their file names again, and a reviewer's grade must not pass to another eye."""
    if label.reviewed and sha256 and label.reviewed != sha256:
        raise InputError(
            f"{label.place}: {label.image} is not the photograph that was reviewed under that "
            f"name. Delete the row. If it is a converted copy, empty its `{REVIEWED}` or `sha256` "
            "cell."
        )


def read_ids(path: StrPath, columns: Columns = Columns()) -> list[Label]:
    """The rows of a test file, whose grades, if it has any, are not read."""
    places, images = read_image_ids(Sheet(Path(path), columns))
    return [Label(image, None, place) for image, place in zip(images, places, strict=True)]


def _oedema(sheet: Sheet, places: list[str]) -> list[bool | None]:
    """A column with any other value is on a scale that is not known, so none of it is read."""
    column_name = sheet.chosen["oedema"]
    is_risk = squeeze(column_name or "") in ROLES["oedema risk"][0].split()
    for role, meanings in OEDEMA_SCALES.items():
        if column_name and (role == "oedema risk") != is_risk:
            continue
        if cells := sheet.named(column_name) if column_name else sheet.role(role):
            words = list(map(_word, cells))
            invalid = [row for row, word in enumerate(words) if word not in {*meanings, *NO_GRADE}]
            if not invalid:
                return list(map(meanings.get, words))
            message = (
                f"{places[invalid[0]]}: the oedema column is not used, because of "
                f"{cells[invalid[0]]!r}. It takes yes or no, 1 or 0. For IDRiD's scale from 0 to "
                "2, name it `Risk of macular edema`."
            )
            if column_name:
                raise InputError(message.replace("is not used", "cannot be used"))
            warn(message)
    return [None] * len(places)


def read_image_ids(sheet: Sheet) -> tuple[list[str], list[str]]:
    """Return each row's location and its image id."""
    places, images = sheet.places(), sheet.required("image")
    if "" in images:
        raise InputError(f"{places[images.index('')]}: the image's id is empty.")
    return places, images


def _grade_cells(sheet: Sheet, places: list[str]) -> tuple[list[str], list[str]]:
    """Each row's grade as text, and its eye where the column that is filled tells."""
    left, right = sheet.role("left grade"), sheet.role("right grade")
    if "ophthalmologicdepartment" in sheet.keys and not sheet.chosen["grade"]:
        raise InputError(
            f"{sheet.table.path} looks like Messidor's, whose grades from 0 to 3 are another scale "
            "than ICDR's. Messidor-2 has ICDR grades for the same photographs. If you have "
            "converted these, name their column with --grade-column."
        )
    if left is None or right is None or sheet.chosen["grade"]:
        cells = sheet.role("grade") or _one_hot(sheet, places) or sheet.required("grade")
        binary = not sheet.chosen["grade"] and set(map(parse_grade, cells)) - {None} == {0, 1}
        vague = {"label", "class", "target"} & set(sheet.keys)
        if binary and vague and (rivals := sheet.unexplained_grades()):
            raise InputError(
                f"{sheet.table.path}: `{min(vague)}` holds only 0 and 1, so the grade could be in "
                f"{rivals}. Name its column with --grade-column."
            )
        return cells, [""] * len(places)
    cells, eyes = [], []
    for place, *pair in zip(places, left, right, strict=True):
        filled = [squeeze(cell) not in NO_GRADE for cell in pair]
        if all(filled):
            raise InputError(f"{place}: both eyes have a grade. Name a column with --grade-column.")
        cells.append(pair[filled[1]])
        eyes.append(("left", "right")[filled[1]] if any(filled) else "")
    return cells, eyes


def _one_hot(sheet: Sheet, places: list[str]) -> list[str]:
    """From a column for each grade, with a 1 in one of them. Empty for any other table."""
    names = [name for name in sheet.header if parse_grade(name) in GRADES]
    grades = set(map(parse_grade, names))
    if len(grades) < 3:  # Two columns may be "normal" and "any disease".
        return []
    cells = []
    for place, *row in zip(places, *map(sheet.named, names), strict=True):
        answers = [ANSWERS.get(_word(cell) or "0") for cell in row]
        if None in answers or answers.count(True) > 1:
            raise InputError(f"{place}: the columns {names} must hold one 1, and otherwise 0.")
        cells.append(names[answers.index(True)] if any(answers) else "")
    return cells


def _word(cell: str) -> str:
    """The form in which answers are compared, so that 1.0 is 1."""
    return str(parse_grade(cell)) if cell[:1].isdigit() else squeeze(cell)


def _marked(sheet: Sheet, role: str, places: list[str]) -> set[int]:
    """The rows that the column in this role, `gradable` or `ungradable`, calls ungradable."""
    rows, known = set(), {*ANSWERS, *NO_GRADE, "gradable", "gradeable"}
    for row, cell in enumerate(sheet.role(role) or []):
        word = _word(cell)
        if word not in known:
            raise InputError(f"{places[row]}: `{role}` takes 1 or 0, yes or no. Received: {cell!r}")
        if word in UNGRADABLE_WORDS or ANSWERS.get(word) == (role != "gradable"):
            rows.add(row)
    return rows


def parse_grades(
    cells: list[str], places: list[str], ungradable: str | None = None, five_is_known: bool = False
) -> list[int | None]:
    readings = {cell: parse_grade(cell) for cell in set(cells)}
    marks = {parse_grade(ungradable or "")} - {None}
    if five_is_known and 0 in readings.values():  # Without a 0 it may be a scale from 1 to 5.
        marks.add(DDR_UNGRADABLE)
    # Among numbers, "None" is how a program wrote a missing value, not the name of grade 0.
    numbers = any(cell[:1].isdigit() for cell in readings)
    missing = NO_GRADE | {"none"} if numbers else NO_GRADE
    for cell, grade in list(readings.items()):
        if grade in marks or squeeze(cell) in missing or cell == ungradable:
            readings[cell] = None
        elif grade not in GRADES:
            del readings[cell]
    if wrong := [
        f"{place}: {cell!r}"
        for cell, place in zip(cells, places, strict=True)
        if cell not in readings
    ]:
        raise InputError(
            f"A grade is 0 to 4 or a name ({', '.join(GRADE_NAMES)}). If another value marks "
            f"ungradable images, pass it with --ungradable. Received:{lines(wrong)}"
        )
    return [readings[cell] for cell in cells]


def _from_folders(root: Path, columns: Columns) -> list[Label]:
    names = [each.name for each in find_images([root]) if not is_bundle(each.name)]
    places = [str(root / name) for name in names]
    cells = []
    for name, place in zip(names, places, strict=True):
        graded = [
            part
            for part in name.split("/")[:-1]
            if parse_grade(part) in range(6)
            or squeeze(part) in NO_GRADE
            or part == columns.ungradable
        ]
        if len({parse_grade(part) for part in graded}) != 1:
            raise InputError(
                f"{place} must be below one folder that is named after a grade (0 to 4, No_DR, "
                "Mild and so on). For any other layout, give a label file and --images."
            )
        cells.append(graded[0])
    grades = parse_grades(cells, places, columns.ungradable, five_is_known=True)
    return list(map(Label, names, grades, places))


@dataclass(frozen=True)
class Matches:
    """`found` maps the position of a name to its label. A repeated row counts once."""

    found: dict[int, Label]
    missing: list[Label]


def locate(
    labels: Sequence[Label], names: Sequence[str], folder: Path | None = None
) -> list[int | None]:
    """The position of the name that each label means, or None.

    An id that fits two names is an error, and so are two images' ids that fit one name.
    """
    index = NameIndex(names, folder)
    positions: list[int | None] = []
    first: dict[int, Label] = {}
    for label in labels:
        rows = index.find(label.image)
        if len(rows) > 1:
            raise InputError(
                f"{label.place}: {label.image!r} matches more than one image: "
                f"{some([names[row] for row in rows])}. Use a narrower folder or a fuller id."
            )
        if rows and not same_image((other := first.setdefault(rows[0], label)).image, label.image):
            raise InputError(
                f"{other.image!r} ({other.place}) and {label.image!r} ({label.place}) both match "
                f"{names[rows[0]]}, which can be only one of them. Keep the rows of one folder, or "
                "give the images their full paths."
            )
        positions.append(rows[0] if rows else None)
    return positions


def match(labels: Sequence[Label], names: Sequence[str], folder: Path | None = None) -> Matches:
    matches = Matches({}, [])
    for label, position in zip(labels, locate(labels, names, folder), strict=True):
        if position is None:
            matches.missing.append(label)
        elif (first := matches.found.setdefault(position, label)).grade != label.grade:
            raise InputError(
                f"{names[position]} has two grades: {first.grade} ({first.place}) and "
                f"{label.grade} ({label.place}). Keep one of the rows."
            )
        elif first.oedema != label.oedema:
            raise InputError(
                f"{first.place} and {label.place} differ on the oedema of {names[position]}. "
                "Keep one of the rows."
            )
    return matches
