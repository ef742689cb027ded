import inspect

import numpy as np
import pytest
from safetensors.numpy import save_file

from aptos import InputError
from aptos.config import load_config
from aptos.kaggle.bundle import write_bundle
from aptos.kaggle.config_check import check_training_config
from aptos.kaggle.slugs import Slugs
from aptos.models.catalog import KERAS_APPLICATIONS, TIMM_MODELS
from aptos.models.published import REVISIONS, SHORT_NAMES, published
from tests.helpers import cli
from tests.test_calibration import NO_KERAS


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.backbone=efficientnet_b9"], "'efficientnet_b9' does not exist"),
        (["model.backbone=vgg16"], "does not exist"),
        (["model.backbone=resnet18.a9_in1k"], "does not exist. Try resnet18.a"),
        (["weights=absent.safetensors"], "weights must name a file"),
        (["start_from=starter"], "same `model` settings"),
        (["teacher=runs/local"], "on this machine"),
        (["partial_labels.retinopathy=[photos]"], "on this machine"),
        (["unseen=sets"], "several sets"),
        (["folds=1", "validation=0.01"], "about 14 referable"),
        (["model.backbone=InceptionV3", "preprocessing.size=64"], "preprocessing.size=64"),
    ],
)
def test_write_bundle_refuses_config_that_would_fail_on_kaggle(overrides, message, tmp_path):
    with pytest.raises(InputError, match=message):
        write_bundle([], tmp_path / "bundle", load_config("gpu", overrides))
    assert not (tmp_path / "bundle").exists()


def test_write_bundle_refuses_weights_of_another_backbone(tmp_path):
    save_file({"other.weight": np.zeros(3, "float32")}, path := tmp_path / "model.safetensors")
    config = load_config("gpu", ["model.backbone=resnet18.a1_in1k", f"weights={path}"])
    with pytest.raises(InputError, match="does not hold timm's weights for resnet18"):
        write_bundle([], tmp_path / "bundle", config)


@pytest.mark.parametrize(
    ("config", "backbone", "status"),
    [("gpu", "VGG16", 0), ("gpu", "VGG17", 2), ("finetune", "resnet50", 2)],
)
def test_kaggle_command_checks_backbone_without_keras(config, backbone, status, tmp_path):
    options = ["--config", config, "--set", f"model.backbone={backbone}"]
    cli("kaggle", "--out", tmp_path / "bundle", *options, prelude=NO_KERAS, status=status)
    assert (tmp_path / "bundle").exists() == (status == 0)


def test_write_bundle_accepts_timm_name_that_is_not_cached(tmp_path):
    write_bundle([], tmp_path, load_config("gpu", ["model.backbone=timm/convnext_pico.d1_in1k"]))
    assert "convnext_pico.d1_in1k" in (tmp_path / "dataset" / "train.yaml").read_text()


def test_check_training_config_limits_validation_only_for_known_competition():
    config = load_config("gpu", ["folds=1", "validation=0.01"])
    check_training_config(config, "a-larger-competition")
    with pytest.raises(InputError, match="referral point"):
        check_training_config(config, Slugs.competition)


def test_catalog_agrees_with_keras_and_with_published_names():
    import keras

    functions = inspect.getmembers(keras.applications, inspect.isfunction)
    assert set(KERAS_APPLICATIONS) == {name for name, _ in functions}
    assert all(map(published, TIMM_MODELS))
    assert {*SHORT_NAMES.values(), *REVISIONS} <= set(TIMM_MODELS)


def test_kaggle_command_refuses_to_rehearse_submission_without_run(tmp_path):
    result = cli("kaggle", "--out", tmp_path / "bundle", "--rehearse", status=2)
    assert "needs a RUN" in result.stderr
    assert not (tmp_path / "bundle").exists()
