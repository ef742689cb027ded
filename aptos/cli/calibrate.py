"""`aptos calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import argument

from aptos.cli.options import (
    PATH,
    column_options,
    models,
    overwrite,
    path,
    sensitivity,
)


@click.command()
@argument("labels", type=PATH, nargs=-1)
@path("--images", "DIR", "The images. Repeat it for each label file.", multiple=True)
@models
@path("--out", "RUN", "Where the new grader goes.", required=True)
@sensitivity
@overwrite
@column_options
def calibrate(
    labels: Sequence[Path],
    images: Sequence[Path],
    model: Sequence[Path],
    out: Path,
    sensitivity: float | None,
    overwrite: bool,
    **columns: Any,
) -> None:
    """Fit a grader's thresholds to your camera, or blend runs, without training.

    LABELS grades photographs from your camera. Without it, the runs' own held-out scores are used.
    """
    from aptos.calibration.calibrate import calibrate, describe_calibration
    from aptos.data.columns import Columns

    calibration = calibrate(
        labels,
        images,
        models=model,
        out=out,
        sensitivity=sensitivity,
        columns=Columns(**columns),
        overwrite=overwrite,
    )
    print(describe_calibration(calibration))
    print(f"\nThe grader is {out}, and its report {calibration.run.folder.report}")
