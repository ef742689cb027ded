"""The review page: every photograph, most urgent first, with its lesions or its evidence map."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aptos.base.grades import GRADE_NAMES, GRADED, LESIONS, UNREADABLE
from aptos.base.outputs import Outputs, Writer, claim_file, claim_folder, get_pictures_directory
from aptos.data.labels import REVIEWED
from aptos.inference.aggregation import SIDES, aggregate_patients, get_priority_key
from aptos.inference.evidence import overlay
from aptos.inference.grader import Grader, Result
from aptos.inference.predictions import Row
from aptos.prediction.job import RenderedFiles
from aptos.reports.pages import as_jpeg, as_svg, in_detail, shrunk, write_page

SHOWN = (
    *("image", "status", "reason", "grade", "score", "p_referable", "refer", "patient", "eye"),
    *("refer_for", "sha256", "new", "superseded", "visit_date"),
)
VISIT_KEYS = (
    *("patient", "visit_date", "flag", "refer_for", "images"),
    *(f"{side}_grade" for side in SIDES),
)
THUMBNAIL = 560
# They stand out from a retina's orange, and differ in lightness too.
COLOURS = dict(zip(LESIONS, ("#00ffff", "#3d7bff", "#39ff14", "#ffffff"), strict=True))


def _files(row: Row) -> dict[str, str]:
    """The photograph and its layers, named by content, so that no file name is ever a URL."""
    content = row["sha256"][:20]
    files = {"picture": f"{content}.jpg", "detail": f"{content}-detail.jpg"}
    stem = f"{content}-{row['model']}"
    counts = {kind: row[f"{kind}_count"] for kind in LESIONS}
    if row["status"] == GRADED and set(counts.values()) == {None}:
        return files | {"overlay": f"{stem}.jpg"}
    return files | {kind: f"{stem}-{kind}.svg" for kind, count in counts.items() if count}


class ReviewPageWriter:
    """Pictures are written as images are graded, into a folder beside the page."""

    def __init__(self, page: Writer, pictures: Outputs) -> None:
        self.page, self.pictures, self.folder = page, pictures, pictures.folder

    def is_complete(self, row: Row) -> bool:
        there = ((self.folder / name).exists() for name in _files(row).values())
        return row["status"] == UNREADABLE or all(there)

    @staticmethod
    def render(result: Result) -> RenderedFiles:
        preview, whole = result.photograph.preview, result.photograph.whole
        if preview is None or whole is None:
            return {}
        picture = shrunk(preview, THUMBNAIL)
        height, width = picture.shape[:2]
        outlines = result.findings.outlines(width, height) if result.findings else {}

        def content(layer: str) -> bytes:
            if layer in LESIONS:
                return as_svg(outlines[layer], COLOURS[layer], width, height)
            if layer == "detail":
                return in_detail(whole)
            return as_jpeg(overlay(result, picture) if layer == "overlay" else picture)

        return {name: content(layer) for layer, name in _files(result.row).items()}

    def write(self, row: Row, files: RenderedFiles) -> Row:
        for name, content in files.items():
            if not (self.folder / name).exists():  # A name determines its content.
                with self.pictures.writing(name) as temporary_path:
                    temporary_path.write_bytes(content)
        return {}

    def write_page(self, rows: Iterable[Row], grader: Grader, batch_name: str) -> None:
        existing_names = {path.name for path in self.folder.iterdir()}
        entries: list[tuple[Any, list[Any]]] = []

        def add_entry(row: Row) -> Row:
            files = {layer: name for layer, name in _files(row).items() if name in existing_names}
            priority = row["superseded"], get_priority_key(row)
            entries.append((priority, [*(row[key] for key in SHOWN), files]))
            return row

        visits = aggregate_patients(map(add_entry, rows))
        entries.sort(key=itemgetter(0))
        data = {
            "batch": batch_name,
            "folder": self.folder.name,
            "address": quote(os.fsencode(self.folder.name)),
            "keys": [*SHOWN, "files"],
            "rows": [values for _, values in entries],
            "visits": [
                {key: visit[key] for key in VISIT_KEYS} for visit in visits if visit["patient"]
            ],
            "grades": GRADE_NAMES,
            "referral": grader.decision.referral,
            "reviewed": REVIEWED,
        }
        colours = {kind: COLOURS[kind] for kind in grader.lesions}
        values = {"grader": grader, "colours": colours, "data": data, "date": date.today()}
        with self.page() as temporary_path:
            write_page(temporary_path, "review.html", title=f"Review of {batch_name}", **values)
        # Pictures from an earlier page may be of other patients, and must not travel with this one.
        self.pictures.keep_only({name for _, values in entries for name in values[-1].values()})


@contextmanager
def open_review_page(path: Path) -> Iterator[ReviewPageWriter]:
    with (
        claim_file(path, "a review page", ".html") as writer,
        claim_folder(get_pictures_directory(path), "predict") as pictures,
    ):
        yield ReviewPageWriter(writer, pictures)
