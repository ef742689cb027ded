"""Labelled sets: labels joined to their files, examined and grouped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from aptos.base.errors import InputError, lines, some
from aptos.base.files import StrPath
from aptos.base.work import in_threads, warn
from aptos.data.cameras import name_cameras
from aptos.data.columns import Columns
from aptos.data.corrections import Correctable, correct
from aptos.data.duplicates import duplicate_groups
from aptos.data.groups import join_groups
from aptos.data.images import ImageFile, find_images
from aptos.data.labels import Label, check_reviewed, match, read_labels
from aptos.data.patient_groups import group_patients
from aptos.data.patient_ids import IdentitySources, ResolvedIdentity, resolve_identities
from aptos.imaging.cache import CropCache
from aptos.imaging.crop_settings import AUTO_SIZES
from aptos.imaging.preprocess import Photograph, load, preprocess

SIZE_SAMPLE = 64


@dataclass(frozen=True, slots=True)
class Entry:
    """With several sets, `name` starts with the set's number, so that equal file names differ.

    `relative_path` is the path below the set's image directory.
    """

    name: str
    path: Path
    source: int
    grade: int
    label: Label
    relative_path: str


@dataclass(frozen=True)
class Labelled:
    entries: list[Entry]
    ungradable: list[Label]
    missing: list[Label]
    unlabelled: int


@dataclass(frozen=True, slots=True)
class Sample:
    """`copies` numbers the sets of duplicates. `group` also joins the images of one patient."""

    entry: Entry
    photograph: Photograph
    identity: ResolvedIdentity
    copies: int
    group: int
    camera: str

    @property
    def patient(self) -> str:
        return self.identity.patient

    @property
    def eye(self) -> str:
        return self.identity.eye

    @property
    def visit_date(self) -> str:
        return self.identity.visit_date


def read_sets(
    labels: Sequence[StrPath], images: Sequence[StrPath], columns: Columns = Columns()
) -> Labelled:
    """Join labels to files. A folder of grade folders is its own image folder."""
    tables = [source for source in labels if not Path(source).is_dir()]
    if not tables:
        columns.check_no_column_named("The labels are a directory")
    if tables and len(images) not in (1, len(tables)):
        raise InputError(
            "Give --images once, or once for each label file, in the same order. "
            f"Received {len(tables)} label files and {len(images)} image folders."
        )
    folders = iter(list(images) * len(tables))
    sets, corrected = [], []
    for source in labels:
        rows = read_labels(source, columns)
        files = find_images([source if Path(source).is_dir() else next(folders)])
        file_names, folder = [file.name for file in files], files[0].folder
        sets.append(files)
        hashes = partial(_sha256, files)
        corrected.append(Correctable(match(rows, file_names, folder), file_names, hashes, folder))
    unmatched = correct(corrected, columns.corrections, columns)
    corrected[0].matches.missing.extend(unmatched)
    entries, ungradable, missing, unlabelled = [], [], [], 0
    for number, (files, one) in enumerate(zip(sets, corrected, strict=True), start=1):
        prefix, matches = f"set{number}/" if len(labels) > 1 else "", one.matches
        names = one.names
        for row, label in matches.found.items():
            if label.grade is None and label.reviewed:  # `as_samples` checks the graded ones.
                check_reviewed(label, one.sha256(row))
        entries += [
            Entry(prefix + names[row], files[row].path, number, label.grade, label, names[row])
            for row, label in sorted(matches.found.items())
            if label.grade is not None
        ]
        ungradable += [
            label for label in (*matches.found.values(), *matches.missing) if label.grade is None
        ]
        missing += [label for label in matches.missing if label.grade is not None]
        unlabelled += len(files) - len(matches.found)
    return Labelled(entries, ungradable, missing, unlabelled)


def _sha256(files: Sequence[ImageFile], position: int) -> str:
    return load(files[position].path)[1]


def find_entries(
    labels: Sequence[StrPath], images: Sequence[StrPath], columns: Columns
) -> list[Entry]:
    """`read_sets` for a job that cannot do without any labelled image."""
    labelled = read_sets(labels, images, columns)
    # The review page goes on listing the images that have left its folder.
    if gone := [label.image for label in labelled.missing if label.reviewed]:
        warn(f"Left out {len(gone):,} reviewed images that were not found: {some(gone, 3)}")
    if rows := [f"{one.place}: {one.image}" for one in labelled.missing if not one.reviewed]:
        raise InputError(f"{len(rows):,} labelled images were not found:{lines(rows)}")
    if labelled.ungradable:
        warn(f"Left out {len(labelled.ungradable):,} rows that are labelled ungradable.")
    if len({entry.grade for entry in labelled.entries}) < 2:
        raise InputError(
            f"At least two different grades are needed, but {', '.join(map(str, labels))} has "
            "fewer. Kaggle's sample_submission.csv looks like this, and is not a label file."
        )
    return labelled.entries


def fitting_size(entries: Sequence[Entry]) -> int:
    """The crop size that is nearest to the width of a typical retina here."""
    sample = entries[:: math.ceil(len(entries) / SIZE_SAMPLE)]
    found = in_threads(lambda entry: preprocess(entry.path, []), sample)
    widths = [one.retina.diameter(one.width, one.height) for one in found if one.retina]
    typical = median(widths or [0])
    return min(AUTO_SIZES, key=lambda size: abs(size - typical))


def examine_entries(
    entries: Sequence[Entry], cache: CropCache, name_pattern: str | None = None
) -> list[Sample]:
    return as_samples(entries, cache.fill([entry.path for entry in entries]), name_pattern)


def as_samples(
    entries: Sequence[Entry], photographs: Sequence[Photograph], name_pattern: str | None = None
) -> list[Sample]:
    for entry, photograph in zip(entries, photographs, strict=True):
        check_reviewed(entry.label, photograph.sha256)
    # Patient 10 of two label files may be one person, so equal ids stay together across sets.
    identities = resolve_identities(map(get_identity_sources, entries, photographs), name_pattern)
    copies = duplicate_groups(photographs).tolist()
    groups = join_groups(copies, group_patients(identities)).tolist()
    columns = entries, photographs, identities, copies, groups, name_cameras(photographs)
    return [Sample(*row) for row in zip(*columns, strict=True)]


def get_identity_sources(entry: Entry, photograph: Photograph) -> IdentitySources:
    return IdentitySources.from_photograph(entry.relative_path, photograph, entry.label.identity)
