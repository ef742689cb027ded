"""Telling the cameras of a set apart, also where all of its pictures were resized alike."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.preprocess import Photograph

# One camera's retinas differ from its usual one by less than this share, across and down.
TOLERANCE = 0.08
# A framing with fewer pictures than this, or than this share, is no camera of its own.
LEAST_IMAGES, LEAST_SHARE = 10, 0.03


def name_cameras(photographs: Sequence[Photograph]) -> list[str]:
    """The frame size. Where one size holds clearly different framings, they are numbered."""
    names = [one.camera for one in photographs]
    sizes: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for row, one in enumerate(photographs):
        if one.retina:
            sizes[one.camera][row] = one.retina.radius_x, one.retina.radius_y
    for size, radii in sizes.items():
        if max(numbers := _framings(list(radii.values()))):
            for row, number in zip(radii, numbers, strict=True):
                names[row] = f"{size}, camera {number + 1}"
    return names


def _framings(radii: list[tuple[float, float]]) -> list[int]:
    """For each retina, the nearest of the usual shapes, which are numbered from the commonest."""
    shapes, usual = np.log(radii) / TOLERANCE, list[Array]()
    left = shapes
    while len(left):
        ((commonest, _),) = Counter(map(tuple, (2 * left).round() / 2)).most_common(1)
        near = np.abs(left - commonest).max(axis=1) <= 1
        if usual and near.sum() < max(LEAST_IMAGES, LEAST_SHARE * len(shapes)):
            break
        usual.append(left[near].mean(axis=0))
        left = left[~near]
    nearest: list[int] = np.abs(shapes[:, None] - usual).max(axis=2).argmin(axis=1).tolist()
    return nearest
