"""Recognising which column of a table is which."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from aptos.base.errors import InputError
from aptos.base.files import StrPath
from aptos.base.grades import GRADES
from aptos.data.names import parse_grade, squeeze
from aptos.data.spreadsheets import TableSource, frame_table, read_table

# Each role's names, in tiers. The first tier with a match wins; two matches in it are ambiguous.
ROLES = {
    "image": (
        "image imageid idcode imagename img imgid imgname filename file imagefile "
        "imagefilename photo",
        "imagepath imgpath filepath path",
        "id name",
    ),
    "grade": (
        "adjudicateddrgrade dricdr finalicdr icdr icdrgrade retinopathygrade drgrade drlevel "
        "drlevels retinopathylevel",
        "diagnosis level grade label class severity target",
    ),
    "patient": ("patientid patient subjectid subject",),
    "eye": ("eye exameye laterality imagelaterality side", "position"),
    "visit date": (
        "visitdate dateofvisit examdate examinationdate studydate acquisitiondate capturedate "
        "imagedate photodate screeningdate",
    ),
    "gradable": ("adjudicatedgradable gradable gradeable",),
    "ungradable": ("ungradable ungradeable",),
    "oedema risk": ("riskofmacularedema riskofmacularoedema",),
    "oedema": ("adjudicateddme finaledema macularedema macularoedema oedema edema dme",),
    "left grade": ("lefteyedrlevel",),
    "right grade": ("righteyedrlevel",),
}
KNOWN = frozenset(name for tiers in ROLES.values() for tier in tiers for name in tier.split())
# The roles whose column an option can name.
NAMED_ROLES = ("image", "grade", "patient", "oedema")
GRADE_COLUMNS = frozenset(" ".join(ROLES["grade"]).split())


@dataclass(frozen=True)
class Columns:
    """What the user says about a label file that does not speak for itself.

    `corrections` are label files whose rows win over it, and the later over the earlier.
    `corrections_grade` is their grade column. `name_pattern` says how to read the images' names.
    """

    image: str | None = None
    grade: str | None = None
    patient: str | None = None
    ungradable: str | None = None
    corrections: Sequence[StrPath] = ()
    oedema: str | None = None
    corrections_grade: str | None = None
    name_pattern: str | None = None

    def check_no_column_named(self, cause: str) -> None:
        """Raise `InputError` if a column is named although, for `cause`, there is no table."""
        for role in NAMED_ROLES:
            if name := getattr(self, role):
                raise InputError(f"{cause}, so there is no column {name!r} for --{role}-column.")


class Sheet:
    """A table whose columns can be asked for by role or by name."""

    def __init__(self, source: TableSource, columns: Columns, name: str = "the labels") -> None:
        """`name` stands for a DataFrame in messages."""
        self.chosen: dict[str, str | None] = {role: getattr(columns, role) for role in NAMED_ROLES}
        known = KNOWN | {squeeze(name) for name in self.chosen.values() if name}
        if isinstance(source, str | PathLike):
            self.table = read_table(Path(source), known)
        elif hasattr(source, "itertuples"):
            self.table = frame_table(source, name)
        else:
            raise InputError(f"A table is a path or a DataFrame. Received: {type(source)}")
        path = self.table.path
        self.header = self.table.header or ["image", "grade"]
        self.keys = [squeeze(name) for name in self.header]
        if not self.table.rows:
            raise InputError(f"{path} has a header but no rows.")
        for number, cells in self.table.rows:
            if len(cells) > len(self.header) and len(self.header) > 1:
                raise InputError(
                    f"{path}, row {number}: {len(cells)} cells under {len(self.header)} columns. "
                    "A value that holds the separator needs quotes."
                )

    def take_patients_for_images(self) -> None:
        """For a table with a row for each patient or eye, whose only ids are the patients'."""
        patients = self.required("patient")
        self.chosen["patient"] = next(
            name for name in self.header if squeeze(name) and self.named(name) == patients
        )
        # In the tables of `predict`, a row of an unknown patient or eye is identified by its image.
        self.chosen["image"] = (
            "worst_image" if "worstimage" in self.keys else self.chosen["patient"]
        )

    def places(self) -> list[str]:
        return [f"{self.table.path}, row {number}" for number, _ in self.table.rows]

    def named(self, name: str) -> list[str]:
        if squeeze(name) not in self.keys:
            raise InputError(f"{self.table.path} has no column {name!r}. It has {self.header}.")
        exact = name in self.header
        return self.table.column(
            self.header.index(name) if exact else self.keys.index(squeeze(name))
        )

    def optional(self, name: str) -> list[str] | None:
        return self.named(name) if squeeze(name) in self.keys else None

    def role(self, role: str) -> list[str] | None:
        if name := self.chosen.get(role):
            return self.named(name)
        for tier in ROLES[role]:
            matches = [index for index, key in enumerate(self.keys) if key in tier.split()]
            values = [self.table.column(index) for index in matches]
            if role in ("image", "grade", "patient") and any(each != values[0] for each in values):
                raise InputError(
                    f"{self.table.path}: the {role} could be in any of the columns "
                    f"{[self.header[index] for index in matches]}. Name one with --{role}-column."
                )
            if values:
                return values[0]
        return None

    def grade_like(self, ignored: Collection[str], above: int = -1) -> list[str]:
        """The columns that hold nothing but grades, some of them higher than `above`."""
        return [
            name
            for index, (name, key) in enumerate(zip(self.header, self.keys, strict=True))
            if key and key not in ignored
            if (found := set(map(parse_grade, filter(None, self.table.column(index)))))
            if found <= set(GRADES) and found & set(GRADES[above + 1 :])
        ]

    def unexplained_grades(self) -> list[str]:
        """The columns of no known role that hold grades, and not just yes and no."""
        return self.grade_like(KNOWN, above=1)

    def required(self, role: str) -> list[str]:
        values = self.role(role)
        if values is None:
            raise InputError(
                f"{self.table.path}: none of the columns {self.header} is known to hold the "
                f"{role}. Name it with --{role}-column."
            )
        return values
