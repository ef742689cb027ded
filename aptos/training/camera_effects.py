"""Augmentations that imitate cameras and healthy eyes, and that leave the grade unchanged.

Every full-size operation is one 8-bit OpenCV call, so that a few cores can supply a GPU.
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from aptos.base.arrays import Array
from aptos.config import Augmentation
from aptos.imaging.pixels import Pixels
from aptos.training.spots import add_drusen, add_dust, add_glints

# The smallest width after downscaling, as a fraction of the crop and in pixels.
MIN_SCALE, MIN_WIDTH = 0.29, 188
MIN_JPEG_QUALITY = 25
# The widths at which the smooth fields are computed.
CHOROID_WIDTH, HAZE_WIDTH = 112, 28
# A gain of 1 in an 8-bit field, and the standard deviation of the 8-bit noise texture.
UNIT_GAIN, TEXTURE_DEVIATION = 200, 32
LUMA = np.array([0.299, 0.587, 0.114])


def add_camera_effects(crop: Pixels, probabilities: Augmentation, random: Generator) -> Pixels:
    """Return `crop` with the effects of the eye, the lens and the sensor, in that order."""
    effects = (
        (add_drusen, probabilities.artefacts / 2),
        (_shift_tone, probabilities.pigment),
        (_add_choroid, probabilities.pigment / 2),
        (add_glints, probabilities.artefacts),
        (add_dust, probabilities.artefacts),
        (_add_haze, probabilities.artefacts),
        (_add_noise, probabilities.noise),
    )
    for effect, probability in effects:
        if random.random() < probability:
            crop = effect(crop, random)
    return crop


def jitter_colour(crop: Pixels, random: Generator) -> Pixels:
    """Change the brightness, contrast, saturation and hue, as one affine transform."""
    brightness, contrast, saturation, hue = random.uniform(
        (0.7, 0.7, 0.6, -0.19), (1.25, 1.3, 1.3, 0.19)
    )
    rotation, _ = cv2.Rodrigues(np.full(3, hue / np.sqrt(3)))
    matrix = contrast * rotation @ (saturation * np.eye(3) + (1 - saturation) * LUMA)
    offset = (1 - contrast) * (crop[::16, ::16].mean(axis=(0, 1)) @ LUMA)
    return cv2.transform(crop, brightness * np.column_stack([matrix, np.full(3, offset)]))


def reduce_resolution(crop: Pixels, probabilities: Augmentation, random: Generator) -> Pixels:
    """Return a smaller image, as a file that was resized and perhaps compressed would hold."""
    scale = random.uniform(np.clip(MIN_WIDTH / len(crop), MIN_SCALE, 1), 1)
    if random.random() < 1 / 3:  # An anti-aliasing filter; the other resizers have none.
        crop = cv2.GaussianBlur(crop, (3, 3), 0.35 / scale)
    interpolation = cv2.INTER_NEAREST_EXACT if random.random() < 1 / 3 else cv2.INTER_LINEAR
    width = round(scale * len(crop))
    crop = cv2.resize(crop, (width, width), interpolation=interpolation)
    if random.random() < probabilities.noise:
        crop = _add_noise(crop, random)
    if random.random() < 0.3:
        crop = compress_jpeg(
            crop, int(random.integers(MIN_JPEG_QUALITY if scale > 0.8 else 70, 101))
        )
    return crop


def compress_jpeg(crop: Pixels, quality: int) -> Pixels:
    """Return `crop` after one JPEG encoding at `quality`."""
    bgr = cv2.cvtColor(crop, cv2.COLOR_RGB2BGR)
    _, content = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR_RGB))


def draw_smooth_noise(width: int, cell_count: int | np.integer, random: Generator) -> Array:
    """Return a `width` x `width` x 1 field that interpolates `cell_count` normal samples a side."""
    samples = random.standard_normal((cell_count, cell_count), np.float32)
    return cv2.resize(samples, (width, width), interpolation=cv2.INTER_CUBIC)[..., None]


def _shift_tone(crop: Pixels, random: Generator) -> Pixels:
    """Apply a gain and a gamma to each channel."""
    gamma = np.exp(random.uniform(-0.25, 0.25) + random.uniform(-0.1, 0.1, 3))
    curves = (np.arange(256)[:, None] / 255) ** gamma * np.exp(random.uniform(-0.18, 0.1, 3))
    return cv2.LUT(crop, cv2.convertScaleAbs(curves[None], alpha=255))


def _add_choroid(crop: Pixels, random: Generator) -> Pixels:
    """Add the choroidal vessels that show through a lightly pigmented retina, mostly in red."""
    noise = draw_smooth_noise(CHOROID_WIDTH, random.integers(14, 40), random)
    ridges = np.exp(-random.uniform(4, 14) * noise**2) - 0.3
    depth = (0.7 + draw_smooth_noise(CHOROID_WIDTH, 4, random) / 2).clip(0, 1.5)
    colour = random.uniform(0.03, 0.13) * random.uniform((1, 0.4, 0.2), (1, 0.9, 0.7))
    gain = _expand_field(ridges * depth, UNIT_GAIN * colour, UNIT_GAIN, len(crop))
    return cv2.multiply(crop, gain, scale=1 / UNIT_GAIN)


def _add_haze(crop: Pixels, random: Generator) -> Pixels:
    """Blend in an uneven veil, as from glare or a cataract."""
    variation = draw_smooth_noise(HAZE_WIDTH, random.integers(3, 7), random)
    opacity = (variation * random.uniform(0.03, 0.15) + random.uniform(0, 0.25)).clip(0, 0.55)
    veil = random.uniform(90, 220) * random.uniform((1, 0.7, 0.5), 1)
    transmission = _expand_field(opacity, np.full(3, -255), 255, len(crop))
    return cv2.add(
        cv2.multiply(crop, transmission, scale=1 / 255), _expand_field(opacity, veil, 0, len(crop))
    )


def _expand_field(field: Array, colour: Array, offset: float, width: int) -> Pixels:
    """Return `field * colour + offset` as an 8-bit image of `width`."""
    channels = cv2.transform(field, np.column_stack([colour, np.full(3, float(offset))]))
    return cv2.resize(cv2.convertScaleAbs(channels), (width, width))


def _add_noise(crop: Pixels, random: Generator) -> Pixels:
    """Add sensor noise, from grey to coloured, and hot pixels, which resemble small lesions."""
    width = len(crop)
    noise_width = round(width / max(1, random.uniform(0, 2.5)))
    texture = _get_noise_texture(1 << width.bit_length())
    top, left = random.integers(len(texture) - noise_width + 1, size=2)
    coloured = random.random()
    mixing = coloured * np.eye(3) + (1 - coloured) * np.array([1, 0, 0])
    noise = cv2.transform(texture[top : top + noise_width, left : left + noise_width], mixing)
    weight = random.uniform(0.5, 4) / TEXTURE_DEVIATION
    crop = cv2.addWeighted(crop, 1, cv2.resize(noise, (width, width)), weight, -128 * weight)
    count = random.integers(2, 40) * (random.random() < 0.6)
    rows, columns = random.integers(width, size=(2, count))
    brightness = random.uniform(8, 40, (count, 1)) * random.uniform(0.3, 1, (count, 3))
    crop[rows, columns] = np.minimum(crop[rows, columns] + brightness, 255)
    return crop


@cache
def _get_noise_texture(width: int) -> Pixels:
    """A random window of one texture costs a twentieth of drawing new samples."""
    samples = np.random.default_rng(0).standard_normal((width, width, 3), np.float32)
    return (128.5 + TEXTURE_DEVIATION * samples).clip(0, 255).astype(np.uint8)
