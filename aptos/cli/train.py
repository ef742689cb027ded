"""`aptos train`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import option

from aptos.cli.options import (
    column_options,
    config_options,
    labelled_sets,
    overwrite,
    path,
)


@click.command()
@labelled_sets
@path("--masks", "DIR", "Lesion masks, as a second target. Repeatable.", multiple=True)
@path("--out", "RUN", "The run folder. An unfinished run resumes.", required=True)
@config_options("default")
@overwrite
@option(
    "--hours",
    type=float,
    default=math.inf,
    show_default=False,
    help="Stop, resumably, within this time.",
)
@column_options
def train(
    labels: Sequence[Path],
    images: Sequence[Path],
    masks: Sequence[Path],
    out: Path,
    config: str,
    overrides: Sequence[str],
    overwrite: bool,
    hours: float,
    **columns: Any,
) -> None:
    """Train a grader, and print how it does on its validation images.

    LABELS is a CSV or xlsx file, or a folder with a subfolder for each grade.
    """
    from aptos.inference.engines import require_keras

    require_keras("Training")
    from aptos.config import load_config
    from aptos.data.columns import Columns
    from aptos.reports.tables import describe
    from aptos.runs.folder import RunFolder
    from aptos.training.train import train

    settings = load_config(config, overrides).with_masks(masks)
    print(describe(train(labels, images, out, settings, Columns(**columns), overwrite, hours)))
    print(f"\nThe grader is {out}, and its report {RunFolder(out).report}")
