"""The small networks that come with aptos and serve every grader."""

import threading
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.base.files import digest

STARTER = Path(__file__).parents[1] / "starter"


def as_planes(picture: Array) -> Array:
    """A batch of one, with its channels first."""
    return np.moveaxis(picture, 2, 0)[None].astype(np.float32, order="C")


class SmallNetwork:
    """Run by OpenCV, because Kaggle has no ONNX Runtime. Callable from any thread."""

    def __init__(self, path: Path) -> None:
        self.path, self._own = path, threading.local()

    @cached_property
    def sha256(self) -> str:
        return digest(self.path.read_bytes())

    def __call__(self, picture: Array) -> Array:
        if not hasattr(self._own, "network"):
            self._own.network = cv2.dnn.readNetFromONNX(np.fromfile(self.path, np.uint8))
        self._own.network.setInput(as_planes(picture))
        return np.array(self._own.network.forward()[0])
