"""The files that speed.py times: inputs.py OUT [FOLDER_OF_IDRID_ORIGINALS]"""

import shutil
import sys
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

from aptos.base.work import in_threads
from aptos.data.drawn import draw_eye

APTOS_CAMERAS = [(2416, 1736), (2588, 1958), (1050, 1050), (640, 480)]


@cache
def grain():
    """An enlarged picture is too smooth to cost a decoder what a real one does."""
    return np.random.default_rng(0).integers(0, 4, (2848, 4288, 3), np.uint8)


def camera_jpeg(index):
    large = cv2.add(cv2.resize(draw_eye(index % 5, index)[..., ::-1], (4288, 2848)), grain())
    return cv2.imencode(".jpg", large, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def main(out, originals=None):
    def write(job):
        index, source = job
        content = source.read_bytes() if source else camera_jpeg(index)
        # Bytes after the end make repeated photographs differ, so that no cache can skip them.
        (out / "jpeg" / f"{index}.jpg").write_bytes(content + str(index).encode())
        if index < 400:
            pixels = cv2.imread(out / "jpeg" / f"{index}.jpg")
            cv2.imwrite(out / "png" / f"{index}.png", cv2.resize(pixels, APTOS_CAMERAS[index % 4]))

    for name in ("jpeg", "png"):
        (out / name).mkdir(parents=True, exist_ok=True)
    sources = sorted(originals.iterdir()) if originals else [None]
    list(in_threads(write, enumerate(islice(cycle(sources), 500))))
    (out / "one").mkdir()
    shutil.copy(out / "jpeg" / "0.jpg", out / "one")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
