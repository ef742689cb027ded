"""`predict`: images in; tables, lesion maps and a review page for exactly those images out."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from aptos.base.errors import InputError, some
from aptos.base.files import StrPath, as_paths, write_csv
from aptos.base.outputs import claim_file, get_pictures_directory
from aptos.data.images import find_images
from aptos.data.manifest import match_manifest
from aptos.data.name_patterns import compile_name_pattern
from aptos.inference.aggregation import (
    EYE_COLUMNS,
    PATIENT_COLUMNS,
    aggregate_eyes,
    aggregate_patients,
)
from aptos.inference.grader import Grader
from aptos.inference.predictions import COLUMNS
from aptos.prediction.annotations import read_annotations
from aptos.prediction.backup import back_up_if_lossy
from aptos.prediction.batch import build_batch
from aptos.prediction.existing_csv import read_existing_table
from aptos.prediction.job import grade_files
from aptos.prediction.journal import open_journal
from aptos.prediction.lesion_maps import open_lesion_maps
from aptos.prediction.summary import print_summary
from aptos.prediction.table_writer import write_predictions

AGGREGATIONS = {
    "patient": (PATIENT_COLUMNS, aggregate_patients),
    "eye": (EYE_COLUMNS, aggregate_eyes),
}


def run_prediction_job(
    grader: Grader,
    paths: Sequence[StrPath],
    out: Path,
    patients: Path | None = None,
    report: Path | None = None,
    manifest: StrPath | None = None,
    lesions: Path | None = None,
    eyes: Path | None = None,
    as_json: bool = False,
    name_pattern: str | None = None,
) -> None:
    """The parameters are the options of `aptos predict`. Every refusal precedes the grading."""
    level_paths = {level: path for level, path in (("patient", patients), ("eye", eyes)) if path}
    if len({path.resolve() for path in (out, *level_paths.values())}) <= len(level_paths):
        raise InputError("--out, --patients and --eyes must be different files.")
    if name_pattern:
        compile_name_pattern(name_pattern)
    paths = _exclude_outputs(paths, report, lesions)
    files = find_images(paths)
    manifest_rows = match_manifest(manifest, files) if manifest else {}
    with ExitStack() as stack:
        open_table = stack.enter_context(claim_file(out, "predictions", ".csv", editable=True))
        level_openers = {
            level: stack.enter_context(claim_file(path, f"a summary by {level}", ".csv"))
            for level, path in level_paths.items()
        }
        previous_table = read_existing_table(out, COLUMNS, "image")
        journal = stack.enter_context(open_journal(out, keep=True))
        if not previous_table.columns and any(journal.iter_written()):
            journal.clear()  # Deleting a table deletes everything that was kept for it.
        annotations = read_annotations(previous_table, journal)
        lesion_maps = review_page = None
        if lesions:
            lesion_maps = stack.enter_context(open_lesion_maps(lesions, grader.lesions))
        if report:
            from aptos.prediction.review_page import open_review_page

            review_page = stack.enter_context(open_review_page(report))

        writers = [writer for writer in (lesion_maps, review_page) if writer]
        graded = grade_files(grader, files, journal, writers)
        batch = build_batch(graded, annotations, manifest_rows, name_pattern)

        with open_table() as temporary_path:
            user_columns = (name for annotation in batch.annotations for name in annotation.cells)
            write_predictions(temporary_path, batch.iter_rows(), previous_table, user_columns)
            back_up_if_lossy(out, temporary_path, COLUMNS, "image")
            batch.record_in_journal()
        journal.commit()
        for level, open_level_table in level_openers.items():
            columns, aggregate = AGGREGATIONS[level]
            with open_level_table() as temporary_path:
                write_csv(temporary_path, list(columns), aggregate(batch.iter_rows()))
                back_up_if_lossy(level_paths[level], temporary_path, columns, "worst_image")
        if lesion_maps:
            lesion_maps.remove_other_maps(batch.iter_rows())
        if review_page:
            review_page.write_page(batch.iter_rows(), grader, _get_batch_name(as_paths(paths)))
        print_summary(batch, grader.hash, out, patients, as_json)


def _exclude_outputs(
    paths: Sequence[StrPath], report: Path | None, lesions: Path | None
) -> Sequence[StrPath]:
    """From the second run on, a glob such as `*` also matches the outputs that hold pictures."""
    outputs = (report, report and get_pictures_directory(report), lesions)
    excluded = {os.path.abspath(path) for path in outputs if path}
    return [path for path in paths if os.path.abspath(path) not in excluded] or paths


def _get_batch_name(paths: Sequence[Path]) -> str:
    directories = (Path(os.path.abspath(path if path.is_dir() else path.parent)) for path in paths)
    return some(list(dict.fromkeys(directory.name for directory in directories)), 3)
