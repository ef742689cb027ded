"""Images that are known to show retinopathy, or not to, and have no grade."""

import numpy as np
import pytest
from PIL import Image

from aptos import InputError
from aptos.data.columns import Columns
from aptos.models.losses import OUTPUTS
from aptos.runs.folder import RunFolder
from aptos.training.examples import Teachers, examples
from aptos.training.plan import make_plan
from tests.helpers import STORED, drawn, tiny

# The indexes of the drawn eyes in each directory. An eye's grade is its index modulo 5.
DIRECTORIES = {"retinopathy": (0, 4, 7), "no_retinopathy": (5, 9, 7)}


@pytest.fixture
def overrides(tmp_path):
    for name, indexes in DIRECTORIES.items():
        (tmp_path / name).mkdir()
        for index in indexes:
            Image.fromarray(drawn(index)).save(tmp_path / name / f"{index}.png")
    return [f"partial_labels.{name}=[{tmp_path / name}]" for name in DIRECTORIES]


def get_partial_examples(config, labels, images, tmp_path):
    plan = make_plan([labels], [images], config, Columns())
    paths = {image.photograph.sha256: image.path for image in plan.unlabelled}
    all_examples = examples(plan, 0, Teachers(plan, RunFolder(tmp_path)))
    return {paths[example.sha256]: example for example in all_examples if example.sha256 in paths}


def test_partial_labels_without_a_teacher_are_flagged_and_conflicts_are_omitted(
    overrides, labels, images, tmp_path
):
    by_path = get_partial_examples(tiny(*overrides), labels, images, tmp_path)
    targets = {path.stem: example.target for path, example in by_path.items()}
    assert targets == {"0": 1, "4": 1, "5": 0, "9": 0}
    assert all(example.is_partial for example in by_path.values())


def test_partial_labels_with_a_teacher_bound_its_scores(
    overrides, grader, labels, images, tmp_path
):
    config = tiny(*overrides, f"teacher={STORED}", "teacher_weight=0")
    by_path = get_partial_examples(config, labels, images, tmp_path)
    assert len(by_path) == 4
    for path, example in by_path.items():
        score = grader.grade(path).row["score"]
        expected = max(1, score) if path.parent.name == "retinopathy" else 0
        assert example.target == pytest.approx(expected, abs=1e-3)
        assert not example.is_partial


def test_partial_labels_with_a_regression_loss_and_no_teacher_are_refused(
    overrides, labels, images
):
    with pytest.raises(InputError, match=r"needs model\.loss=ordinal"):
        make_plan([labels], [images], tiny(*overrides, "model.loss=regression"), Columns())


def test_ordinal_loss_of_a_partial_label_depends_only_on_the_first_logit():
    logits = np.float32([[3, -3, -3, -3], [3, 3, 3, 3], [-3, -3, -3, -3]])
    mild, severe, healthy = np.array(
        OUTPUTS["ordinal"].eye_loss(np.float32([[1, 0, 1]] * 3), logits)
    )
    assert mild == severe == pytest.approx(np.log1p(np.exp(-3)) / 4)
    assert healthy == pytest.approx(np.log1p(np.exp(3)) / 4)
