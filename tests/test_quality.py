"""The quality gate: an eye that was not seen is never cleared."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

from aptos import Grader
from aptos.imaging.gate_view import gate_view
from aptos.imaging.preprocess import preprocess
from aptos.imaging.quality import FAULTS, STRICTNESS, read_answers
from aptos.imaging.shipped import SmallNetwork
from aptos.inference.predictions import conclude
from aptos.runs.card import read_run
from benchmarks.degrade import RUINED, as_bytes, blur, noise, recompress
from tests.helpers import cli, drawn, photograph, real


@pytest.fixture(scope="module")
def starter():
    return Grader.load(flips=1)


def of_grade(*grades):
    rows = np.flatnonzero(pd.read_csv(real("test_labels.csv"))["diagnosis"].isin(grades))
    return list(map(photograph, rows))


def veiled(eye, depth, colour=(0, 0, 0)):
    """`depth` gives, from a pixel's place in radii of the retina, how far it lies under a veil."""
    y, x = (np.indices(eye.shape[:2]).T - np.array(eye.shape[:2]) / 2).T / 214
    veil = ((1 + np.tanh(6 * depth(x, y))) / 2 * (eye.max(axis=2) > 18))[..., None]
    return as_bytes(eye + veil * (np.array(colour) - eye))


HIDING = {
    "left": ("hidden", lambda eye: veiled(eye, lambda x, y: -x)),
    "right": ("hidden", lambda eye: veiled(eye, lambda x, y: x)),
    "bottom": ("hidden", lambda eye: veiled(eye, lambda x, y: y)),
    "centre": ("hidden", lambda eye: veiled(eye, lambda x, y: 0.6 - np.hypot(x, y))),
    "eyelid": (
        "hidden",
        lambda eye: veiled(eye, lambda x, y: 0.1 + x * x / 4 - y, (190, 130, 105)),
    ),
    "quality 20": ("compression", lambda eye: recompress(eye[..., ::-1], 20)[..., ::-1]),
}


@pytest.mark.parametrize("how", HIDING)
def test_no_eye_is_cleared_through_a_picture_that_hides_it(how):
    fault, hide = HIDING[how]
    found = [preprocess(hide(eye), []) for eye in of_grade(0, 2, 3)]
    assert max(each.quality for each in found) <= STRICTNESS
    assert np.mean([each.complaint == FAULTS[fault] for each in found if each.retina]) > 0.8


def test_plain_disease_is_reported_and_a_retake_is_told_apart(starter):
    hide = HIDING["quality 20"][1]
    healthy, severe = (starter.predict(list(map(hide, of_grade(grade)[:10]))) for grade in (0, 3))
    assert set(healthy["refer_for"]) == {"retake"}
    assert healthy[["grade", "score", "p_oedema", "haemorrhages_count"]].isna().all(axis=None)
    plain = severe[severe["status"] == "graded"]
    assert len(plain) >= 5
    assert plain["refer_for"].str.startswith("retinopathy").all()
    assert plain["reason"].str.contains("disease is plain.*compressed too hard").all()
    assert pd.concat([healthy, severe])["refer"].all()


@given(st.floats(0, 4), st.floats(-9, 9), st.floats(0, 1), st.floats(0, 0.99))
def test_only_a_picture_above_the_strictness_clears(score, oedema, quality, strictness):
    judged = read_run("starter").decision.judge(score, oedema)
    row = conclude(judged, quality, "a fault", strictness)
    assert row["refer"] == (judged["refer"] or quality <= strictness)
    assert bool(row["reason"]) == (quality <= strictness)
    assert (row["refer_for"] == "retake") == (row["grade"] is None)


def test_disease_is_not_plain_through_heavy_blur():
    judged = read_run("starter").decision.judge(3.0)
    rows = [conclude(judged, quality, FAULTS["blur"], STRICTNESS) for quality in (0.7, 0.5)]
    assert [row["status"] for row in rows] == ["graded", "ungradable"]
    assert rows[1]["reason"].endswith("it may show disease")


def test_the_strictness_can_be_set_and_submit_grades_whatever_is_a_fundus(tmp_path):
    eyes = [drawn(0), HIDING["eyelid"][1](drawn(0)), np.zeros_like(drawn(0))]
    (photos := tmp_path / "photos").mkdir()
    for number, eye in enumerate(eyes):
        cv2.imwrite(photos / f"{number}.png", eye[..., ::-1])
    cli("predict", photos, "--out", tmp_path / "0.csv", "--strictness", 0, "--flips", 1)
    lenient, default = pd.read_csv(tmp_path / "0.csv"), Grader.load(flips=1).predict(photos)
    assert lenient["status"].tolist() == ["graded", "graded", "ungradable"]
    assert default["status"].tolist() == ["graded", "ungradable", "ungradable"]
    assert 1 >= default["quality"][0] > default["quality"][1] > default["quality"][2] == 0
    assert lenient["model"][0] != default["model"][0]
    (tmp_path / "test.csv").write_text("id_code\n0\n1\n2\n")
    cli(
        "submit",
        tmp_path / "test.csv",
        "--images",
        photos,
        "--out",
        tmp_path / "s.csv",
        "--flips",
        1,
    )
    assert pd.read_csv(tmp_path / "s.csv")["diagnosis"].tolist() == [*lenient["grade"][:2], 2]


@pytest.mark.parametrize("iris", [(130, 85, 55), (150, 115, 90), (90, 120, 140)])
@pytest.mark.parametrize("pupil", [(150, 155, 160), (120, 110, 100), (5, 5, 5)])
def test_the_front_of_an_eye_is_refused(iris, pupil, starter):
    picture = np.full((600, 800, 3), 245, np.uint8)
    for angle, shade in enumerate(np.random.default_rng(0).normal(1, 0.03, 180)):
        cv2.ellipse(picture, (400, 300), (250, 250), 2 * angle, 0, 3, np.multiply(iris, shade), -1)
    for radius in (90, 140):
        eye = cv2.GaussianBlur(cv2.circle(picture, (400, 300), radius, pupil, -1), (0, 0), 1.5)
        assert starter.grade(eye).row["status"] == "ungradable"


def test_dim_fog_is_refused_and_blue_for_red_is_no_fundus(starter):
    for eye in of_grade(3, 4)[:6]:
        lit = (eye.max(axis=2, keepdims=True) > 18).astype("float32").repeat(3, axis=2)
        fog = blur(eye * lit, 0.035) / np.maximum(blur(lit, 0.035), 0.05) * lit
        assert starter.grade(as_bytes(0.45 * fog)).row["status"] == "ungradable"
        assert "not a colour fundus" in starter.grade(eye[..., ::-1]).row["reason"]


def test_the_gates_view_turns_with_the_crop():
    crop = preprocess(drawn(3), [224]).crops[224]
    for turn in (np.rot90, np.fliplr):
        assert gate_view(np.ascontiguousarray(turn(crop))) == pytest.approx(
            turn(gate_view(crop)), abs=0.02
        )


def test_a_gate_can_be_made_from_good_and_poor_photographs(tmp_path):
    from aptos.training.gate.lessons import Source
    from aptos.training.gate.network import Course, train_gate
    from aptos.training.small import save_small

    good = [Source(preprocess(drawn(index), [448]).crops[448]) for index in range(10)]
    course = Course.of(
        [*good, replace(good[0], crop=blur(good[0].crop, 0.02), seen=0, clear=0)], 700
    )
    save_small(model := train_gate(course, epochs=12), tmp_path / "gate.onnx")
    views = course.views[:200].astype("float32")
    logits = np.array(list(map(SmallNetwork(tmp_path / "gate.onnx"), views)))
    assert logits == pytest.approx(np.array(model(views)), abs=1e-3)
    values = [read_answers(each).value for each in logits]
    assert np.corrcoef(values, course.answers[:200, 1:3].mean(axis=1))[0, 1] > 0.6


def test_the_gate_passes_real_photographs_at_any_size():
    sizes = [(224, 224), (536, 356), (1608, 1068)]
    statuses = [
        preprocess(cv2.resize(photograph(index), sizes[index % 3]), []).status
        for index in range(80)
    ]
    assert set(statuses) == {"usable"}
    assert preprocess(skimage.data.retina(), []).status == "usable"


@pytest.mark.parametrize("ruin", RUINED)
def test_the_gate_refuses_photographs_without_vessels(ruin, grader):
    table = grader.predict([RUINED[ruin](photograph(index)) for index in range(0, 80, 2)])
    assert table["refer"].all()
    assert (table["status"] == "ungradable").mean() >= 0.85


def oct_scan():
    rows, columns = np.mgrid[:400, :600]
    layers = sum(
        np.exp(-(((rows - depth - 25 * np.sin(columns / 150)) / 12) ** 2))
        for depth in (150, 190, 240)
    )
    return as_bytes(200 * layers * np.random.default_rng(0).rayleigh(0.7, rows.shape))


OTHER_THINGS = {
    "document": skimage.data.page,
    "portrait": skimage.data.astronaut,
    "face": lambda: skimage.data.astronaut()[50:200, 150:300],
    "cat": skimage.data.chelsea,
    "cup": skimage.data.coffee,
    "tissue": skimage.data.immunohistochemistry,
    "noise": lambda: as_bytes(128 + noise(np.empty((400, 400, 3)), 60)),
    "orange noise": lambda: as_bytes((180, 90, 40) + noise(np.empty((400, 400, 3)), 25)),
    "orange": lambda: np.full((400, 400, 3), (180, 90, 40), np.uint8),
    "oct": oct_scan,
    "false-colour oct": lambda: cv2.applyColorMap(oct_scan(), cv2.COLORMAP_HOT)[..., ::-1],
    "red-free fundus": lambda: drawn()[..., 1],
    "black": lambda: np.zeros((400, 400, 3), np.uint8),
    "white": lambda: np.full((400, 400, 3), 255, np.uint8),
}


@pytest.mark.parametrize("round_frame", [False, True])
@pytest.mark.parametrize("thing", OTHER_THINGS)
def test_other_things_are_ungradable_even_in_a_round_frame(thing, round_frame, grader):
    pixels = OTHER_THINGS[thing]()
    if round_frame:
        disc = cv2.circle(np.zeros((448, 448), np.uint8), (224, 224), 220, 1, cv2.FILLED)
        pixels = np.atleast_3d(cv2.resize(pixels, disc.shape)) * disc[..., None]
    row = grader.grade(pixels).row
    assert (row["status"], row["grade"], row["refer"]) == ("ungradable", None, True)
