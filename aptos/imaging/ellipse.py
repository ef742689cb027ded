"""Fitting an axis-aligned ellipse to the retina's edge. Each function gives [centre, radii]."""

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels

# Which points each trial ellipse passes through: one from each quarter of the edge.
TRIALS = (np.random.RandomState(0).random_sample((48, 4)) + np.arange(4)) / 4
ANGLES = np.linspace(0, 2 * np.pi, 180, endpoint=False)
RAYS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)
# Where along each ray the edge is looked for, as shares of the radius.
REACH = np.linspace(0.965, 1.025, 33)
SAMPLES = RAYS.T[..., None] * REACH
RIDGE = 1e-9 * np.eye(4)  # Keeps a degenerate system solvable.


class _Conics:
    """x² + a·y² + b·x + c·y + d = 0 is linear in a to d, so four points give one ellipse."""

    def __init__(self, points: Array, middle: Array, scale: float) -> None:
        self.middle, self.scale = middle, scale
        self.x, self.y = x, y = ((points - middle) / scale).T
        self.terms, self.target = np.stack([y * y, x, y, np.ones_like(x)], axis=1), -x * x

    def fit(self, weights: Array) -> Array:
        weighted = self.terms.T * weights * weights
        return np.linalg.solve(weighted @ self.terms + RIDGE, weighted @ self.target)

    def misses(self, conics: Array) -> Array:
        """How many pixels each point lies from each conic."""
        a, b, c, _ = conics.T[..., None]
        slope = np.hypot(2 * self.x + b, 2 * a * self.y + c) + 1e-9
        result: Array = np.abs(conics @ self.terms.T - self.target) / slope * self.scale
        return result

    def ellipse(self, conic: Array) -> Array | None:
        a, b, c, d = conic
        if a <= 0 or (square := b * b / 4 + c * c / (4 * a) - d) <= 0:
            return None
        centre = np.array([-b / 2, -c / (2 * a)]) * self.scale + self.middle
        return np.array([centre, np.sqrt([square, square / a]) * self.scale])


def fit_ellipse(edge: Array, middle: Array, scale: float) -> Array | None:
    """The ellipse that most of the edge agrees on, whatever notches and shadows do."""
    if len(edge) < 24:
        return None
    conics = _Conics(edge, middle, scale)
    picks = (TRIALS * len(edge)).astype(int)
    systems = conics.terms[picks] + RIDGE
    trials = np.linalg.solve(systems, conics.target[picks][..., None])[..., 0]
    conic = trials[np.minimum(conics.misses(trials), 1.5).sum(axis=1).argmin()]
    for _ in range(3):
        near = conics.misses(conic) < 1.5
        conic = conics.fit(near)
    return conics.ellipse(conic) if near.mean() >= 0.35 else None


def sharpen_ellipse(pixels: Pixels, centre: Array, radii: Array, low: Array, high: Array) -> Array:
    """Move a rough ellipse onto the steepest edge near it, inside the box from `low` to `high`.

    A crop that is off by half a pixel can move a score by a tenth of a grade. This finds the edge
    to a small part of a pixel, the same whatever border the photograph was given.
    """
    rough = ellipse = np.array([centre, radii])
    frame = np.array(pixels.shape[1::-1])
    # Rays stop short of a clip, but may run past an edge that is not one.
    clipped = (high - low) < 1.96 * radii
    low, high = np.where(clipped, low, 0) + 1, np.where(clipped, high, frame) - 1
    for _ in range(3):
        centre, radii = ellipse
        ends = centre + radii * RAYS * REACH[-1]
        room = np.minimum(*np.minimum(ends - low, high - ends).T)
        x, y = (radii[:, None, None] * SAMPLES + (centre - 0.5)[:, None, None]).astype(np.float32)
        light = cv2.remap(pixels, x, y, cv2.INTER_LINEAR).astype(np.float32) @ np.ones(3, "float32")
        steepness = np.square(np.square(light[:, 4:] - light[:, :-4])) + 1e-9
        reach = steepness @ REACH[2:-2] / steepness.sum(axis=1)
        trust = np.clip(room / radii.mean() * 30, 0, 1) * steepness.max(axis=1) ** 0.125
        if np.count_nonzero(trust > 1) < 16:
            return rough
        conics = _Conics(centre + radii * RAYS * reach[:, None], centre, radii.mean())
        weights = trust
        for _ in range(4):
            conic = conics.fit(weights)
            weights = trust / (1 + (conics.misses(conic) / (0.004 * radii.mean())) ** 2)
        found = conics.ellipse(conic)
        if found is None or np.abs(found - rough).max() > 0.04 * radii.mean():
            return rough
        ellipse = found
    return ellipse
