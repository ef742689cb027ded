"""Drawn eyes, for the demo, the Kaggle rehearsal and the tests: `python -m aptos.data.drawn OUT`.

Each is scikit-image's one CC0 photograph of a healthy retina (Mikael Häggström, 2014), bent and
recoloured, with lesions painted on. A model can learn them, and that says nothing about real eyes.
"""

import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.files import write_csv
from aptos.base.grades import GRADES
from aptos.base.work import in_threads
from aptos.imaging.pixels import Pixels

DIAMETER = 384
# Each camera's frame, as width and height, and its gain on red, green and blue.
CAMERAS = (
    ((400, 400), (1.0, 1.0, 1.0)),
    ((480, 330), (0.9, 0.95, 0.6)),
    ((440, 360), (0.8, 1.0, 1.0)),
)
# Each lesion's gain on red, green and blue, its radius in pixels, and its number at grades 0 to 4.
LESIONS = {
    "microaneurysms": ((0.8, 0.3, 0.3), (2, 4), (0, 12, 12, 12, 4)),
    "haemorrhages": ((0.82, 0.4, 0.4), (5, 9), (0, 0, 4, 18, 12)),
    "hard_exudates": ((1.12, 2.0, 1.5), (3, 6), (0, 0, 16, 16, 8)),
    "soft_exudates": ((1.05, 1.6, 1.9), (8, 12), (0, 0, 0, 3, 0)),
    "vitreous_blood": ((0.88, 0.6, 0.6), (14, 20), (0, 0, 0, 0, 3)),
}


def draw_eye(grade: int, seed: int) -> Pixels:
    """A camera's whole frame, in RGB. Each seed is another eye."""
    random = np.random.default_rng(seed)
    (width, height), tint = CAMERAS[random.integers(len(CAMERAS))]
    retina = _bent(random) * _lesions(grade, random)
    retina *= np.array(tint) * random.uniform(0.9, 1.05, 3) * random.uniform(0.75, 1)
    disc = np.zeros((DIAMETER, DIAMETER), np.uint8)
    cv2.circle(disc, (DIAMETER // 2, DIAMETER // 2), DIAMETER // 2 - 1, 1, cv2.FILLED)
    centring = np.array([[1, 0, (width - DIAMETER) / 2], [0, 1, (height - DIAMETER) / 2]])
    return cv2.warpAffine(cv2.copyTo(cv2.convertScaleAbs(retina), disc), centring, (width, height))


def _write_eyes(folder: Path, count: int, first_seed: int) -> list[dict[str, object]]:
    """Write PNGs of every grade in turn. Returns their rows, as in Kaggle's train.csv."""
    folder.mkdir(parents=True)

    def write(seed: int) -> dict[str, object]:
        name, grade = f"drawn{seed:04}", seed % len(GRADES)
        cv2.imencode(".png", draw_eye(grade, seed)[..., ::-1])[1].tofile(folder / f"{name}.png")
        return {"id_code": name, "diagnosis": grade}

    return list(in_threads(write, range(first_seed, first_seed + count)))


def write_competition(
    folder: Path, training: int = 300, test: int = 60, first_seed: int = 0
) -> None:
    """A new folder that is laid out like Kaggle's download, with test_labels.csv besides."""
    columns = ("id_code", "diagnosis")
    write_csv(
        folder / "train.csv", columns, _write_eyes(folder / "train_images", training, first_seed)
    )
    rows = _write_eyes(folder / "test_images", test, first_seed + training)
    write_csv(folder / "test.csv", columns[:1], rows)
    write_csv(folder / "test_labels.csv", columns, rows)


@cache
def _healthy_retina() -> Pixels:
    import skimage.data  # The Kaggle notebooks import this module, and draw nothing.

    photograph: Pixels = skimage.data.retina()
    return cv2.resize(photograph, (DIAMETER, DIAMETER), interpolation=cv2.INTER_AREA)


def _bent(random: Generator) -> Pixels:
    """The retina turned and rippled until its vessels are another eye's. Its rim stays unseen."""
    middle, angle = DIAMETER / 2, random.uniform(0, 2 * np.pi)
    turn = 0.88 * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    offsets = np.indices((DIAMETER, DIAMETER)).T - middle
    ripple = cv2.resize(
        random.uniform(-14, 14, (7, 7, 2)), (DIAMETER, DIAMETER), interpolation=cv2.INTER_CUBIC
    )
    mirror = np.array([random.choice([-1, 1]), 1])
    places = ((offsets * mirror) @ turn + ripple + middle).astype(np.float32)
    return cv2.remap(_healthy_retina(), places[..., 0], places[..., 1], cv2.INTER_LINEAR)


def _lesions(grade: int, random: Generator) -> Pixels:
    """What each pixel's channels are multiplied by."""
    gains = np.ones((DIAMETER, DIAMETER, 3), np.float32)
    for gain, radii, counts in LESIONS.values():
        for _ in range(round(counts[grade] * random.uniform(0.6, 1.4))):
            centre = (DIAMETER * random.uniform(0.2, 0.8, 2)).astype(int).tolist()
            axes = random.integers(*radii, size=2).tolist()
            cv2.ellipse(gains, centre, axes, random.uniform(0, 180), 0, 360, gain, cv2.FILLED)
    return cv2.GaussianBlur(gains, (0, 0), 1)


if __name__ == "__main__":
    write_competition(Path(sys.argv[1]))
