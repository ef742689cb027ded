"""The two notebooks. They find the bundle and call the library, and do nothing else."""

from typing import Any

from aptos.kaggle.runtime import MANIFEST

FIND = f"""import os
import sys
from pathlib import Path

root = Path(os.environ.get("KAGGLE_ROOT", "/kaggle"))
layouts = ("input/{{slug}}", "input/datasets/*/{{slug}}", "input/*", "input/datasets/*/*")
found = [path.parent for layout in layouts for path in root.glob(layout + "/{MANIFEST}")]
if not found:
    raise FileNotFoundError("Attach the dataset {{slug}} to this notebook.")
bundle = found[0]
sys.path.insert(0, str(bundle))"""

SUBMIT = """from aptos.kaggle.runtime import make_submission

make_submission(root, bundle, hours=9)"""

TRAIN = """from aptos.kaggle.runtime import train_grader

train_grader(root, bundle, hours=8, overrides=[])"""

ABOUT_SUBMIT = "# aptos: submission\n\nGrades the test images offline and writes `submission.csv`."
ABOUT_TRAIN = (
    "# aptos: training\n\nTrains a grader into `aptos-run`. If it stops for time, add this "
    "notebook's output as an input and run it again. `overrides` takes `KEY=VALUE` strings."
)


def notebook(about: str, call: str, slug: str) -> dict[str, Any]:
    code: dict[str, Any] = {
        "cell_type": "code",
        "execution_count": None,
        "outputs": [],
        "metadata": {},
    }
    return {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
        },
        "cells": [
            {"id": "about", "cell_type": "markdown", "metadata": {}, "source": about},
            {"id": "find", **code, "source": FIND.format(slug=slug)},
            {"id": "run", **code, "source": call},
        ],
    }
