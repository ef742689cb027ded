"""The lesions that a model finds: counted on its own grid, and drawn finely on request."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.base.grades import LESIONS, Lesion
from aptos.imaging.gate_view import GATE_SIZE
from aptos.imaging.normalize import normalize
from aptos.imaging.pixels import Pixels
from aptos.imaging.preprocess import Photograph
from aptos.imaging.retina import crop_retina, retina_mask
from aptos.imaging.shipped import STARTER, as_planes
from aptos.inference.engines import onnx_session
from aptos.inference.frame import in_frame, placement
from aptos.inference.predictions import Row

# It sees a larger crop beside the model's cells, and says which pixels are the lesion.
TRACER = STARTER / "tracer.onnx"
FINE_SIZE = 896
LARGEST_MAP = 2048
# A cell holds a lesion from this probability on.
FOUND = 0.5
# The tracer sees logits from -8 to 4 as bytes.
LOWEST_LOGIT, LOGIT_RANGE = -8, 12
# It sees colours as the logarithms of ratios, with this much light added to both sides.
RATIO_GAIN, DARK = 110, 12


@dataclass(frozen=True)
class Findings:
    """`chances` is a model's grid over the crop, with a channel for every kind of lesion.

    `kinds` are those that it has learned. Every probability is multiplied by `belief`.
    """

    photograph: Photograph
    chances: Array
    kinds: Sequence[Lesion]
    belief: float = 1.0

    def columns(self) -> Row:
        """Cells that touch are one lesion. An area is a percentage of the retina in view."""
        shown, row = self._shown, Row()
        for kind in self.kinds:
            cells = self._found(kind)
            row[f"{kind}_count"] = cv2.connectedComponents(cells)[0] - 1
            row[f"{kind}_area"] = round(float(100 * (shown * cells).sum() / shown.sum()), 2)
        return row

    def outlines(self, width: int, height: int) -> dict[Lesion, list[Array]]:
        """A polygon round each lesion that is counted, in the whole frame at this size."""
        assert self.photograph.retina
        size, polygons = 4 * len(self.chances), {}
        matrix = placement(self.photograph.retina, size, width, height)
        for kind in self.kinds:
            cells = self._found(kind).repeat(4, 0).repeat(4, 1)
            rounded = cv2.dilate(cells, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
            contours, _ = cv2.findContours(rounded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
            polygons[kind] = [one[:, 0] @ matrix[:, :2].T + matrix[:, 2] for one in contours]
        return polygons

    def maps(self) -> dict[str, Array]:
        """Each pixel's probability, over the whole frame. This costs a pass of the tracer."""
        photograph, retina = self.photograph, self.photograph.retina
        assert retina
        assert photograph.preview is not None
        crop = crop_retina(photograph.preview, retina, FINE_SIZE)
        logits = trace(crop, self.chances)
        fine = cv2.copyTo(self.belief / 2 * (1 + np.tanh(logits / 2)), retina_mask(crop))
        frame = np.array([photograph.width, photograph.height])
        scale = min(1, FINE_SIZE / retina.diameter(*frame), LARGEST_MAP / frame.max())
        placed = in_frame(fine, retina, *(frame * scale).round().astype(int).tolist())
        return {kind: placed[..., LESIONS.index(kind)] for kind in self.kinds}

    def _found(self, kind: Lesion) -> Pixels:
        likely = self.belief * self.chances[..., LESIONS.index(kind)] >= FOUND
        return np.asarray(likely & (self._shown > 0), np.uint8)

    @cached_property
    def _shown(self) -> Array:
        """The share of each cell that is retina."""
        mask = retina_mask(self.photograph.crops[GATE_SIZE]).astype(np.float32)
        return cv2.resize(mask, self.chances.shape[:2], interpolation=cv2.INTER_AREA)


def belief_in_lesions(score: float, mild_from: float) -> float:
    """In an eye that looks healthy as a whole, a single spot is more likely dust than disease."""
    return min(1.0, max(0.0, score) / max(mild_from, 0.1)) ** 2


# Not OpenCV, as for the gate: its version 4 gets this network wrong without a word.
_session = cache(onnx_session)


def trace(crop: Pixels, chances: Array, tracer: Path = TRACER) -> Array:
    """Each pixel's logits, for a crop of `FINE_SIZE`."""
    (batch,) = _session(tracer).run(None, {"images": as_planes(tracer_view(crop, chances))})
    logits: Array = batch[0]
    return logits


def tracer_view(crop: Pixels, chances: Array) -> Pixels:
    """The crop's local contrast, its colours beside the whole retina's, and each lesion's cells.

    Local contrast alone would flatten the inside of a large lesion.
    """
    chances = chances.clip(1e-6, 1 - 1e-6)
    logits = (np.log(chances / (1 - chances)) - LOWEST_LOGIT) / LOGIT_RANGE
    cells = cv2.resize((255 * logits.clip(0, 1)).astype(np.uint8), crop.shape[:2])
    usual = np.array(cv2.mean(crop, retina_mask(crop))[:3]) + DARK
    ratios = np.log((np.arange(256)[:, None] + DARK) / usual)
    colours = cv2.LUT(crop, (128 + RATIO_GAIN * ratios[None]).clip(0, 255).astype(np.uint8))
    return cv2.merge([normalize(crop, "graham"), colours, cells])
