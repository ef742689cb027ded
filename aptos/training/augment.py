"""Training augmentation: random changes to a crop that leave its grade unchanged."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.config import Augmentation
from aptos.imaging.pixels import Pixels
from aptos.imaging.retina import retina_mask
from aptos.training.camera_effects import (
    add_camera_effects,
    compress_jpeg,
    jitter_colour,
    reduce_resolution,
)

ZOOM_RANGE = (0.92, 1.12)
# Bilinear interpolation blurs by this variance, in squared pixels. Subtracting it with a filter
# keeps training images as sharp as graded ones, at a third of the cost of bicubic interpolation.
BILINEAR_VARIANCE = 1 / 6


@dataclass(frozen=True)
class Augmenter:
    """Thread-safe. The result depends only on the crop and the seed."""

    probabilities: Augmentation

    def __call__(self, crop: Pixels, seed: int) -> Pixels:
        return self.with_lesions(crop, None, seed)[0]

    def with_lesions(
        self, crop: Pixels, lesions: Pixels | None, seed: int
    ) -> tuple[Pixels, Pixels | None]:
        """Return the augmented crop, and `lesions` warped with it at their own resolution."""
        random, probabilities, width = (
            np.random.default_rng([seed, 1]),
            self.probabilities,
            len(crop),
        )
        # Filters mix the black border into the outermost pixels, which would mark the camera.
        mask = cv2.erode(retina_mask(crop), np.ones((5, 5), np.uint8), borderValue=0)
        if random.random() < probabilities.clip:
            mask = clip_retina(mask, random.uniform(0.72, 0.92))
        crop = add_camera_effects(crop, probabilities, random)
        if random.random() < probabilities.colour:
            crop = jitter_colour(crop, random)
        if random.random() < probabilities.compression:
            crop = compress_jpeg(crop, int(random.integers(80, 101)))
        if random.random() < probabilities.resolution:
            crop = reduce_resolution(crop, probabilities, random)
        variance = random.uniform(-0.5, 0.8) if random.random() < probabilities.sharpness else 0
        transform = _draw_transform(random)
        crop = _warp(_blur(crop, variance - BILINEAR_VARIANCE), transform, width, cv2.INTER_LINEAR)
        mask = _warp(mask, transform, width, cv2.INTER_NEAREST)
        if lesions is not None:
            lesions = _warp(lesions, transform, len(lesions), cv2.INTER_LINEAR)
            visible = cv2.resize(mask, lesions.shape[:2], interpolation=cv2.INTER_NEAREST_EXACT)
            lesions = cv2.copyTo(lesions, visible, np.zeros_like(lesions))
        # A value of 0 marks the pixels outside the retina.
        return cv2.copyTo(cv2.max(crop, np.ones_like(crop)), mask, np.zeros_like(crop)), lesions


def clip_retina(crop: Pixels, visible_fraction: float) -> Pixels:
    """Keep the middle `visible_fraction` of the height, as a camera with a short sensor does."""
    row_count = round(len(crop) * (1 - visible_fraction) / 2)
    clipped = crop.copy()
    clipped[:row_count] = clipped[len(crop) - row_count :] = 0
    return clipped


def _blur(image: Pixels, variance: float) -> Pixels:
    """Filter with a 3-tap kernel of `variance`. A negative variance sharpens."""
    kernel = np.array([variance / 2, 1 - variance, variance / 2], np.float32)
    return cv2.sepFilter2D(image, -1, kernel, kernel)


def _draw_transform(random: Generator) -> Array:
    """Return a 2 x 2 matrix of a random rotation, zoom and mirroring."""
    rotation = cv2.getRotationMatrix2D((0, 0), random.uniform(0, 360), random.uniform(*ZOOM_RANGE))
    return rotation[:, :2] * (1, -1 if random.random() < 0.5 else 1)


def _warp(image: Pixels, transform: Array, width: int, interpolation: int) -> Pixels:
    """Apply `transform` about the centre and resize to `width`, in one resampling."""
    linear = transform * width / len(image)
    translation = (width - 1) / 2 - linear.sum(axis=1) * (len(image) - 1) / 2
    matrix = np.column_stack([linear, translation])
    return cv2.warpAffine(image, matrix, (width, width), flags=interpolation)
