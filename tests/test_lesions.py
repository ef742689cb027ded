"""Lesion masks as an input, and what the batches and the model make of them."""

import shutil

import cv2
import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from aptos import Grader, InputError
from aptos.base.grades import LESIONS, UNKNOWN
from aptos.data.columns import Columns
from aptos.data.masks import crop_masks, find_masked
from aptos.imaging.preprocess import preprocess
from aptos.models.backbones import build_backbone
from aptos.models.head import add_head, grading_model
from aptos.models.losses import OUTPUTS, lesion_loss
from aptos.runs.architecture import Architecture
from aptos.runs.card import read_run
from aptos.runs.folder import RunFolder
from aptos.training.augment import Augmenter
from aptos.training.batches import Batches
from aptos.training.examples import Teachers, examples
from aptos.training.lesions import Paster
from aptos.training.plan import make_plan
from aptos.training.train import train
from tests.helpers import (
    HEAD_ONLY,
    TINY,
    assert_grades_as_validated,
    cli,
    drawn,
    set_options,
    tiny,
)

IDRID = [
    "2. Groundtruths/1. Microaneurysms/{}_MA.tif",
    "2. Groundtruths/2. Haemorrhages/{}_HE.tif",
    "2. Groundtruths/3. Hard Exudates/{}_EX.tif",
    "2. Groundtruths/4. Soft Exudates/{}_SE.tif",
]
PLAIN = [f"{kind}/{{}}.png" for kind in LESIONS]
SHORT = [f"label/{kind}/{{}}.tif" for kind in ("MA", "HE", "EX", "SE")]
SPOTS = [(200, 120), (330, 130), (210, 230), (320, 240)]
NUISANCES = [f"augmentation.{name}=1" for name in ("pigment", "artefacts", "noise", "resolution")]


def write_masked(folder, layout, count=3, ink=(255, 0, 0), dtype="uint8"):
    """Healthy drawn eyes, each with one dark spot for each kind of lesion."""
    (folder / "photographs").mkdir(parents=True)
    for number in range(count):
        eye = drawn(5 * number)
        for name, spot in zip(layout, SPOTS, strict=False):
            cv2.circle(eye, spot, 12, (90, 10, 10), cv2.FILLED)
            mask = cv2.circle(np.zeros(eye.shape, dtype), spot, 12, ink, cv2.FILLED)
            (path := folder / name.format(f"eye{number}")).parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(path, mask)
        Image.fromarray(eye).save(folder / "photographs" / f"eye{number}.png")
    return folder


def cropped(masked, size=224):
    photograph = preprocess(masked.photograph, [size])
    return photograph.crops[size], crop_masks(masked, photograph, size)


@pytest.mark.parametrize(
    ("layout", "ink", "dtype"),
    [(IDRID, (0, 0, 255), "uint8"), (PLAIN, (1, 1, 1), "uint16"), (SHORT, (1, 1, 1), "uint8")],
)
def test_each_mask_lands_on_its_lesion_before_and_after_augmentation(layout, ink, dtype, tmp_path):
    found = find_masked([write_masked(tmp_path, layout, ink=ink, dtype=dtype)])
    assert [one.photograph.stem for one in found] == ["eye0", "eye1", "eye2"]
    augment = Augmenter(tiny("augmentation.colour=0").augmentation)
    for seed, masked in enumerate(found):
        assert masked.marked == (True,) * 4
        for crop, lesions in (cropped(masked), augment.with_lesions(*cropped(masked), seed)):
            for kind in range(4):
                assert (lesions[..., kind] > 200).sum() > 60
                assert np.median(crop[lesions[..., kind] > 200], axis=0) == pytest.approx(
                    (90, 10, 10), abs=12
                )


def test_masks_that_cannot_be_placed_are_named(tmp_path):
    folder = write_masked(tmp_path, PLAIN)
    with pytest.raises(InputError, match="No lesion masks"):
        find_masked([folder / "photographs"])
    with pytest.raises(InputError, match=r"eye0\.png: 0 other images"):
        find_masked([folder / "haemorrhages"])
    (only, *_) = find_masked([folder / "haemorrhages"], list(folder.glob("photographs/*")))
    assert only.marked == (False, True, False, False)
    for mask, message in (
        (np.eye(300, dtype="uint8"), "not the shape"),
        (np.full((356, 536), 255, "uint8"), "drawn on black"),
    ):
        cv2.imwrite(only.files["haemorrhages"], mask)
        with pytest.raises(InputError, match=message):
            cropped(only)
    for content in (b"", b"text"):
        only.files["haemorrhages"].write_bytes(content)
        with pytest.raises(InputError, match=r"The mask .*eye0\.png"):
            cropped(only)


def test_a_pasted_eye_changes_only_at_its_lesions_and_gets_their_grade(tmp_path):
    paste = Paster(map(cropped, find_masked([write_masked(tmp_path, PLAIN)])))
    healthy, grades = preprocess(drawn(50), [224]).crops[224], set()
    for seed in range(30):
        crop, lesions, grade = paste(healthy, np.random.default_rng(seed))
        near = cv2.dilate(lesions.max(axis=2), np.ones((9, 9), "uint8")) > 0
        assert (crop[~near] == healthy[~near]).all()
        assert crop[near, 1].mean() < 0.85 * healthy[near, 1].mean()
        assert grade == (2 if lesions[..., 1:].any() else 1)
        grades.add(grade)
    assert grades == {1, 2}


def test_batches_say_only_what_is_known_and_keep_an_eyes_fields_together(labels, images, tmp_path):
    table = pd.read_csv(labels).sort_values("diagnosis", ignore_index=True)
    patients = np.where(table.index % 4 < 2, table.index // 2, table.index + 500)
    table.assign(patient=patients, eye="left").to_csv(tmp_path / "l.csv", index=False)
    config = tiny("worse_field=true", "balance_cameras=0", "validation=0.5", *NUISANCES)
    config = config.with_masks([write_masked(tmp_path / "masks", PLAIN[:3])])
    plan = make_plan([tmp_path / "l.csv"], [images], config, Columns())
    batches = Batches(
        examples(plan, 0, Teachers(plan, RunFolder(tmp_path))), plan.config, 8, cells=8
    )
    epoch = batches.sample_epoch(0, 0)
    assert {row.example for rows in epoch for row in rows} >= set(batches.graded)
    assert any(row.partner for rows in epoch for row in rows)
    for index, rows in enumerate(epoch):
        pixels, targets = batches.build_batch(rows)
        assert np.array_equal(pixels, batches.build_batch(batches.sample_epoch(0, 0)[index])[0])
        for place, row in enumerate(rows):
            (grade, partner, _), cells = targets["grade"][place], targets["lesions"][place]
            assert rows[place + int(partner)].example.eye == row.example.eye
            if row.example.marks:
                assert grade == UNKNOWN
                assert cells.max(axis=(0, 1)).tolist() == [1, 1, 1, UNKNOWN]
            elif not row.pasted:
                assert set(cells[..., :3].ravel()) == {UNKNOWN if grade else 0}
                assert set(cells[..., 3].ravel()) == {UNKNOWN}


def test_the_masked_copy_of_a_validation_image_does_not_train(labels, images, tmp_path):
    (tmp_path / "MA").mkdir()
    for path in sorted(images.iterdir())[:12]:
        with Image.open(path) as image:
            image.save(tmp_path / f"copy-{path.stem}.jpg", quality=90)
            Image.new("L", image.size).save(tmp_path / "MA" / f"copy-{path.stem}.png")
    plan = make_plan([labels], [images], tiny().with_masks([tmp_path]), Columns())
    training = {one.path.stem for one in plan.training(0)}
    assert 0 < sum(name.startswith("copy-") for name in training) < 12
    for one in plan.masked:
        assert (one.path.stem in training) == (one.path.stem.removeprefix("copy-") in training)


@pytest.mark.parametrize("loss", OUTPUTS)
def test_the_worse_field_answers_for_the_eye(loss):
    output = OUTPUTS[loss]
    logits = np.float32([-1, 1, -1, 1])[:, None] * np.float32(output.severity)
    found = output.eye_loss(np.float32([[3, 1, 0], [3, -1, 0], [3, 0, 0], [UNKNOWN, 0, 0]]), logits)
    mild, severe = np.array(output.loss(np.float32([[3], [3]]), logits[:2]))
    assert np.array(found) == pytest.approx([severe, severe, mild, 0])


def test_unknown_cells_cost_nothing():
    cells = np.float32([[[[1, 0, 0, UNKNOWN]]], [[[UNKNOWN] * 4]]])

    def cost(lesion, unknown):
        logits = np.float32([[[[lesion, -9, -9, unknown]]], [[[unknown] * 4]]])
        return float(lesion_loss(cells, logits))

    assert cost(9, 9) == pytest.approx(cost(9, -9))
    assert cost(9, 9) < 0.01 < 1 < cost(-9, 9)


def test_the_evidence_adds_up_with_the_counted_lesions():
    keras.utils.set_random_seed(0)
    architecture = Architecture(strides=(8,), width=8, lesions=LESIONS)
    model = add_head(build_backbone("efficientnetv2_b0", 64), architecture).model
    model.get_layer("head_lesions").bias.assign([-1, 0, 1, -2])
    images = np.random.default_rng(0).uniform(0, 255, (3, 64, 64, 3)).astype("float32")
    logits = np.array(model(images)["grade"]) - np.array(model.get_layer("head_logits").bias)
    evidence = np.array(grading_model(model, "ordinal")(images)["evidence"])
    assert logits.sum(axis=1).min() > 1
    assert evidence.sum(axis=(1, 2)) == pytest.approx(logits.sum(axis=1), rel=1e-3)


def test_a_run_gains_lesion_maps_and_hands_them_on(trained, labels, images, tmp_path):
    masks, first, second = write_masked(tmp_path / "m", IDRID), tmp_path / "1", tmp_path / "2"
    options = set_options([*TINY, HEAD_ONLY, f"start_from={trained}"])
    cli("train", labels, "--images", images, "--masks", masks, "--out", first, *options)
    assert_grades_as_validated(first, images)
    assert Grader.load(first).grade(masks / "photographs" / "eye0.png").row["seen_in"] == "training"
    shutil.rmtree(masks)
    train(labels, images, second, tiny(HEAD_ONLY, f"start_from={first}"))
    assert read_run(second).ensembles[0].architecture.lesions
    assert_grades_as_validated(second, images)


def test_each_set_of_masks_says_only_what_it_looked_for(tmp_path):
    write_masked(tmp_path / "a", PLAIN[:1], count=1)
    write_masked(tmp_path / "b", PLAIN, count=2)
    for path in (tmp_path / "b").rglob("eye0.png"):
        path.unlink()
    found = {one.photograph.stem: one.marked for one in find_masked([tmp_path])}
    assert found == {"eye0": (True, False, False, False), "eye1": (True,) * 4}
