from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from aptos.data.duplicates import duplicate_groups
from aptos.imaging.normalize import normalize
from aptos.imaging.preprocess import preprocess
from aptos.imaging.retina import Retina, crop_retina, find_retina, retina_mask
from benchmarks.degrade import HARMLESS, as_bytes, noise
from tests.helpers import drawn, photograph


@cache
def texture():
    """Real retina, with no border of its own, to fill shapes whose geometry is known."""
    return photograph(5)[60:300, 140:380]


@settings(max_examples=150)
@given(
    radius=st.integers(80, 400),
    squash=st.floats(0.6, 1),
    shown=st.floats(0.7, 1.2),
    margins=st.tuples(st.floats(0, 0.8), st.floats(0, 0.8)),
    light=st.floats(0.25, 1),
    border=st.sampled_from([0, 12, 70, 255]),
    grain=st.sampled_from([0, 2, 6]),
    text=st.booleans(),
)
def test_the_ellipse_is_found_wherever_it_lies(
    radius, squash, shown, margins, light, border, grain, text
):
    across, height = radius * squash, round(2 * radius * shown)
    width = round(across * (2 + sum(margins)))
    centre = across * (1 + margins[0]), height / 2
    rows, columns = np.mgrid[:height, :width] + 0.5
    inside = np.hypot((columns - centre[0]) / across, (rows - centre[1]) / radius) <= 1
    frame = np.where(inside[..., None], cv2.resize(texture(), (width, height)) * light, border)
    frame = as_bytes(frame + noise(frame, grain))
    if text:
        cv2.putText(frame, "OD 45", (2, height // 16), 0, radius / 350, (250, 250, 250))
    found = find_retina(frame)
    measured = np.array([found.centre_x, found.centre_y, found.radius_x, found.radius_y])
    expected = np.array([*centre, across, radius])
    assert measured * [width, height, width, height] == pytest.approx(expected, abs=0.035 * radius)


@given(
    arrays(
        st.sampled_from([np.uint8, np.uint16, np.float32]),
        array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=40),
    )
)
def test_no_small_array_raises_or_passes(pixels):
    found = preprocess(pixels, [64])
    assert found.status != "usable"
    assert found.reason


@pytest.mark.parametrize("change", HARMLESS)
def test_borders_and_captions_leave_the_score_alone(change, grader):
    for index in range(0, 80, 8):
        pixels = photograph(index)
        changed = grader.grade(HARMLESS[change](pixels)).row["score"]
        assert changed == pytest.approx(grader.grade(pixels).row["score"], abs=0.1)


def test_a_squashed_frame_gives_a_round_crop():
    crops = [
        preprocess(each, [224]).crops[224]
        for each in (photograph(), cv2.resize(photograph(), (300, 300)))
    ]
    assert np.abs(crops[0] - crops[1].astype(int)).mean() < 3


def test_shrinking_does_not_alias():
    stripes = np.repeat(np.tile(np.uint8([50, 200]), (1000, 500))[..., None], 3, axis=2)
    crop = crop_retina(stripes, Retina(0.5, 0.5, 0.49, 0.49, 0, 0, 1, 1), 224)
    assert crop[retina_mask(crop) > 0].std() < 3


def test_normalizing_evens_out_light_and_leaves_the_outside_flat():
    crop = preprocess(drawn(), [224]).crops[224]
    inside = retina_mask(crop) > 0
    assert normalize(crop, "none") is crop
    graham, clahe = normalize(crop, "graham"), normalize(crop, "clahe")
    assert (graham[~inside] == 128).all()
    assert graham[inside].mean(axis=0) == pytest.approx([128] * 3, abs=3)
    assert not clahe[~inside].any()
    assert cv2.Laplacian(clahe, -1)[inside].mean() > cv2.Laplacian(crop, -1)[inside].mean()


def test_drawn_eyes_pass_the_gate_and_are_no_copies_of_each_other():
    found = [preprocess(drawn(index), []) for index in range(200)]
    # The many sharp spots that are drawn for severe disease can look like no retina at all.
    assert not any(each.complaint for index, each in enumerate(found) if index % 5 < 3)
    assert np.mean([not each.complaint for each in found]) > 0.95
    assert len(set(duplicate_groups(found))) == 200


@pytest.mark.parametrize("paper", [0, 255])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shrink", [1, 2])
def test_a_sheet_of_two_eyes_is_not_graded_by_one(paper, axis, shrink):
    def framed(eye):
        cell = np.full((420, 600, 3), paper, np.uint8)
        cell[30 : 30 + len(eye), 30 : 30 + eye.shape[1]] = eye
        return cell

    sheet = np.concatenate([framed(drawn(0)), framed(drawn(3)[::shrink, ::shrink])], axis)
    assert "several eyes" in preprocess(sheet, []).reason


@pytest.mark.parametrize("index", range(5))
def test_an_eye_in_a_black_oval_on_white_is_cropped_as_it_is_alone(index):
    eye = np.pad(photograph(index), ((0, 0), (40, 40), (0, 0)))
    height, width = eye.shape[:2]
    oval = np.hypot(*np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]) < width / 2
    page = np.pad(
        np.where(oval[..., None], eye, 255), ((40, 40), (10, 10), (0, 0)), constant_values=255
    )
    found, alone = (preprocess(each.astype(np.uint8), [224]).crops[224] for each in (page, eye))
    assert np.abs(found[30:-30] - alone[30:-30].astype(int)).mean() < 3
