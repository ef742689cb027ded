"""Learning from lesion masks: as a second target, and as real lesions pasted into healthy eyes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.base.files import digest
from aptos.base.grades import LESIONS, UNKNOWN
from aptos.imaging.pixels import Pixels

# How much of a pixel, out of 255, a lesion covers to count in a target, and to be cut out.
COUNTS, TOUCHES = 50, 25
# A lesion is worth pasting if it changes green by this share, and spans at most this of the crop.
MIN_CONTRAST, MAX_SPAN = 0.09, 0.135
# For each kind: the gap that still joins two spots, in pixels; the scatter of the pasted ones, as
# a share of the crop; and the chance and the largest number of them in an eye of grade 2.
GAPS, SCATTER = (3, 3, 7, 3), (0.2, 0.2, 0.055, 0.2)
CHANCES, MOST = (0.85, 0.8, 0.45, 0.15), (6, 5, 5, 2)
MILD_SHARE = 0.3
# A model's own maps are less sure than masks, so they are raised by this factor to be targets.
# Below the second number they count as empty.
BOLDER, FAINT = 1.6, 0.02


@dataclass(frozen=True, eq=False)
class Marks:
    """A crop's masks. They are nearly empty, so only the pixels that are not are kept."""

    size: int
    places: Array
    cover: Pixels
    marked: tuple[bool, ...]

    @classmethod
    def of(cls, lesions: Pixels, marked: tuple[bool, ...]) -> Self:
        places = np.flatnonzero(lesions)
        return cls(len(lesions), places, lesions.ravel()[places], marked)

    def digest(self) -> str:
        return digest(self.places.tobytes() + self.cover.tobytes() + bytes(self.marked))

    def pixels(self) -> Pixels:
        lesions = no_lesions(self.size)
        lesions.ravel()[self.places] = self.cover
        return lesions


def no_lesions(size: int) -> Pixels:
    return np.zeros((size, size, len(LESIONS)), np.uint8)


def as_cells(lesions: Pixels | None, marked: tuple[bool, ...], cells: int) -> Array:
    """The target: whether each cell of the head's grid holds each lesion, if that is known."""
    if lesions is None:
        return np.full((cells, cells, len(LESIONS)), UNKNOWN)
    stride = -(-len(lesions) // cells)
    edges = np.arange(cells) * len(lesions) // cells
    most = cv2.dilate(lesions, np.ones((stride, stride), np.uint8), anchor=(0, 0))[edges][:, edges]
    return np.where(marked, most > COUNTS, UNKNOWN)


def guessed(chances: Array) -> Marks:
    """A model's lesion maps, as masks of its own grid."""
    sure = np.where(chances > FAINT, np.minimum(1, BOLDER * chances), 0)
    return Marks.of((255 * sure).astype(np.uint8), (True,) * len(LESIONS))


def unpack_guess(guess: Marks, is_mild: bool) -> Pixels:
    """Return predicted maps as an image. By definition, mild disease has only microaneurysms."""
    cells = guess.pixels()
    cells[..., 1:] *= not is_mild
    return cells


def as_chances(lesions: Pixels | None, marked: tuple[bool, ...], cells: int) -> Array:
    """`as_cells` for guessed maps, which keep their doubts."""
    if lesions is None:
        return as_cells(None, marked, cells)
    chances = cv2.resize(lesions, (cells, cells)) / 255
    return np.where(marked, chances, UNKNOWN)


@dataclass(frozen=True)
class _Cutting:
    """`gain` is the lesion over the retina that would be there without it."""

    gain: Array
    cover: Pixels


class Paster:
    """Holds the lesions of the masked crops, and pastes a few at a time."""

    def __init__(self, masked: Iterable[tuple[Pixels, Pixels]]) -> None:
        self.cuttings: list[list[_Cutting]] = [[] for _ in LESIONS]
        for crop, lesions in masked:
            for kind, cutting in _cut_out(crop, lesions):
                self.cuttings[kind].append(cutting)

    def __call__(self, healthy: Pixels, random: Generator) -> tuple[Pixels, Pixels, int]:
        """The crop with lesions, their masks, and its grade: 1 for microaneurysms alone, else 2."""
        counts = random.integers(1, np.add(MOST, 1))
        if random.random() < MILD_SHARE:
            counts[1:] = 0
        else:
            counts *= random.random(len(LESIONS)) < CHANCES
            counts[1] += 2 * (not counts[1:].any())
        size, crop, lesions = len(healthy), healthy.copy(), no_lesions(len(healthy))
        for kind, cuttings in enumerate(self.cuttings):
            centre = random.uniform(0.3, 0.7, 2)
            for _ in range(counts[kind] if cuttings else 0):
                cutting, turns = cuttings[random.integers(len(cuttings))], int(random.integers(4))
                gain, cover = np.rot90(cutting.gain, turns), np.rot90(cutting.cover, turns)
                corners = size * random.normal(centre, SCATTER[kind], (9, 2))
                if window := _on_retina(healthy, corners.astype(int), gain.shape):
                    crop[window] = (
                        (crop[window] * gain ** random.uniform(0.8, 1.3)).round().clip(1, 255)
                    )
                    lesions[window] = np.maximum(lesions[window], cover)
        present = np.array(cv2.sumElems(lesions)) > 0
        return crop, lesions, 2 if present[1:].any() else int(present[0])


def _on_retina(crop: Pixels, corners: Array, shape: tuple[int, ...]) -> tuple[slice, slice] | None:
    """The window at the first of these corners that lies well inside the retina."""
    for top, left in corners:
        window = np.s_[top : top + shape[0], left : left + shape[1]]
        central = np.hypot(top / len(crop) - 0.5, left / len(crop) - 0.5) < 0.4
        if central and crop[window].shape == shape and crop[window][..., 0].all():
            return window
    return None


def _cut_out(crop: Pixels, lesions: Pixels) -> Iterator[tuple[int, _Cutting]]:
    touched = (lesions > TOUCHES).view(np.uint8)
    holes = cv2.dilate(touched.max(axis=2), np.ones((3, 3), np.uint8))
    gain = (crop + np.float32(4)) / (cv2.inpaint(crop, holes, 3, cv2.INPAINT_TELEA) + np.float32(4))
    for kind, gap in enumerate(GAPS):
        spots = cv2.dilate(touched[..., kind].copy(), np.ones((gap, gap), np.uint8))
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(spots)
        for number, (left, top, width, height, _) in enumerate(boxes[1:], start=1):
            window = np.s_[top : top + height, left : left + width]
            own = (numbers[window] == number)[..., None]
            cutting = _Cutting(np.where(own, gain[window], 1), lesions[window] * own)
            plain = np.abs(cutting.gain[..., 1] - 1).max() > MIN_CONTRAST
            if plain and max(width, height) <= MAX_SPAN * len(crop) and crop[window][..., 0].all():
                yield kind, cutting
