import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aptos.data.drawn import draw_eye
from aptos.imaging.companion import is_companion
from aptos.imaging.montage import MONTAGE_REASON
from aptos.imaging.preprocess import preprocess
from tests.helpers import dicom, drawn, photograph
from tests.test_decode import pillow, saved


def create_ring(count, radius):
    angles = 2 * np.pi * np.arange(count) / count
    return (radius * np.column_stack([np.cos(angles), np.sin(angles)])).tolist()


# The centre of each field, in field diameters.
LAYOUTS = {
    "2 in a row": [(0, 0), (0.5, 0)],
    "2 in a column": [(0, 0), (0, 0.4)],
    "2 on a diagonal": [(0, 0), (0.45, 0.1)],
    "3 in a row": [(-0.5, 0), (0.5, 0), (0, 0)],
    "3 in a triangle": create_ring(3, 0.3),
    "4": create_ring(4, 0.35),
    "5": [*create_ring(4, 0.5), (0, 0)],
    "6": [*create_ring(5, 0.5), (0, 0)],
    "7": [*create_ring(6, 0.5), (0, 0)],
    "9": [*create_ring(8, 0.5), (0, 0)],
}


def create_montage(field, centres, background=0):
    mask = cv2.erode((field.max(axis=2) > 25).astype(np.uint8), np.ones((7, 7)), borderValue=0) > 0
    corners = np.round(np.array(centres) * mask.any(axis=0).sum()).astype(int)
    corners += 10 - corners.min(axis=0)
    height, width = mask.shape
    canvas = np.full((*corners.max(axis=0)[::-1] + mask.shape + 10, 3), background, np.uint8)
    for left, top in corners:
        canvas[top : top + height, left : left + width][mask] = field[mask]
    return canvas


def draw_round_field():
    return next(eye for seed in range(20) if (eye := draw_eye(0, seed)).shape[:2] == (400, 400))


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_preprocess_refuses_montage_of_round_fields_by_shape(layout, background):
    montage = create_montage(draw_round_field(), LAYOUTS[layout], background)
    result = preprocess(pillow(montage, "JPEG", quality=90), [224])
    assert (result.status, result.reason) == ("ungradable", MONTAGE_REASON)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_preprocess_refuses_montage_of_real_clipped_fields_by_shape(layout):
    result = preprocess(create_montage(photograph(1), LAYOUTS[layout]), [224])
    assert (result.status, result.reason) == ("ungradable", MONTAGE_REASON)


@settings(max_examples=40)
@given(seed=st.integers(0, 1000), width=st.integers(300, 700), height=st.integers(300, 700))
def test_preprocess_accepts_single_field_at_any_aspect_ratio(seed, width, height):
    eye = draw_eye(seed % 5, seed)
    width = int(np.clip(width, 0.7 * height, 1.6 * height))
    assert preprocess(cv2.resize(eye, (width, height)), []).usable


@pytest.mark.parametrize("radius", [80, 130, 170])
def test_preprocess_does_not_take_two_shadows_for_montage(radius):
    eye = draw_round_field()
    for row in (0, 400):
        cv2.circle(eye, (200, row), radius, (0, 0, 0), cv2.FILLED)
    assert preprocess(eye, []).reason != MONTAGE_REASON


@pytest.mark.parametrize(
    ("tags", "expected_reason"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "MONTAGE", "COLOR"]}, MONTAGE_REASON),
        ({"ImageType": "MONTAGE"}, MONTAGE_REASON),
        ({"HorizontalFieldOfView": 133.0}, "a wide-field photograph"),
    ],
)
def test_preprocess_refuses_round_dicom_by_its_tags(tags, expected_reason):
    result = preprocess(saved(dicom(drawn(), PatientID="7", **tags)), [])
    assert (result.status, result.patient) == ("ungradable", "7")
    assert result.reason.startswith(expected_reason)
    assert not is_companion(result.reason)


@pytest.mark.parametrize("field_of_view", [None, 30.0, 45.0, 60.0])
@pytest.mark.parametrize("image_type", [None, ["DERIVED", "PRIMARY", "", "COLOR"]])
def test_preprocess_accepts_dicom_of_ordinary_field(field_of_view, image_type):
    dataset = dicom(drawn(), HorizontalFieldOfView=field_of_view, ImageType=image_type)
    assert preprocess(saved(dataset), []).usable
