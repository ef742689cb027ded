"""Running a bundle's notebooks against a mock of Kaggle's folders, with the network refused."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from aptos.base.errors import InputError, JobError
from aptos.base.work import say
from aptos.data.drawn import write_competition
from aptos.inference.engines import require_keras
from aptos.inference.grader import Grader
from aptos.kaggle.bundle import DATASET, KERNEL, NOTEBOOK, TRAIN_KERNEL, needs_internet
from aptos.kaggle.runtime import MANIFEST, RUN
from aptos.kaggle.slugs import Slugs
from aptos.kaggle.submission import SUBMIT_STRICTNESS, submit
from aptos.runs.card import read_runs

TRAINING_IMAGES, TEST_IMAGES = 120, 16
OFFLINE = """import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise OSError("There is no network on Kaggle.")
sys.addaudithook(refuse)
"""
TINY = [
    "preprocessing.size=64",
    "stages=[{train: head, epochs: 3, learning_rate: 0.01}]",
    *("batch_size=8", "folds=1", "validation=0.33", "flips=1"),
]


def rehearse_submission(out: Path, names: Slugs, python: str = sys.executable) -> None:
    """Check that the notebook, run by `python`, writes the same file as `aptos submit`."""
    runs = json.loads((out / DATASET / MANIFEST).read_bytes())["graders"]
    stored = read_runs([out / DATASET / name for name in runs])
    # The notebook runs the weights in Keras, and an export in 8 bits scores a little differently.
    rounded = any(model.int8 for run in stored for model in run.models())
    with_keras = rounded and (python != sys.executable or find_spec("keras"))
    grader = Grader(stored, "keras" if with_keras else "onnx", strictness=SUBMIT_STRICTNESS)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        competition = mock_kaggle(root, out, names, nested=True)
        say("Rehearsing on mock images, three of which are broken or absent on purpose.")
        run_notebook(out / KERNEL / NOTEBOOK, root, python)
        say("The same images through `aptos submit`:")
        expected, written = root / "expected.csv", root / "working" / "submission.csv"
        submit(grader, competition / "test.csv", competition / "test_images", expected)
        if not written.exists() or written.read_bytes() != expected.read_bytes():
            raise JobError(
                "The notebook's submission.csv is not the one that `aptos submit` writes."
            )
    say("Rehearsal passed: the notebook's submission.csv equals that of `aptos submit`.")


def rehearse_training(out: Path, names: Slugs, python: str = sys.executable) -> None:
    """Train at a tiny size, stop for time, carry on from that output, and grade with the result."""
    require_keras("Rehearsing the training notebook")
    if needs_internet(out):
        raise InputError(
            "The rehearsal is offline, so the bundle needs the backbone: pass --set weights=FILE."
        )
    from aptos.training.train import finish_run

    notebook, tiny = out / TRAIN_KERNEL / NOTEBOOK, {"overrides=[]": f"overrides={TINY}"}
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        competition = mock_kaggle(root, out, names, nested=False)
        run_notebook(notebook, root, python, tiny | {"hours=8": "hours=0"})
        (root / "working").rename(root / "input" / "earlier-output")
        run_notebook(notebook, root, python, tiny)
        finish_run(root / "working" / RUN)
        grader = Grader.load(root / "working" / RUN, strictness=SUBMIT_STRICTNESS)
        if grader.predict(competition / "train_images")["grade"].hasnans:
            raise JobError("The run from the training notebook does not grade its own images.")
    say("Rehearsal passed: the training notebook stopped, carried on, and its run grades here.")


def mock_kaggle(root: Path, out: Path, names: Slugs, nested: bool) -> Path:
    """Lay out both inputs below `root`. One test image is cut off, one is black, one is absent."""
    competition = root / "input" / ("competitions" if nested else "") / names.competition
    bundle = root / "input" / (f"datasets/{names.owner}" if nested else "") / names.slug
    shutil.copytree(out / DATASET, bundle)
    write_competition(competition, training=0 if nested else TRAINING_IMAGES, test=TEST_IMAGES)
    cut_off, black, absent = sorted((competition / "test_images").iterdir())[1:4]
    os.truncate(cut_off, 5000)
    Image.new("RGB", (400, 400)).save(black)
    absent.unlink()
    return competition


def run_notebook(
    notebook: Path, root: Path, python: str, edits: dict[str, str] | None = None
) -> None:
    """Run the code cells in a new process. `edits` are what a user might retype in them."""
    interpreter = shutil.which(python)
    if interpreter is None:
        raise InputError(f"--python must name a Python interpreter. Received: {python}")
    cells = json.loads(notebook.read_bytes())["cells"]
    code = "\n".join([OFFLINE, *(cell["source"] for cell in cells if cell["cell_type"] == "code")])
    for old, new in (edits or {}).items():
        code = code.replace(old, new)
    (root / "working").mkdir(exist_ok=True)
    done = subprocess.run(
        [os.path.abspath(interpreter), "-I", "-c", code],
        cwd=root / "working",
        env=os.environ | {"KAGGLE_ROOT": str(root), "APTOS_CACHE": str(root / "cache")},
        stdout=subprocess.PIPE,
        check=False,
    )
    if done.returncode:
        raise JobError(f"{notebook} failed in rehearsal. Its error is above.")
