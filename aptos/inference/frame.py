"""From a map that covers the crop to the photograph's own frame."""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.retina import Retina


def placement(retina: Retina, size: int, width: int, height: int) -> Array:
    """The affine matrix from the pixels of a crop of `size` to those of a frame of this size."""
    frame = np.array([width, height])
    radii = np.array([retina.radius_x, retina.radius_y]) * frame
    scale = 2 * radii / size
    shift = np.array([retina.centre_x, retina.centre_y]) * frame - radii + (scale - 1) / 2
    return np.column_stack([np.diag(scale), shift])


def in_frame(on_crop: Array, retina: Retina, width: int, height: int) -> Array:
    """Whatever the crop leaves out is 0."""
    across = round(2 * max(retina.radius_x * width, retina.radius_y * height))
    if across < 0.8 * len(on_crop):
        on_crop = cv2.resize(on_crop, (across, across), interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(on_crop, placement(retina, len(on_crop), width, height), (width, height))
