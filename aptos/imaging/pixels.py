"""Pixel arrays: the decoded picture, and bringing any depth and channel count to 8-bit RGB."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from aptos.base.arrays import Array

Pixels = Array
MAX_PIXELS = 100_000_000
NOT_FUNDUS = "not a colour fundus photograph"
# How a DICOM file starts: with its mark, after a preamble or not, or else with an early tag.
DICOM = re.compile(
    rb"(.{128})?DICM|\x02\0[\0-\x02]\0(UL|OB|UI)|\x08\0[\0\x05\x08\x16]\0.[\0SLI]", re.DOTALL
)


class UnreadableError(Exception):
    """The file is not a whole image. The message is the reason that users read."""


class NotFundusError(Exception):
    """The file is whole, but its header says that it holds something other than a photograph."""


@dataclass(frozen=True)
class Picture:
    """Upright 8-bit RGB pixels, `reduction` times smaller than the image in the file.

    `source` is that file. `plain_jpeg` says that it is a JPEG in RGB which needs no turning.
    """

    pixels: Pixels
    width: int
    height: int
    reduction: int = 1
    plain_jpeg: bool = False
    source: bytes = b""


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(
            f"{width} x {height} pixels is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def to_rgb(pixels: Pixels) -> Pixels:
    """Grey, RGB or either with alpha, at any depth, as 8-bit RGB. Transparency becomes black."""
    pixels = np.atleast_3d(pixels)
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise UnreadableError(f"pixels of shape {pixels.shape} are not height x width x channels")
    channels = 3 if pixels.shape[2] >= 3 else 1
    colour = to_bytes(pixels[..., :channels])
    if channels == 1:
        colour = cv2.cvtColor(colour, cv2.COLOR_GRAY2RGB)
    if pixels.shape[2] > channels:
        alpha = cv2.cvtColor(to_bytes(pixels[..., channels]), cv2.COLOR_GRAY2RGB)
        colour = cv2.multiply(colour, alpha, scale=1 / 255)
    return colour


def to_bytes(pixels: Pixels) -> Pixels:
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    top = float(pixels.max())
    if not np.isfinite(top) or pixels.min() < 0:
        raise UnreadableError("some pixels are negative or not finite")
    # Cameras put fewer bits into 16 without saying so. Multiples of 257 were 8 bits, widened.
    depths: tuple[int, ...] = (1, 8, 12, 16)
    if pixels.dtype == np.uint16:
        depths = (8, 10, 12, 14, 16) if (pixels[::7, ::7] % 257).any() else (16,)
    full = next((2**bits - 1 for bits in depths if top < 2**bits), top)
    if pixels.dtype not in (np.uint16, np.float32):
        pixels = pixels.astype(np.float32)
    return cv2.convertScaleAbs(pixels, alpha=255 / full)


def halve(pixels: Pixels) -> Pixels:
    """Average each 2 x 2 block, which OpenCV does far faster than any other shrinking."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


def shrink(pixels: Pixels, short_side: float) -> Pixels:
    """Halve as often as leaves the short side this long."""
    while min(pixels.shape[:2]) >= 2 * short_side:
        pixels = halve(pixels)
    return pixels


def rank(values: Array, share: float) -> float:
    """A percentile, by selection alone: several times faster than NumPy's on arrays this small."""
    index = int(share * values.size)
    return float(np.partition(values, index, axis=None)[index])


def brightest(pixels: Pixels) -> Pixels:
    """Each pixel's largest channel."""
    red, green, blue = cv2.split(pixels)
    return cv2.max(cv2.max(red, green), blue)
