"""`aptos export`."""

from pathlib import Path

import click
from click import argument

from aptos.cli.options import (
    PATH,
)


@click.command()
@argument("run", type=PATH)
def export(run: Path) -> None:
    """Write a run's ONNX files, and finish a run whose export failed."""
    from aptos.training.train import finish_run

    finish_run(run)
