"""`aptos predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import argument, option

import aptos
from aptos.cli.options import (
    PATH,
    as_json,
    grader_options,
    name_pattern_option,
    path,
    sensitivity,
    source,
)


@click.command()
@argument("paths", type=PATH, nargs=-1, required=True, metavar="PATH...")
@grader_options
@path("--out", "CSV", "Where the predictions go.", default="predictions.csv")
@path("--patients", "CSV", "Also write a row for each patient visit.")
@path("--eyes", "CSV", "Also write a row for each eye at each visit.")
@source("--manifest", "TABLE", "Each image's patient, eye and visit, over names and tags.")
@name_pattern_option
@path("--report", "HTML", "Also write a review page.")
@path("--lesions", "DIR", "Also write each image's lesion maps.")
@as_json
@sensitivity
@option(
    "--strictness",
    type=float,
    help="The quality, from 0 to 1, that a photograph needs to clear an eye. [default: 0.75]",
)
def predict(
    paths: Sequence[Path],
    model: Sequence[Path],
    out: Path,
    patients: Path | None,
    manifest: Path | None,
    report: Path | None,
    lesions: Path | None,
    eyes: Path | None,
    name_pattern: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Grade photographs, or folders of them.

    Every output describes exactly these images. A rerun grades only what is new, keeps the columns
    that you added, and backs up any table that would lose a row or a cell.
    """
    from aptos.prediction.predict import run_prediction_job

    grader = aptos.Grader.load(*model, **{k: v for k, v in options.items() if v is not None})
    run_prediction_job(
        grader, paths, out, patients, report, manifest, lesions, eyes, as_json, name_pattern
    )
