"""Augmentations that draw spots which resemble diabetic lesions but are not: hard negatives."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels


def add_dust(crop: Pixels, random: Generator) -> Pixels:
    """Draw dust shadows. They darken all channels equally, whereas blood darkens green most."""
    crop = crop.copy()
    for _ in range(random.integers(1, 8)):
        radius = _draw_radius(crop, 0.002, 0.006 if random.random() < 0.7 else 0.04, random)
        gain = -random.uniform(0.03, 0.2)
        _draw_spot(crop, random.uniform(0.1, 0.9, 2), _draw_profile(radius, random), gain, 0)
    return crop


def add_glints(crop: Pixels, random: Generator) -> Pixels:
    """Draw bluish-white reflections of the flash. The first lies near the optical axis."""
    crop = crop.copy()
    for index in range(random.integers(1, 4)):
        centre = random.uniform(0.1, 0.9, 2) if index else random.normal(0.5, 0.06, 2)
        profile = _draw_profile(_draw_radius(crop, 0.005, 0.045, random), random)
        colour = random.uniform(6, 45) * random.uniform((0.5, 0.8, 0.9), (1, 1, 1.4))
        _draw_spot(crop, centre, profile, 0, colour)
    return crop


def add_drusen(crop: Pixels, random: Generator) -> Pixels:
    """Draw a cluster of drusen: round, pale yellow, and with softer edges than hard exudates."""
    crop = crop.copy()
    centre, scatter = random.normal(0.5, 0.08, 2), random.uniform(0.03, 0.12)
    colour = random.uniform(0.06, 0.2) * random.uniform((0.45, 1, 0.4), (0.8, 1, 1))
    profile = _draw_profile(_draw_radius(crop, 0.003, 0.011, random), random, ring_probability=0)
    for _ in range(random.integers(3, 24)):
        _draw_spot(
            crop, random.normal(centre, scatter), profile, colour * random.uniform(0.4, 1), 0
        )
    return crop


def _draw_radius(crop: Pixels, low: float, high: float, random: Generator) -> float:
    """Return a log-uniform radius in pixels. `low` and `high` are fractions of the crop's width."""
    return max(0.8, len(crop) * low * float((high / low) ** random.random()))


def _draw_profile(radius: float, random: Generator, ring_probability: float = 0.25) -> Array:
    """Return the opacity of a soft disc or ring, with a trailing axis for the channels."""
    extent = int(1.7 * radius) + 1
    offsets = np.arange(-extent, extent + 1, dtype=np.float32) / radius
    distance = np.hypot(offsets, offsets[:, None])[..., None]
    is_ring = radius > 3 and random.random() < ring_probability
    profile: Array = np.exp(
        -((4 * (distance - 1)) ** 2 if is_ring else distance ** random.uniform(2, 4))
    )
    return profile


def _draw_spot(
    crop: Pixels, centre: Array, profile: Array, gain: ArrayLike, offset: ArrayLike
) -> None:
    """Add `profile * (gain * crop + offset)` in place. `centre` is a fraction of the width."""
    width = len(profile)
    top, left = (min(max(0, int(len(crop) * x - width / 2)), len(crop) - width) for x in centre)
    window = crop[top : top + width, left : left + width]
    window[:] = (window + profile * np.add(np.multiply(window, gain), offset) + 0.5).clip(0, 255)
