"""The `aptos` command: it parses, calls the library and prints.

Each command imports what it needs when it runs, so that `--help` and a first grade come at once.
"""

import atexit
import gc
import os
import sys

import click

import aptos
from aptos.base.errors import InputError, JobError
from aptos.base.work import ONE_THREAD
from aptos.cli import calibrate, check, evaluate, export, kaggle, predict, preprocess, submit, train


@click.group(
    commands=[
        calibrate.calibrate,
        check.check,
        evaluate.evaluate,
        export.export,
        kaggle.kaggle,
        predict.predict,
        preprocess.preprocess,
        submit.submit,
        train.train,
    ],
    context_settings={
        "show_default": True,
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
    },
)
@click.version_option(aptos.__version__)
def app() -> None:
    """Grade diabetic retinopathy in fundus photographs. Research software, not a medical device."""


def main() -> None:
    for name in ONE_THREAD:  # Every core has an image of its own.
        os.environ.setdefault(name, "1")
    atexit.register(gc.freeze)  # A last search for garbage would only delay the exit.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="aptos")
    except (InputError, JobError, OSError) as error:
        print(f"aptos: {error}", file=sys.stderr)
        mistaken = InputError | FileNotFoundError | FileExistsError | NotADirectoryError
        sys.exit(2 if isinstance(error, mistaken) else 1)
