"""The quality gate: how fit a crop is for grading, and what the photographer should change.

It looks only at the standard crop, so the camera's size and border play no part.
`aptos.training.gate` makes its network, and docs/quality.md has its rates.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.companion import MONOCHROME_REASON
from aptos.imaging.gate_view import GATE_SIZE, gate_view
from aptos.imaging.pixels import NOT_FUNDUS, Pixels, rank
from aptos.imaging.retina import retina_mask
from aptos.imaging.shipped import STARTER, SmallNetwork

GATE = SmallNetwork(STARTER / "gate.onnx")
# Clearing an eye needs a quality above the strictness. Grading it at all needs this share of that.
STRICTNESS, TO_GRADE = 0.75, 0.4
FAULTS = {
    "blur": "blurred or hazy: focus on the retina, and clean the lens",
    "dark": "too dark: raise the flash, or widen the pupil",
    "glare": "washed out: lower the flash, or move the camera until the glare goes",
    "hidden": "part of the retina is hidden: lift the eyelid, and centre the camera on the pupil",
    "compression": "compressed too hard: export the photograph again at a higher quality",
}
# The network answers these three questions, and then ranks the faults.
QUESTIONS = ("is a fundus", "shows enough to find plain disease", "shows enough to clear the eye")
# Below this roundness, an ellipse is doubted if this share of the crop's rim is black, which is to
# have less than this share of the light in the middle.
SQUASHED, LOST_RIM, BLACK_RIM = 0.92, 0.1, 0.25
RIM = np.ones((7, 7), np.uint8)
HALF_SEEN = 0.5
# In a monochrome frame, red and blue differ from green by at most `GREY_TOLERANCE` of its level,
# or stay below `GREEN_ONLY_RATIO` of it. Outside `MONOCHROME_LEVELS` it is a failed exposure.
GREY_TOLERANCE, GREEN_ONLY_RATIO, MONOCHROME_LEVELS = 0.04, 0.4, (24, 215)
# Contrast at the scale of vessels, as a multiple of the pixel noise and as a fraction of the level.
MIN_SIGNAL_TO_NOISE, MIN_VESSEL_CONTRAST = 0.5, 0.008


@dataclass(frozen=True)
class Quality:
    """`value` is 0 only for what is no fundus. `fault` is the likeliest one, however slight."""

    value: float
    fault: str


def assess(crop: Pixels, roundness: float) -> Quality:
    """For a crop of `GATE_SIZE`, and its retina's shorter diameter over its longer in the frame."""
    if _is_monochrome_retina(crop):
        return Quality(0, MONOCHROME_REASON)
    quality = read_answers(GATE(gate_view(crop)))
    if quality.value > HALF_SEEN and roundness < SQUASHED and _rim_is_lost(crop):
        return Quality(HALF_SEEN, FAULTS["hidden"])
    return quality


def _is_monochrome_retina(crop: Pixels) -> bool:
    """Return whether `crop` is a grey or green-only frame that shows a retina.

    A black, blank or washed-out colour photograph is grey too. So the frame must be well exposed,
    and have detail at the scale of vessels.
    """
    samples = crop[::8, ::8][crop[::8, ::8, 0] > 0].astype(np.float32)
    if not len(samples):
        return False
    green, red_and_blue = samples[:, 1:2], samples[:, ::2]
    level = rank(green, 0.5)
    is_grey = rank(np.abs(red_and_blue - green), 0.95) <= GREY_TOLERANCE * level
    is_green = rank(red_and_blue / green, 0.95) <= GREEN_ONLY_RATIO
    if not (is_grey or is_green) or not MONOCHROME_LEVELS[0] <= level <= MONOCHROME_LEVELS[1]:
        return False
    middle = slice(GATE_SIZE // 4, -GATE_SIZE // 4)
    patch = crop[middle, middle, 1].astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(patch, (0, 0), sigma) for sigma in (1, 1.5, 4))
    signal, noise = (medium - coarse).std(), (patch - fine).std()
    return bool(signal > max(MIN_SIGNAL_TO_NOISE * noise, MIN_VESSEL_CONTRAST * level))


def _rim_is_lost(crop: Pixels) -> bool:
    """A squashed frame gives an ellipse with an edge all round.

    What a shadow leaves of a round retina can pass for one too, and then the crop does not show how
    much is gone. But it fades to black on one side.
    """
    shown, middle = retina_mask(crop), slice(GATE_SIZE // 4, -GATE_SIZE // 4, 4)
    rim = crop[..., 0][shown > cv2.erode(shown, RIM, borderValue=0)]
    return bool((rim < BLACK_RIM * np.median(crop[middle, middle, 0])).mean() > LOST_RIM)


def read_answers(logits: Array) -> Quality:
    fundus, seen, clear = (1 + np.tanh(logits[: len(QUESTIONS)] / 2)) / 2
    if not fundus > 0.5:
        return Quality(0, NOT_FUNDUS)
    fault = list(FAULTS.values())[logits[len(QUESTIONS) :].argmax()]
    return Quality(max(0.001, round(float(fundus * (seen + clear)) / 2, 3)), fault)


def why_no_retina(pixels: Pixels) -> str:
    darkest, brightest = np.percentile(pixels[::4, ::4].max(axis=2), (5, 95))
    if brightest < 20:
        return FAULTS["dark"]
    return "washed out or blank" if darkest > 235 else f"{NOT_FUNDUS}: no round retina was found"
