"""What the two notebooks call once they are running on Kaggle."""

import json
import os
import tempfile
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from aptos.base.errors import InputError, OutOfTimeError
from aptos.base.files import copy_file
from aptos.base.quiet import import_keras
from aptos.base.work import say
from aptos.inference.engines import EngineName
from aptos.inference.grader import Grader
from aptos.kaggle.pace import Pacer
from aptos.kaggle.submission import SUBMIT_STRICTNESS, submit
from aptos.runs.folder import RunFolder

MANIFEST = "aptos-bundle.json"
RUN = "aptos-run"
LAYOUTS = ("*", "competitions/*", "datasets/*/*", "notebooks/*/*")


def find_inputs(root: Path, name: str) -> list[Path]:
    """Each attached input that holds `name`. Nothing is searched recursively: inputs are huge."""
    folders = [folder for pattern in LAYOUTS for folder in sorted((root / "input").glob(pattern))]
    return [folder for folder in folders if (folder / name).exists()]


def _competition(root: Path, bundle: Path, split: str) -> Path:
    slug = json.loads((bundle / MANIFEST).read_bytes())["competition"]
    found = [
        each for each in find_inputs(root, f"{split}.csv") if (each / f"{split}_images").is_dir()
    ]
    found = [each for each in found if each.name == slug] or found
    if len(found) != 1:
        raise InputError(
            f"Attach the competition {slug} to this notebook. {len(found)} inputs below "
            f"{root / 'input'} have {split}.csv and {split}_images."
        )
    return found[0]


def make_submission(root: Path, bundle: Path, hours: float = 9) -> None:
    """Grade the competition's test images into working/submission.csv."""
    started = time.time()
    competition = _competition(root, bundle, "test")
    manifest = json.loads((bundle / MANIFEST).read_bytes())
    runs = [bundle / name for name in manifest["graders"]]
    if not runs:
        raise InputError("This bundle has no grader. Make it again with `aptos kaggle RUN`.")
    if find_spec("keras"):
        import_keras()
        from aptos.training.devices import find_devices

        say(f"Device: {'GPU' if find_devices().gpu else 'CPU'}")
    engine: EngineName = "keras" if find_spec("keras") else "onnx"
    grader = Grader.load(*runs, engine=engine, strictness=SUBMIT_STRICTNESS)
    out = root / "working" / "submission.csv"
    submit(
        grader,
        competition / "test.csv",
        competition / "test_images",
        out,
        pace=Pacer(grader, hours, started),
    )


def train_grader(root: Path, bundle: Path, hours: float = 8, overrides: Sequence[str] = ()) -> None:
    """Train into working/aptos-run, carrying on from an earlier output if one is attached."""
    from aptos.config import load_config
    from aptos.reports.tables import describe
    from aptos.training.train import train

    competition = _competition(root, bundle, "train")
    out = root / "working" / RUN
    earlier = [folder / RUN for folder in find_inputs(root, str(RunFolder(Path(RUN)).history))]
    if earlier and not out.exists():
        furthest = max(earlier, key=lambda run: RunFolder(run).history.stat().st_size)
        say(f"Carrying on from {furthest}")
        for source in filter(Path.is_file, furthest.rglob("*")):  # copytree keeps it read-only.
            copy_file(source, out / source.relative_to(furthest))
    if RunFolder(out).finished:
        say(f"The run is already finished: {out}")
        return
    # Crops stay out of working/, which Kaggle limits in size and keeps as the output.
    os.environ.setdefault("APTOS_CACHE", str(Path(tempfile.gettempdir(), "aptos-cache")))
    weights = [f"weights={json.dumps(str(path))}" for path in bundle.glob("backbone.*")]
    config = load_config(bundle / "train.yaml", [*weights, *overrides])
    try:
        print(
            describe(
                train(
                    competition / "train.csv",
                    competition / "train_images",
                    out,
                    config,
                    hours=hours,
                )
            )
        )
    except OutOfTimeError:  # A notebook that raises keeps no output, so this one ends normally.
        say("Stopped before the time limit. Add this output as an input, and run again.")
