import json
import shutil

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from aptos.data.audit import audit
from aptos.data.duplicates import near_groups
from aptos.data.folds import assign_folds
from aptos.data.groups import join_groups
from aptos.imaging.fingerprint import as_words
from benchmarks.degrade import pad
from tests.helpers import cli, drawn


def test_check_reports_every_kind_of_trouble(photos, tmp_path):
    shutil.copy(photos / "0.jpg", photos / "copy.jpg")
    Image.open(photos / "1.jpg").resize((400, 266)).save(photos / "smaller.webp", quality=85)
    (photos / "empty.png").touch()
    Image.new("RGB", (300, 300)).save(photos / "black.png")
    rows = "0,0\n1,1\n2,2\n3,3\n4,\ncopy,4\nsmaller,1\nempty,0\nblack,0\ngone,2\n"
    (tmp_path / "labels.csv").write_text("image,grade\n" + rows)
    arguments = ["check", tmp_path / "labels.csv", "--images", photos]
    found = json.loads(cli(*arguments, "--json").stdout)
    assert found["grades"] == [3, 2, 1, 1, 1]
    assert (found["labelled_ungradable"], found["without_label"]) == (1, 1)
    assert found["missing"] == [f"{tmp_path / 'labels.csv'}, row 11: gone"]
    assert found["unreadable"] == ["empty.png: the file is empty"]
    assert found["ungradable"] == ["black.png: too dark: raise the flash, or widen the pupil"]
    assert found["duplicates"] == [
        {"grades": {"0.jpg": 0, "copy.jpg": 4}, "exact": True, "conflict": True},
        {"grades": {"1.jpg": 1, "smaller.webp": 1}, "exact": False, "conflict": False},
    ]
    assert "0.jpg (grade 0), copy.jpg (grade 4)" in cli(*arguments).stdout


def test_a_frame_that_gives_the_grade_away_is_noticed(tmp_path):
    for index in range(80):
        folder = tmp_path / "03"[index % 2]
        folder.mkdir(exist_ok=True)
        cv2.imwrite(folder / f"{index}.jpg", pad(drawn(index), 0.3 * (index % 2))[..., ::-1])
    assert audit([tmp_path], [], 224)["geometry_kappa"] > 0.9


def test_near_copies_are_found_among_many():
    random = np.random.default_rng(0)
    bits = random.random((20_000, 1024)) < 0.5
    copies = bits[:500] ^ (random.random((500, 1024)) < 0.12)
    groups = near_groups(as_words(np.packbits(np.vstack([bits, copies])).tobytes()))
    assert (groups[:500] == groups[-500:]).all()
    assert len(set(groups)) == 20_000


def test_groups_chain_through_any_key():
    assert join_groups(["p", "p", "", "", ""], ["a", "b", "b", "c", ""]).tolist() == [0, 0, 0, 1, 2]


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 30)), min_size=1, max_size=80),
    st.integers(2, 6),
)
def test_a_group_never_spans_folds_and_row_order_does_not_matter(rows, count):
    grades, groups = np.transpose(rows)
    digests = [str(row) for row in range(len(rows))]
    folds = assign_folds(grades, groups, digests, count, 0)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert (assign_folds(grades[::-1], groups[::-1], digests[::-1], count, 0) == folds[::-1]).all()


def test_folds_are_stratified():
    grades = np.repeat(range(5), [500, 50, 200, 25, 25])
    folds = assign_folds(grades, np.arange(800), [str(row) for row in range(800)], 5, 0)
    assert all(
        np.bincount(grades[folds == fold]).tolist() == [100, 10, 40, 5, 5] for fold in range(5)
    )
