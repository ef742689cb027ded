import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from aptos import Grader
from aptos.config import load_config
from aptos.data.drawn import draw_eye

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests" / "stored" / "format-1"
# The first three stages of EfficientNetV2-B0, with their real weights.
TINY = [
    "preprocessing.size=64",
    "model.strides=[8]",
    "model.width=16",
    "batch_size=8",
    "validation=0.33",
    *(f"augmentation.{name}=0.3" for name in ("sharpness", "compression")),
    *(f"augmentation.{name}=0" for name in ("pigment", "artefacts", "noise", "resolution")),
    "stages=[{train: head, epochs: 1, learning_rate: 0.01}, "
    "{train: all, epochs: 2, learning_rate: 0.001}]",
]
# A shell starts its background jobs with SIGINT ignored, and their children inherit that.
HEED_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)"
MARKUP = "<img src=x onerror=document.title=1>&amp;<!--<script>"
SCREENS = pytest.mark.parametrize("page", [(360, 740), (768, 1024), (1366, 650)], indirect=True)
HEAD_ONLY = "stages=[{train: head, epochs: 2, learning_rate: 0.01}]"
TWO_DEVICES = {
    "tensorflow": """import aptos, tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)""",
    "jax": "import os\nos.environ['XLA_FLAGS'] = '--xla_force_host_platform_device_count=2'",
}


def tiny(*overrides):
    return load_config(overrides=[*TINY, *overrides])


def assert_grades_as_validated(run, images, tolerance=1e-3, engine="onnx"):
    """Every validation image of a run with one fold gets its stored score again."""
    validation = pd.read_csv(run / "validation_scores.csv").dropna(subset="score")
    grader = Grader.load(run, engine=engine, every_pass=True, strictness=0)
    found = grader.predict([images / name for name in validation["image"]])
    assert validation["score"].std() > 0.1
    assert found["score"].tolist() == pytest.approx(validation["score"].tolist(), abs=tolerance)
    assert set(found["seen_in"]) == {"validation"}


def real(name=""):
    """A path in the sample of real photographs. The test is skipped without one."""
    if not (folder := os.environ.get("APTOS_PHOTOGRAPHS")):
        pytest.skip("needs real photographs: docs/development.md says how to set APTOS_PHOTOGRAPHS")
    return Path(folder).resolve(strict=True) / name


def photograph(index=0):
    return np.array(Image.open(sorted(real("test_images").iterdir())[index]))


def drawn(index=0):
    """An eye that no test trains on."""
    return cv2.resize(draw_eye(index % 5, 1000 + index), (536, 356))


def command(*arguments, prelude=""):
    """The `aptos` command in a process of its own, after the Python in `prelude`."""
    return [
        sys.executable,
        "-c",
        f"{HEED_CTRL_C}\n{prelude}\nfrom aptos.cli import main\nmain()",
        *map(str, arguments),
    ]


def cli(*arguments, prelude="", status=0, env=None):
    done = subprocess.run(
        command(*arguments, prelude=prelude),
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def set_options(overrides):
    return [part for override in overrides for part in ("--set", override)]


def dicom(pixels, kind=uid.OphthalmicPhotography8BitImageStorage, bits=8, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = kind
    dataset.set_pixel_data(pixels, "RGB" if pixels.ndim == 3 else "MONOCHROME2", bits)
    dataset.update(tags)
    return dataset


def pretend_gpu(monkeypatch, compute_capability=(7, 5)):
    """aptos then takes a GPU's paths, while TensorFlow still runs them on the CPU."""
    monkeypatch.setattr("aptos.models.hardware.device_names", lambda: (["only"], True))
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind=None: ["only"])
    details = {"compute_capability": compute_capability}
    monkeypatch.setattr("tensorflow.config.experimental.get_device_details", lambda _: details)
