"""A photograph's look: twelve numbers that depend more on the camera than on the eye."""

import cv2
import numpy as np

from aptos.imaging.pixels import Pixels

MARGIN = 0.277  # Leaves the middle square, which no camera clips.
BLURS = (0.7, 1.5, 3)

Look = list[float]


def look(crop: Pixels) -> list[float]:
    """Logarithms of the mean colour, and of the contrast in light and in colour at three scales."""
    margin = round(len(crop) * MARGIN)
    middle = crop[margin:-margin, margin:-margin].astype(np.float32)
    sharper = planes = cv2.cvtColor(middle, cv2.COLOR_RGB2YCrCb)
    numbers = [level + 1 for level in cv2.mean(middle)[:3]]
    for sigma in BLURS:
        softer = cv2.GaussianBlur(planes, (0, 0), sigma)
        numbers += [contrast + 0.02 for contrast in cv2.mean(cv2.absdiff(sharper, softer))[:3]]
        sharper = softer
    logarithms: list[float] = np.log(numbers).tolist()
    return logarithms
