"""`aptos preprocess`."""

from pathlib import Path
from typing import Any, get_args

import click
from click import Choice, argument, option

from aptos.cli.options import (
    PATH,
    path,
)
from aptos.imaging.crop_settings import Normalization, Preprocessing


@click.command()
@argument("folder", type=PATH, metavar="DIR")
@path("--out", "DIR", "Where the crops go.", required=True)
@option("--size", default=Preprocessing.size, help="The crops' width in pixels.")
@option(
    "--normalization", type=Choice(get_args(Normalization)), default=Preprocessing.normalization
)
def preprocess(folder: Path, out: Path, **settings: Any) -> None:
    """Write each photograph's crop as a PNG."""
    from aptos.data.write_crops import write_crops

    write_crops(folder, out, Preprocessing(**settings))
