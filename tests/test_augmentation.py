"""Augmentation, and the loader that applies it."""

import tempfile

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aptos.config import Augmentation
from aptos.data.columns import Columns
from aptos.imaging.preprocess import preprocess
from aptos.imaging.retina import retina_mask, whole_circle
from aptos.training import loader
from aptos.training.augment import Augmenter
from aptos.training.batches import Batches, Example
from aptos.training.plan import make_plan
from aptos.training.spots import add_dust
from tests.helpers import drawn, tiny

SEEDS = st.integers(0, 2**31)


def create_augmenter(probability):
    return Augmenter(Augmentation(**dict.fromkeys(Augmentation.model_fields, probability)))


@settings(max_examples=60)
@given(SEEDS, st.sampled_from([64, 96, 256]))
def test_augmenter_with_every_effect_keeps_its_input_and_marks_the_background_with_zero(seed, size):
    crop = preprocess(drawn(), [size]).crops[size]
    original = crop.copy()
    augmented = create_augmenter(1)(crop, seed)
    assert np.array_equal(crop, original)
    assert (augmented.shape, augmented.dtype) == (crop.shape, crop.dtype)
    assert np.array_equal(augmented.all(axis=2), augmented.any(axis=2))
    assert 0.35 < retina_mask(augmented).mean() < 0.95
    assert not augmented[0, 0].any()


@settings(max_examples=30)
@given(SEEDS)
def test_augmenter_warps_a_coarse_map_and_a_downscaled_image_to_the_same_position(seed):
    crop, cells = whole_circle(448) // 4, np.zeros((56, 56, 4), np.uint8)
    crop[152:168, 280:296], cells[19:21, 35:37] = 255, 255
    probabilities = dict.fromkeys(Augmentation.model_fields, 0) | {"resolution": 1}
    crop, cells = Augmenter(Augmentation(**probabilities)).with_lesions(crop, cells, seed)

    def compute_centroid(image):
        moments = cv2.moments(image.astype(np.float32))
        return (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / len(image)

    expected = compute_centroid(crop[..., 1] > 160)
    assert compute_centroid(cells[..., 0]) == pytest.approx(expected, abs=0.005)


def test_augmenter_without_effects_keeps_the_sharpness_of_the_crop():
    noise = np.random.default_rng(0).normal(128, 40, (224, 224, 3))
    crop = cv2.GaussianBlur(noise, (0, 0), 1).astype(np.uint8)

    def measure_contrast(image):
        return image[70:154, 70:154].std()

    contrasts = [measure_contrast(create_augmenter(0)(crop, seed)) for seed in range(20)]
    assert np.mean(contrasts) == pytest.approx(measure_contrast(crop), rel=0.03)


@settings(max_examples=30)
@given(SEEDS)
def test_dust_darkens_every_channel_by_the_same_ratio(seed):
    crop = np.full((448, 448, 3), (240, 160, 120), np.uint8)
    ratios = add_dust(crop, np.random.default_rng(seed)) / crop
    assert ratios.min() < 1 == ratios.max()
    assert np.ptp(ratios, axis=2).max() < 0.02


def test_loader_in_processes_yields_the_batches_of_threads_and_leaves_no_file(
    labels, images, tmp_path, monkeypatch
):
    plan = make_plan([labels], [images], tiny(), Columns())
    examples = [Example(image.photograph.sha256, 1, "") for image in plan.training(0)]
    batches = Batches(examples, plan.config, 8)
    rows = batches.sample_epoch(0, 0)
    expected = list(loader.load_batches(batches, rows, on_gpu=False))
    monkeypatch.setattr(loader, "MANY_CORES", 1)
    monkeypatch.setattr(loader, "in_threads", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    np.testing.assert_equal(list(loader.load_batches(batches, rows, on_gpu=True)), expected)
    interrupted = loader.load_batches(batches, rows, on_gpu=True)
    next(interrupted)
    interrupted.close()
    assert not list(tmp_path.glob("aptos-*"))
