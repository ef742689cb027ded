"""Lesions as a result: counts, areas, outlines and maps in the photograph's own frame."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from aptos import Grader
from aptos.base.grades import LESIONS
from aptos.imaging.preprocess import preprocess
from aptos.imaging.retina import crop_retina
from aptos.inference.lesions import FINE_SIZE, Findings, trace
from tests.helpers import STORED, cli, drawn, photograph, real


@pytest.fixture(scope="module")
def starter():
    return Grader.load(flips=1)


def test_cells_that_touch_are_one_lesion_and_are_outlined_where_they_lie():
    found, chances = preprocess(drawn(), []), np.zeros((56, 56, 4), np.float32)
    chances[20:22, 30, 0] = chances[40, 14, 0] = chances[0, 0, :] = 0.9
    chances[30, 30, 1] = 0.3
    findings = Findings(found, chances, LESIONS[:2])
    shown = (found.crops[224][..., 0] > 0).mean() * 56**2
    assert findings.columns() == {
        "microaneurysms_count": 2,
        "microaneurysms_area": pytest.approx(300 / shown, abs=0.01),
        "haemorrhages_count": 0,
        "haemorrhages_area": 0,
    }
    retina, outlines = found.retina, findings.outlines(536, 356)
    cells = np.array([(14.5, 40.5), (30.5, 21)]) / 28 - 1
    places = (cells * (retina.radius_x, retina.radius_y) + (retina.centre_x, retina.centre_y)) * (
        536,
        356,
    )
    middles = sorted(one.mean(axis=0).tolist() for one in outlines["microaneurysms"])
    assert np.array(middles) == pytest.approx(places, abs=1.5)
    assert not outlines["haemorrhages"]


def test_maps_follow_the_photograph_through_a_border_and_a_mirror(starter):
    truth = pd.read_csv(real("test_labels.csv"))["diagnosis"]
    for row in np.flatnonzero(truth == 3)[:3]:
        eye = photograph(row)
        plain = starter.grade(eye).lesions
        moved = starter.grade(np.pad(eye[:, ::-1], ((90, 0), (0, 150), (0, 0)))).lesions
        assert list(plain) == list(LESIONS)
        one, other = np.dstack(list(plain.values())), np.dstack(list(moved.values()))[90:, :-150]
        assert one.shape == (356, 536, 4)
        assert 0 <= one.min() < 0.5 < one.max() <= 1
        assert not one[eye.max(axis=2) == 0].any()
        assert np.corrcoef(one.ravel(), other[:, ::-1].ravel())[0, 1] > 0.7
        exudates, blood = (
            eye[..., 1][plain[kind] > 0.4] for kind in ("hard_exudates", "haemorrhages")
        )
        assert not len(exudates) or exudates.mean() > blood.mean()


def test_the_folder_has_each_graded_images_maps_and_no_stale_ones(starter, tmp_path):
    (photos := tmp_path / "photos" / "a b").mkdir(parents=True)
    for index in (0, 3):
        Image.fromarray(drawn(index)).save(photos / f"{index}.png")
    maps = tmp_path / "photos" / "maps"
    arguments = ["predict", photos.parent, "--flips", 1, "--out", tmp_path / "out.csv"]
    cli(*arguments, "--lesions", maps)
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["score"].tolist() == starter.predict(photos)["score"].tolist()
    for name in table["image"]:
        for kind, chances in starter.grade(photos.parent / name).lesions.items():
            with Image.open(maps / name / f"{kind}.png") as image:
                assert image.mode == "L"
                assert np.abs(np.array(image) - 255 * chances).max() <= 0.51
    assert table["hard_exudates_area"][1] > table["hard_exudates_area"][0]
    (photos / "3.png").write_bytes(b"")
    assert "2 images" in cli(*arguments, "--lesions", maps).stderr
    assert {path.parent.name for path in maps.rglob("*.png") if path.is_file()} == {"0.png"}
    assert "lesion masks" in cli(*arguments, "--model", STORED, "--lesions", maps, status=2).stderr


def test_an_image_that_was_not_graded_has_no_maps(starter):
    assert starter.grade(np.zeros((400, 400, 3), np.uint8)).lesions == {}


def test_a_tracer_can_be_made_and_is_finer_than_the_cells(starter, tmp_path):
    from aptos.training.small import save_small
    from aptos.training.tracer import Traced, cut_patches, train_tracer

    found = preprocess(drawn(0), [])
    crop, lesions = (
        crop_retina(found.preview, found.retina, FINE_SIZE),
        np.zeros((896, 896, 4), "uint8"),
    )
    for place in np.random.default_rng(0).integers(250, 650, (25, 2)).tolist():
        cv2.circle(crop, place, 5, (255, 220, 90), -1)
        cv2.circle(lesions, place, 5, (0, 0, 255, 0), -1)
    patches = cut_patches([Traced(crop, lesions)], starter)
    save_small(train_tracer(patches), tmp_path / "tracer.onnx")
    chances = starter.outputs({448: cv2.resize(crop, (448, 448))})["lesions"]
    maps = trace(crop, chances, tmp_path / "tracer.onnx")[..., 2] > 0
    cells = cv2.resize(chances[..., 2], maps.shape) > 0.5
    truth = lesions[..., 2] > 0
    assert (maps & truth).sum() / (maps | truth).sum() > (cells & truth).sum() / (
        cells | truth
    ).sum()
