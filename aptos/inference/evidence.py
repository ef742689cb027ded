"""Laying an evidence map over the photograph that it came from."""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.gate_view import GATE_SIZE
from aptos.imaging.pixels import Pixels
from aptos.imaging.retina import retina_mask
from aptos.inference.frame import in_frame
from aptos.inference.grader import Result

# Cyan differs from a retina's orange in lightness and on the blue-yellow axis, so all can see it.
TINT = (0, 255, 255)
FULL_STRENGTH_AT = 1.5


def evidence_in_frame(result: Result, width: int, height: int) -> Array:
    """What raised the score, from 0 to 1 at its peak, in the whole frame at this size."""
    retina = result.photograph.retina
    if result.evidence is None or retina is None:
        raise ValueError(f"{result.row['image']} was not graded, so it has no evidence map.")
    mask = retina_mask(result.photograph.crops[GATE_SIZE])
    heat = cv2.resize(result.evidence, mask.shape, interpolation=cv2.INTER_CUBIC).clip(0) * mask
    return in_frame(heat / max(heat.max(), 1e-12), retina, width, height)


def overlay(result: Result, picture: Pixels) -> Pixels:
    """`picture`, the whole frame at any size, tinted by the evidence. Low scores are fainter."""
    heat = evidence_in_frame(result, *picture.shape[1::-1])
    heat *= 0.7 * min(1.0, max(0.0, result.row["score"]) / FULL_STRENGTH_AT)
    tint = cv2.add(np.zeros_like(picture), np.array([*TINT, 0.0]))
    return cv2.blendLinear(picture, tint, 1 - heat, heat)
