import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from aptos.imaging.companion import is_companion, is_monochrome_frame
from aptos.imaging.preprocess import preprocess
from tests.helpers import dicom, drawn, photograph
from tests.test_decode import pillow, saved


def convert_to_red_free(pixels):
    return np.repeat(pixels[..., 1:2], 3, axis=2)


def fill_retina(values):
    """Return a drawn frame with `values` as the grey levels of its retina."""
    mask = drawn().max(axis=2, keepdims=True) > 10
    return np.repeat(np.where(mask, values, 0).clip(0, 255).astype(np.uint8), 3, axis=2)


def create_noise(mean, deviation):
    return np.random.default_rng(0).normal(mean, deviation, (*drawn().shape[:2], 1))


MONOCHROME_FRAMES = {
    "grey RGB JPEG": lambda eye: pillow(convert_to_red_free(eye), "JPEG", quality=90),
    "one-channel PNG": lambda eye: pillow(eye[..., 1], "PNG", "L"),
    "green-only JPEG": lambda eye: pillow(eye * np.uint8([0, 1, 0]), "JPEG", quality=95),
    "untagged grey DICOM": lambda eye: saved(dicom(convert_to_red_free(eye))),
    "MONOCHROME2 DICOM": lambda eye: saved(dicom(eye[..., 1].copy())),
    "angiogram too dark to locate": lambda eye: saved(
        dicom(eye // 64, ImageType=["ORIGINAL", "PRIMARY", "", "FA"])
    ),
    "REDFREE as value 3": lambda eye: saved(
        dicom(eye, ImageType=["ORIGINAL", "PRIMARY", "REDFREE"])
    ),
}
FAILED_PHOTOGRAPHS = {
    "black": lambda: np.zeros_like(drawn()),
    "white": lambda: np.full_like(drawn(), 255),
    "underexposed": lambda: drawn() // 16,
    "underexposed and grey": lambda: convert_to_red_free(drawn()) // 12,
    "washed out": lambda: fill_retina(drawn()[..., 1:2] / 8 + 230),
    "blank disc": lambda: fill_retina(128),
    "sensor noise": lambda: fill_retina(create_noise(45, 4)),
    "defocused": lambda: cv2.GaussianBlur(drawn(), (0, 0), 12),
}


@pytest.mark.parametrize("name", MONOCHROME_FRAMES)
def test_preprocess_marks_monochrome_frame_as_companion(name):
    result = preprocess(MONOCHROME_FRAMES[name](drawn()), [])
    assert (result.status, result.quality) == ("ungradable", 0)
    assert is_companion(result.reason)
    assert is_monochrome_frame(result.reason)


@pytest.mark.parametrize("index", range(5))
def test_preprocess_marks_green_channel_of_real_photograph_as_companion(index):
    content = pillow(convert_to_red_free(photograph(index)), "JPEG", quality=95)
    assert is_monochrome_frame(preprocess(content, []).reason)


@pytest.mark.parametrize("name", FAILED_PHOTOGRAPHS)
def test_preprocess_does_not_mark_failed_photograph_as_companion(name):
    pixels = FAILED_PHOTOGRAPHS[name]()
    image_type = ["ORIGINAL", "PRIMARY", "", "COLOR"]
    for content in (pillow(pixels, "JPEG"), saved(dicom(pixels, ImageType=image_type))):
        result = preprocess(content, [])
        assert result.complaint
        assert not is_companion(result.reason)


def test_preprocess_marks_pdf_report_as_companion_but_not_as_frame():
    buffer = io.BytesIO()
    Image.new("RGB", (60, 80), "white").save(buffer, "PDF")
    report = dicom(drawn(), uid.EncapsulatedPDFStorage, EncapsulatedDocument=buffer.getvalue())
    del report.PixelData, report.SamplesPerPixel
    for content in (buffer.getvalue(), saved(report)):
        reason = preprocess(content, []).reason
        assert is_companion(reason)
        assert not is_monochrome_frame(reason)


def test_preprocess_does_not_mark_file_that_may_hold_colour_photograph_as_companion():
    contents = [b"PK\x03\x04 archive", b"", pillow(drawn(), "JPEG")[:3000]]
    contents += [saved(dicom(drawn(), kind)) for kind in (uid.VLEndoscopicImageStorage, "1.2.3.4")]
    for content in contents:
        result = preprocess(content, [])
        assert not result.usable
        assert not is_companion(result.reason)
