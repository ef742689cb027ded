"""A photograph's fingerprint: its pattern of vessels, which survives resizing and re-encoding."""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels

SIDE = 32
BYTES = SIDE * SIDE // 8
# Copies differ in fewer of the 1,024 bits than this. Two eyes on one camera come as close as 260.
NEAR = 200
# Neighbouring cells agree with each other, so they are dealt to different bytes.
SCATTER = np.arange(SIDE * SIDE) * 397 % (SIDE * SIDE)
_BIT_OF_CELL = np.argsort(SCATTER).reshape(SIDE, SIDE)
# The source of each bit: unchanged, mirrored left to right, top to bottom, and both.
MIRROR_PERMUTATIONS = [
    np.flip(_BIT_OF_CELL, axes).ravel()[SCATTER] for axes in ((), (1,), (0,), (0, 1))
]


def fingerprint(crop: Pixels) -> bytes:
    margin = round(len(crop) * 0.18)  # The middle square, which no camera clips.
    green = crop[margin:-margin, margin:-margin, 1].astype(np.float32)
    cells = cv2.resize(green, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    darker = cv2.GaussianBlur(cells, (0, 0), 0.7) < cv2.GaussianBlur(cells, (0, 0), 1.2)
    return np.packbits(darker.ravel()[SCATTER]).tobytes()


def as_words(fingerprints: bytes) -> Array:
    """Joined fingerprints, one a row."""
    return np.frombuffer(fingerprints, np.uint64).reshape(-1, BYTES // 8)


def add_mirror_images(words: Array) -> Array:
    """Return shape (4, rows, words): each fingerprint, and those of its image mirrored each way.

    The crop and the grid are symmetric, so mirroring an image only permutes its bits.
    """
    bits = np.unpackbits(words.view(np.uint8), axis=1)
    packed = [np.packbits(bits[:, permutation], axis=1) for permutation in MIRROR_PERMUTATIONS]
    return np.ascontiguousarray(packed).view(np.uint64)


def distance(one: Array, other: Array) -> Array:
    bits: Array = np.bitwise_count(one ^ other).sum(axis=-1, dtype=np.uint16)
    return bits
