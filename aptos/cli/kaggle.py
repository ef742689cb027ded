"""`aptos kaggle`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument, option

from aptos.cli.options import (
    PATH,
    config_options,
    flag,
    path,
)
from aptos.kaggle.slugs import Slugs


@click.command()
@argument("runs", type=PATH, nargs=-1, metavar="RUN...")
@path("--out", "DIR", "Where the bundle goes.", required=True)
@option("--owner", default=Slugs.owner, help="Your Kaggle username.")
@option("--slug", default=Slugs.slug, help="The dataset's name on Kaggle.")
@option("--competition", default=Slugs.competition)
@config_options("gpu")
@flag("--rehearse", help="Run the submission notebook on mock inputs.")
@flag("--rehearse-training", help="Likewise the training notebook, at a tiny size.")
@option("--python", default=sys.executable, show_default=False, help="The Python to rehearse with.")
def kaggle(
    runs: Sequence[Path],
    out: Path,
    config: str,
    overrides: Sequence[str],
    rehearse: bool,
    rehearse_training: bool,
    python: str,
    **given: str,
) -> None:
    """Bundle runs for an offline Kaggle notebook.

    A second notebook trains --config on Kaggle's GPU. For that alone, give no RUN.
    """
    if rehearse and not runs:
        raise click.UsageError(
            "--rehearse runs the submission notebook, so it needs a RUN. "
            "For the training notebook, pass --rehearse-training."
        )
    from aptos.config import load_config
    from aptos.kaggle import bundle, rehearsal
    from aptos.runs.card import read_run

    names = Slugs(**given)
    bundle.write_bundle(list(map(read_run, runs)), out, load_config(config, overrides), names)
    if rehearse:
        rehearsal.rehearse_submission(out, names, python)
    if rehearse_training:
        rehearsal.rehearse_training(out, names, python)
    print(bundle.commands(out, names, has_graders=bool(runs)))
