"""What the gate sees of a crop: for each cell of a coarse grid, its colour and kinds of detail.

Measuring these at full size costs less than a network that would have to learn them.
"""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels

GATE_SIZE, CELLS, MEASURES = 224, 28, 16
# Filters reach this many pixels, so nearer to the crop's edge they would measure the edge.
MARGIN, NEIGHBOURS = np.ones((11, 11), np.uint8), np.ones((3, 3), np.uint8)
POOLING = np.repeat(np.eye(CELLS, dtype=np.float32), GATE_SIZE // CELLS, axis=0) * CELLS / GATE_SIZE


def gate_view(crop: Pixels) -> Array:
    """For a crop of `GATE_SIZE`. Amounts are on a log scale, and no flip or turn changes one."""
    planes = cv2.split(crop)
    inner = cv2.erode((planes[0] > 0).view(np.uint8), MARGIN, borderValue=0).astype(np.float32)
    red, green, blue = (plane.astype(np.float32) for plane in planes)
    fine = cv2.GaussianBlur(green, (5, 5), 1)
    thin = (cv2.GaussianBlur(fine, (9, 9), 1.8) - fine) * inner
    across, down = (cv2.Sobel(fine, -1, *way, ksize=1) * inner for way in ((1, 0), (0, 1)))
    sideways, upways = _cells(across * across), _cells(down * down)
    slant = np.hypot(sideways - upways, 2 * _cells(across * down))
    amounts = [
        _cells(cv2.absdiff(green, fine) * inner),  # Grain.
        np.sqrt(_cells(np.maximum(thin, 0) * thin)),  # Dark lines and dots.
        np.sqrt(_cells(np.minimum(thin, 0) * thin)),  # Light ones.
        np.sqrt(slant),  # Slopes that run one way, as along a vessel.
        np.sqrt(np.abs(sideways + upways - slant)),  # The others.
        # A retina has less detail in these than in green. Skin has as much.
        *(_cells(cv2.absdiff(one, cv2.boxFilter(one, -1, (5, 5))) * inner) for one in (red, blue)),
    ]
    # Hard compression leaves patches of exactly one brightness, or one colour.
    level = [_cells(_is_level(one) * inner) for one in (planes[1], planes[0] - planes[1])]
    colours = np.array([_cells(one) for one in (red, green, blue)])
    return np.dstack(
        [
            *np.log(np.array(amounts) + 0.1),
            *(4 * np.array(level)),
            *(colours / 64),
            *(np.log(colours[:2] + 2) - 4),
            np.log(np.ptp(colours, axis=0) + 0.5) / 2,
            _cells(inner),
        ]
    )


def _cells(plane: Array) -> Array:
    rows = plane.reshape(CELLS, -1, GATE_SIZE).sum(axis=1)
    means: Array = rows @ POOLING * np.float32(CELLS / GATE_SIZE)
    return means


def _is_level(plane: Pixels) -> Array:
    level: Array = cv2.dilate(plane, NEIGHBOURS) == cv2.erode(plane, NEIGHBOURS)
    return level
