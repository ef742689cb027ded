"""Spoiling a good crop as a photographer might, by so much that its fitness is known.

Each change runs from harmless to hopeless, so that the gate learns the amount and not the kind.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels
from aptos.training.camera_effects import compress_jpeg, draw_smooth_noise
from aptos.training.gate.strangers import SKIN

# Each is where a picture is last fit to clear an eye, where it no longer is, where plain disease
# can last be seen, and where nothing can.
Steps = tuple[float, float, float, float]
BLUR_SIGMA = (0.9, 1.7, 2.0, 3.0)
VEILED = (0.55, 0.75, 0.8, 0.9)
LIGHT_LOST = (255 - 36, 255 - 22, 255 - 20, 255 - 13)
COVERED = (0.2, 0.34, 0.65, 0.8)
# The retina finder takes what a black shadow leaves for a whole retina, and so hides its extent.
FADED = (0.07, 0.2, 0.65, 0.8)
CENTRE_COVERED = (0.45, 0.8, 2, 3)
QUALITY_LOST = (100 - 45, 100 - 25, 100 - 8, 100 - 3)
CENTRE = 0.35


@dataclass(frozen=True)
class Spoiled:
    light: Array
    fault: str
    seen: float
    clear: float


def _rated(light: Array, fault: str, *amounts: tuple[float, Steps]) -> Spoiled:
    clear = min(np.interp(amount, steps[:2], (1, 0)) for amount, steps in amounts)
    seen = min(np.interp(amount, steps[2:], (1, 0)) for amount, steps in amounts)
    return Spoiled(light, fault, float(seen), float(clear))


def _grid(like: Array, random: Generator) -> tuple[Array, Array]:
    """Each pixel's place, from -1 to 1, along a random direction and across it."""
    down, across = np.indices(like.shape[:2], np.float32)[..., None] * 2 / len(like) - 1
    turn = np.pi / 2 * (random.integers(4) + random.uniform(-0.5, 0.5) * random.random() ** 2)
    cosine, sine = float(np.cos(turn)), float(np.sin(turn))
    return cosine * across + sine * down, cosine * down - sine * across


def _covering(light: Array, fault: str, lost: Array, mask: Array, random: Generator) -> Spoiled:
    """By the share that is lost of what the camera shows."""
    centre = np.hypot(*_grid(light, random)) < CENTRE
    return _rated(
        light, fault, (lost[mask > 0].mean(), COVERED), (lost[centre].mean(), CENTRE_COVERED)
    )


def _smeared(light: Array, mask: Array, sigma: float) -> Array:
    """Blurred without the black around it."""
    total, weight = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (light * mask, mask))
    smeared: Array = total / np.maximum(weight, 1e-3)[..., None]
    return smeared


def blur(light: Array, mask: Array, random: Generator) -> Spoiled:
    sigma = float(np.exp(random.uniform(np.log(0.5), np.log(12))))
    return _rated(_smeared(light, mask, sigma), "blur", (sigma, BLUR_SIGMA))


def fog(light: Array, mask: Array, random: Generator) -> Spoiled:
    share, sigma = 1 - 0.65 * random.random() ** 1.3, random.uniform(0.3, 1.2)
    own = (
        _smeared(light, mask, 8) if random.random() < 0.5 else light[mask[..., 0] > 0].mean(axis=0)
    )
    grey = random.random() ** 2
    veil: Array = (1 - grey) * own + grey * random.uniform(90, 240)
    if own.ndim == 3:
        veil = cv2.blur(veil, (15, 15))
    light = (1 - share) * _smeared(light, mask, sigma) + share * veil
    return _rated(light, "blur", (share + 0.1 * (sigma - 0.7), VEILED))


def _level(light: Array, mask: Array, channel: int) -> float:
    return float(light[..., channel][mask[..., 0] > 0].mean())


def rate_light(light: Array, mask: Array) -> Spoiled:
    return _rated(light, "dark", (255 - _level(light, mask, 0), LIGHT_LOST))


def darken(light: Array, mask: Array, random: Generator) -> Spoiled:
    return rate_light(light * (random.uniform(4, 55) / _level(light, mask, 0)), mask)


def overexpose(light: Array, mask: Array, random: Generator) -> Spoiled:
    light = light * (random.uniform(150, 480) / _level(light, mask, 1))
    return _covering(light, "glare", light[..., 1:2] > 250, mask, random)


def cover(light: Array, mask: Array, random: Generator) -> Spoiled:
    """A shadow, an eyelid or a glare, from one side, in the middle or all round."""
    along, across = _grid(light, random)
    distance = np.hypot(along - random.uniform(0, 0.35) ** 2 * 4, across * random.uniform(0.8, 1.2))
    depth = [
        along - random.uniform(-0.75, 0.8) + random.uniform(-0.4, 0.4) * across**2,
        along - random.uniform(-0.3, 0.3) + random.uniform(-0.1, 0.1) * across**2,
        random.uniform(0.15, 0.9) - distance,
        distance - random.uniform(0.4, 1.1),
    ][random.integers(4)] + random.uniform(0, 0.1) * draw_smooth_noise(len(light), 5, random)
    opacity = (
        random.uniform(0.25, 0.5) if random.random() < 0.15 else min(1, random.uniform(0.93, 1.1))
    )
    veil = opacity * (1 + np.tanh(depth * float(np.exp(random.uniform(1, 3.5))))) / 2
    kind = str(random.choice(["shadow", "lid", "glare"], p=(0.5, 0.3, 0.2)))
    colour = {
        "shadow": random.uniform(0, 22, 3) * random.integers(2),
        "lid": np.multiply(SKIN, random.uniform(0.35, 1.2)) * random.uniform(0.85, 1.1, 3),
        "glare": random.uniform((215, 200, 150), (270, 270, 260)),
    }[kind].astype(np.float32)
    shading = 1 + random.uniform(0, 0.07) * draw_smooth_noise(
        len(light), random.integers(3, 10), random
    )
    light = light + veil * (colour * shading - light)
    fault = "glare" if kind == "glare" else "hidden"
    return _covering(light, fault, veil > 0.55, mask, random)


def fade(light: Array, mask: Array, random: Generator) -> Spoiled:
    """One side goes black, as when the pupil's edge is in the way."""
    along, across = _grid(light, random)
    edge = random.uniform(-0.3, 0.3) if random.random() < 0.7 else random.uniform(0.3, 1)
    depth = along - edge + random.uniform(-0.65, 0.65) ** 3 * across**2
    veil = (1 + np.tanh(depth * random.uniform(3, 14))) / 2
    return _rated(light * (1 - veil), "hidden", ((veil[mask > 0] > 0.9).mean(), FADED))


def cut(light: Array, mask: Array, random: Generator) -> Spoiled:
    """A straight edge, as where the frame ends or the retina finder takes a shadow for it."""
    whole = mask.copy()
    np.rot90(mask, int(random.integers(4)))[: int(len(mask) * random.uniform(0.05, 0.6))] = 0
    return _covering(light, "hidden", 0.85 * (mask == 0), whole, random)


def compress(crop: Pixels, random: Generator) -> Spoiled:
    """As a JPEG of a retina 300 to 900 pixels across. The crop keeps its size."""
    quality = int(random.integers(3, 28) if random.random() < 0.6 else random.integers(28, 90))
    side = int(300 * 3 ** (random.random() ** 2))
    saved = compress_jpeg(cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC), quality)
    light = cv2.resize(saved, crop.shape[:2], interpolation=cv2.INTER_LINEAR)
    return _rated(light, "compression", (100 - quality, QUALITY_LOST))


SPOILERS = (*[blur, fog, fade] * 3, *[cover] * 4, darken, overexpose, cut)
