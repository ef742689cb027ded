"""What users said about each image, which follows its content hash from one table to the next."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from aptos.base.files import digest
from aptos.data.names import EYES
from aptos.inference.predictions import COLUMNS, IDENTITY_COLUMNS, Row
from aptos.prediction.existing_csv import ExistingTable
from aptos.prediction.journal import Journal
from aptos.prediction.resaved_cells import is_equivalent, may_be_converted
from aptos.prediction.table_writer import LEGACY_STATE_COLUMN, format_cell

# Files that cannot be opened, and empty files, share a hash without being the same photograph.
AMBIGUOUS_HASHES = ("", digest(b""))
RECORDED_FIELDS = ("image", "sha256", "typed", "stated", "path")


@dataclass(frozen=True, slots=True)
class Annotation:
    """`cells` are those of the user's columns. `is_new` is true unless it has a row in the table.

    `typed` holds the identity columns that the user filled in, and `stated` adds a manifest's.
    `path` is the file's absolute path, which aptos 0.2.0 did not record.
    """

    image: str
    sha256: str
    cells: dict[str, str] = field(default_factory=dict)
    typed: dict[str, str] = field(default_factory=dict)
    stated: dict[str, str] = field(default_factory=dict)
    is_new: bool = True
    path: str = ""


def read_annotations(table: ExistingTable, journal: Journal) -> list[Annotation]:
    """Return one annotation for each row of `table`, and then those of images that left it."""
    written: dict[tuple[str, str], Row] = {}
    for row in journal.iter_written():
        record = {key: row.get(key) for key in RECORDED_FIELDS}
        # The user may fill in a blank cell, and may change what they filled in.
        record["editable_cells"] = {
            column: value
            for column in IDENTITY_COLUMNS
            if (value := row.get(column) or "") in ("", (record["typed"] or {}).get(column))
            and column in table.columns
        }
        name = format_cell("image", row["image"]).strip()
        # A spreadsheet may have changed the name, or the user may have deleted the hashes.
        for key in ((row["sha256"], name), (row["sha256"] or "-", ""), ("", name)):
            written.setdefault(key, record)
    annotations = [_read_annotation(cells, written) for cells in table.iter_records()]
    return annotations + [Annotation(**row) for row in journal.iter_detached()]


def _read_annotation(
    cells: Mapping[str, str], written: Mapping[tuple[str, str], Row]
) -> Annotation:
    name, sha256 = cells.get("image", "").strip(), cells.get("sha256", "").strip()
    record = written.get((sha256, name)) or written.get((sha256, "")) or {}
    user_cells = {column: cell for column, cell in cells.items() if column not in COLUMNS}
    if user_cells.pop(LEGACY_STATE_COLUMN, "") == "replaced":
        user_cells = {}  # They were written for an earlier photograph of the same name.
    edits = {
        column: value
        for column, previous in record.get("editable_cells", {}).items()
        if (value := _parse_edit(column, cells.get(column, "").strip(), previous)) is not None
    }
    typed, stated = (
        {column: value for column, value in ((record.get(key) or {}) | edits).items() if value}
        for key in ("typed", "stated")
    )
    return Annotation(
        record.get("image", name),
        record.get("sha256", sha256),
        user_cells,
        typed,
        stated,
        is_new=False,
        path=record.get("path") or "",
    )


def _parse_edit(column: str, cell: str, previous: str) -> str | None:
    """Return the value that the user put in place of `previous`, or None if they kept it."""
    if not cell:
        return "" if previous else None
    is_resaved = is_equivalent(cell, format_cell(column, previous)) or (
        column == "patient" and may_be_converted(cell)
    )
    return None if previous and is_resaved else _parse_identity_cell(column, cell) or None


def _parse_identity_cell(column: str, cell: str) -> str:
    """Return "" for a cell that could be read only on a guess. The backup then keeps it."""
    if column == "eye":
        return EYES.get(cell.casefold(), "")
    with suppress(ValueError):  # A date that is not ISO, or text that is not UTF-8.
        return str(date.fromisoformat(cell)) if column == "visit_date" else cell.encode().decode()
    return ""


def match_annotations(
    annotations: Sequence[Annotation], images: Sequence[Annotation]
) -> tuple[list[Annotation], list[Annotation]]:
    """Return one annotation for each of the blank `images`, and those that match no image."""
    indices: dict[tuple[str, ...], int] = {}
    for index, annotation in enumerate(annotations):
        for key in _iter_match_keys(annotation):
            indices.setdefault(key, index)
    # An annotation belongs to the image with the most specific key. Any other image is a copy.
    candidates = [_find_best_match(image, indices) for image in images]
    best_ranks: dict[int, int] = {}
    for rank, index in filter(None, candidates):
        best_ranks[index] = min(rank, best_ranks.get(index, rank))
    matches = []
    for image, candidate in zip(images, candidates, strict=True):
        if candidate is None:
            matches.append(image)
            continue
        rank, index = candidate
        if rank == best_ranks[index]:
            matches.append(replace(annotations[index], image=image.image, path=image.path))
        else:  # A copy has the cells, but its own name identifies it.
            matches.append(replace(image, cells=annotations[index].cells))
    return matches, [entry for index, entry in enumerate(annotations) if index not in best_ranks]


def _find_best_match(
    image: Annotation, indices: Mapping[tuple[str, ...], int]
) -> tuple[int, int] | None:
    """Return the rank of the most specific key of `image` in `indices`, and that key's index."""
    ranked_keys = enumerate(_iter_match_keys(image))
    return next(((rank, indices[key]) for rank, key in ranked_keys if key in indices), None)


def _iter_match_keys(annotation: Annotation) -> Iterator[tuple[str, ...]]:
    """Yield the most specific key first. Only among identical files does the path decide."""
    yield annotation.sha256, "path", annotation.path
    yield annotation.sha256, "name", annotation.image
    if annotation.sha256 not in AMBIGUOUS_HASHES:
        yield annotation.sha256, "file name", posixpath.basename(annotation.image)
        yield (annotation.sha256,)


def iter_detached_rows(unmatched: Iterable[Annotation]) -> Iterator[Row]:
    """Yield what the journal keeps until an image returns: only what the user entered."""
    for annotation in unmatched:
        if annotation.cells or annotation.typed:
            yield {
                "image": annotation.image,
                "sha256": annotation.sha256,
                "cells": annotation.cells,
                "typed": annotation.typed,
                "stated": annotation.typed,
                "path": annotation.path,
            }
