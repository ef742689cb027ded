"""One row for each eye and for each patient at each visit: the worst image's, most urgent first."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from aptos.base.grades import CAUSES, RETAKE, UNGRADABLE
from aptos.data.name_parsing import parse_name
from aptos.imaging.companion import is_companion, is_monochrome_frame
from aptos.inference.predictions import FORMAT, MAY_SHOW_DISEASE, Row
from aptos.runs.seen import ROLES

SIDES = ("left", "right")
SUPERSEDED_FLAG = "ungradable image superseded"
# Columns keep their positions between releases, so both tables end with the later additions.
_TRAILING_COLUMNS = {
    **{"p_oedema": "float64", "seen_in": "object", "target_sensitivity": "float64"},
    **{"visit_date": "object", "dicom_uid": "object"},
}
_COUNTS = {"images": "int64", "not_graded": "int64", "worst_image": "object", "format": "int64"}
EYE_COLUMNS = {
    **{"patient": "object", "eye": "object", "grade": "Int64", "score": "float64", "refer": "bool"},
    **{"refer_for": "object", "flag": "object", **_COUNTS, **_TRAILING_COLUMNS},
}
PATIENT_COLUMNS = {
    **{"patient": "object", "grade": "Int64", "refer": "bool", "flag": "object"},
    **{f"{side}_grade": "Int64" for side in SIDES},
    **{**_COUNTS, "refer_for": "object", "score": "float64"},
    **{f"{side}_score": "float64" for side in SIDES},
    **_TRAILING_COLUMNS,
}


@dataclass(frozen=True, slots=True)
class _Image:
    """The fields of a prediction that aggregation reads. `grade` is None if it was not graded.

    `relative_prefix` is the file's `ImageFile.branch`. `is_legacy` marks a row of a release that
    recorded no visit dates.
    """

    image: str
    patient: str
    eye: str
    visit_date: str
    dicom_uid: str
    sha256: str
    status: str
    reason: str
    grade: int | None
    score: float | None
    refer_for: str
    p_oedema: float | None
    seen_in: str
    target_sensitivity: float | None
    relative_prefix: str
    is_legacy: bool

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        numeric_fields = ("grade", "score", "p_oedema", "target_sensitivity")
        fields: dict[str, Any] = {
            name: row.get(name, None if name in numeric_fields else "") for name in cls.__slots__
        }
        return cls(**fields)

    def get_severity(self) -> tuple[int, float, str]:
        return -1 if self.grade is None else self.grade, self.score or 0.0, self.image

    def get_session(self) -> tuple[str, ...]:
        """Return a key that is equal for images that were certainly taken at one visit.

        Another date in the name may be another visit, and so may another directory if there is no
        `visit_date`. A companion's key is a prefix, since exports put companions elsewhere.
        """
        key = self.patient, self.visit_date, parse_name(self.image).unparsed_date
        if is_companion(self.reason):
            return key if key[2] else key[:2]
        directory = posixpath.dirname(posixpath.normpath(f"./{self.relative_prefix}/{self.image}"))
        return *key, "" if self.visit_date else directory


def find_superseded(rows: Iterable[Mapping[str, Any]]) -> list[bool]:
    """Return a mask of the `rows` that were not graded, and yet are no reason for a retake."""
    return _find_superseded(list(map(_Image.from_row, rows)))


def _find_superseded(images: Sequence[_Image]) -> list[bool]:
    graded_eyes: dict[tuple[str, ...], set[str]] = defaultdict(set)
    patients = {image.patient for image in images if image.grade is None} - {""}
    for image in images:
        if image.patient in patients and image.grade is not None and not image.is_legacy:
            session = image.get_session()
            for key in (session[:2], session[:3], session):
                graded_eyes[key].add(image.eye)
    return [
        image.grade is None and _is_superseded(image, graded_eyes.get(image.get_session(), set()))
        for image in images
    ]


def _is_superseded(image: _Image, graded_eyes: set[str]) -> bool:
    """Return whether graded images of `graded_eyes` make a retake of `image` unnecessary."""
    # An image of an unknown side is covered only if both sides are.
    is_eye_graded = graded_eyes.issuperset([image.eye] if image.eye else SIDES)
    if is_monochrome_frame(image.reason):
        return is_eye_graded or image.eye in graded_eyes  # The colour images may name no side.
    if is_companion(image.reason):
        return is_eye_graded if image.eye else bool(graded_eyes)
    # An unreadable file was never examined, so it may show disease too.
    return is_eye_graded and image.status == UNGRADABLE and MAY_SHOW_DISEASE not in image.reason


@dataclass(frozen=True, slots=True)
class _Group:
    """The images of one output row. Only the `active` ones decide its result."""

    active: list[_Image]
    superseded: list[_Image]

    def get_worst(self) -> _Image:
        return max(self.active or self.superseded, key=_Image.get_severity)

    def build_row(self, flag: str) -> Row:
        images, worst = self.active + self.superseded, self.get_worst()
        causes = {cause for image in self.active for cause in image.refer_for.split("; ")} - {""}
        roles = {image.seen_in for image in images}
        is_incomplete = any(image.grade is None for image in self.active)
        flags = [flag or "an image was not graded" * is_incomplete]
        if not all(is_companion(image.reason) for image in self.superseded):
            flags.append(SUPERSEDED_FLAG)
        if all(is_companion(image.reason) for image in images):
            flags.append("no colour photograph")
        flags += _iter_conflicts(images)
        probabilities = [image.p_oedema for image in images if image.p_oedema is not None]
        targets = (image.target_sensitivity for image in images)
        return {
            "patient": worst.patient,
            "grade": worst.grade,
            "score": None if worst.grade is None else worst.score,
            "refer": bool(causes),
            "refer_for": "; ".join(cause for cause in CAUSES if cause in causes),
            "flag": "; ".join(filter(None, flags)),
            "images": len(images),
            "not_graded": sum(image.grade is None for image in images),
            "worst_image": worst.image,
            "format": FORMAT,
            "p_oedema": max(probabilities, default=None),
            "seen_in": next((role for role in ROLES if role in roles), ""),
            "target_sensitivity": next(filter(None, targets), None),
            "visit_date": worst.visit_date,
            "dicom_uid": worst.dicom_uid,
        }


def _iter_conflicts(images: Sequence[_Image]) -> Iterator[str]:
    """Yield a flag for each sign that `images` are not distinct photographs of one visit."""
    if len(images) < 2:
        return
    if len({parse_name(image.image).unparsed_date for image in images} - {""}) > 1:
        yield "the names show several visits"
    graded = [image for image in images if image.grade is not None and image.sha256]
    left, right = ({image.sha256 for image in graded if image.eye == side} for side in SIDES)
    if left & right:
        yield "both eyes have the same file"


def get_priority_key(row: Row) -> tuple[int, int, float]:
    """Sort disease first, then retakes, then the rest, and each by descending grade and score."""
    category = {"": 2, RETAKE: 1}.get(row["refer_for"], 0)
    return category, -(row["grade"] or 0), -(row["score"] or 0)


def aggregate_eyes(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Return one row for each eye at each visit. An unknown patient or side is a row of its own."""
    eye_rows = []
    for group in _group_images(rows, "patient", "eye"):
        worst = group.get_worst()
        flag = "patient unknown" if not worst.patient else "" if worst.eye else "side unknown"
        eye_rows.append(group.build_row(flag) | {"eye": worst.eye})
    return sorted(eye_rows, key=get_priority_key)


def aggregate_patients(rows: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Return one row for each patient visit. An unknown patient is a row of its own."""
    patient_rows = []
    for group in _group_images(rows, "patient"):
        worst_by_eye = {image.eye: image for image in sorted(group.active, key=_Image.get_severity)}
        is_identified = group.get_worst().patient
        row = group.build_row(_describe_gaps(worst_by_eye) if is_identified else "patient unknown")
        for side in SIDES:
            image = worst_by_eye.get(side)
            result = (image.grade, image.score) if image and image.grade is not None else None
            row[f"{side}_grade"], row[f"{side}_score"] = result or (None, None)
        patient_rows.append(row)
    return sorted(patient_rows, key=get_priority_key)


def _group_images(rows: Iterable[Mapping[str, Any]], *fields: str) -> list[_Group]:
    """Group by `fields` and the visit. An image with an empty field is a group of its own."""
    images = list(map(_Image.from_row, rows))
    groups: dict[tuple[Any, ...], _Group] = defaultdict(lambda: _Group([], []))
    for index, is_superseded in enumerate(_find_superseded(images)):
        image = images[index]
        values = [getattr(image, field) for field in fields]
        group = groups[-1 if all(values) else index, *values, image.visit_date]
        (group.superseded if is_superseded else group.active).append(image)
    return [groups[key] for key in sorted(groups)]


def _describe_gaps(worst_by_eye: Mapping[str, _Image]) -> str:
    absence = "not identified" if "" in worst_by_eye else "missing"
    return "; ".join(
        f"{side} eye {'not graded' if side in worst_by_eye else absence}"
        for side in SIDES
        if side not in worst_by_eye or worst_by_eye[side].grade is None
    )
