"""Ways to ruin a photograph until its vessels are gone, and changes that should not matter."""

import cv2
import numpy as np


def as_bytes(pixels):
    return np.clip(pixels, 0, 255).astype(np.uint8)


def noise(pixels, sigma):
    return np.random.default_rng(0).normal(0, sigma, pixels.shape)


def blur(pixels, share):
    return cv2.GaussianBlur(pixels, (0, 0), share * len(pixels))


def recompress(pixels, quality):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, quality))[1], 1)


def pad(pixels, share, level=0):
    rows, columns = (round(share * side) for side in pixels.shape[:2])
    return np.pad(pixels, ((rows, rows), (columns, columns), (0, 0)), constant_values=level)


def caption(pixels):
    height, width = pixels.shape[:2]
    framed = np.pad(pixels, ((0, height // 8), (0, 0), (0, 0)))
    for text, row in (("OD 45", 0.05), ("Clinic 7   2024-03-01   flash 3", 1.09)):
        corner, scale = (width // 100, round(row * height)), height / 700
        cv2.putText(framed, text, corner, 0, scale, (255, 255, 255), max(1, height // 350))
    return framed


RUINED = {
    "blur, sigma 1.5% of the height": lambda pixels: blur(pixels, 0.015),
    "blur, sigma 3%": lambda pixels: blur(pixels, 0.03),
    "blur 2%, then noise": lambda pixels: as_bytes(blur(pixels, 0.02) + noise(pixels, 4)),
    "blur 2%, then JPEG 70": lambda pixels: recompress(blur(pixels, 0.02), 70),
    "shrunk to 20 pixels and back": lambda pixels: cv2.resize(
        cv2.resize(pixels, (20, 20), interpolation=cv2.INTER_AREA),
        pixels.shape[1::-1],
        interpolation=cv2.INTER_CUBIC,
    ),
    "5% of the light": lambda pixels: as_bytes(pixels * 0.05),
    "8 times the light": lambda pixels: as_bytes(pixels * 8.0),
    "white haze, 10% contrast": lambda pixels: as_bytes(pixels * 0.1 + 220),
    "grey haze, 8% contrast": lambda pixels: as_bytes(pixels * 0.08 + 110),
}

HARMLESS = {
    "black border of 10%": lambda pixels: pad(pixels, 0.1),
    "black border of 50%": lambda pixels: pad(pixels, 0.5),
    "grey border": lambda pixels: pad(pixels, 0.15, 90),
    "white border": lambda pixels: pad(pixels, 0.15, 255),
    "caption": caption,
}
