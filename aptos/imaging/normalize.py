"""Evening out illumination and contrast across a crop."""

import cv2
import numpy as np

from aptos.imaging.crop_settings import Normalization
from aptos.imaging.pixels import Pixels
from aptos.imaging.retina import retina_mask


def normalize(crop: Pixels, method: Normalization) -> Pixels:
    """What the network sees of a crop."""
    if method == "none":
        return crop
    mask = retina_mask(crop)
    if method == "graham":
        result = cv2.addWeighted(crop, 4, local_mean(crop, mask), -4, 128)
        return cv2.copyTo(result, mask, np.full_like(crop, 128))
    lab = cv2.cvtColor(crop, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.copyTo(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), mask, np.zeros_like(crop))


def local_mean(crop: Pixels, mask: Pixels) -> Pixels:
    """A Gaussian mean, sigma 1/32 of the width, of retina pixels alone: the rim gets no halo."""
    small = (32, 32)
    total, weight = (
        cv2.GaussianBlur(cv2.resize(part, small, interpolation=cv2.INTER_AREA), (0, 0), 0.9)
        for part in (crop.astype(np.float32), mask.astype(np.float32))
    )
    mean: Pixels = total / np.maximum(weight, 1e-4)[..., None]
    return cv2.convertScaleAbs(cv2.resize(mean, crop.shape[1::-1]))
