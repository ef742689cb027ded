"""`aptos submit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import argument

import aptos
from aptos.cli.options import (
    PATH,
    grader_options,
    image_column,
    path,
    source,
)


@click.command()
@argument("test_csv", type=PATH)
@source("--images", "DIR", "The test images.", required=True)
@grader_options
@path("--out", "CSV", "Where the submission goes.", default="submission.csv")
@image_column
def submit(
    test_csv: Path,
    images: Path,
    model: Sequence[Path],
    out: Path,
    image: str | None,
    **options: Any,
) -> None:
    """Write a Kaggle submission, with a grade for every id."""
    from aptos.data.columns import Columns
    from aptos.kaggle.submission import SUBMIT_STRICTNESS, submit

    grader = aptos.Grader.load(*model, strictness=SUBMIT_STRICTNESS, **options)
    submit(grader, test_csv, images, out, Columns(image))
