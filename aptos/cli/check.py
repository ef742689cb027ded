"""`aptos check`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from aptos.cli.options import (
    as_json,
    column_options,
    labelled_sets,
)


@click.command()
@labelled_sets
@as_json
@column_options
def check(labels: Sequence[Path], images: Sequence[Path], as_json: bool, **columns: Any) -> None:
    """Audit labels and images before training.

    LABELS is a CSV or xlsx file, or a folder with a subfolder for each grade.
    """
    from aptos.data.audit import audit, describe_audit
    from aptos.data.columns import Columns

    found = audit(labels, images, columns=Columns(**columns))
    print(json.dumps(found, indent=2) if as_json else describe_audit(found))
