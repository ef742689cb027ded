"""Refusing a training config here that would otherwise fail only after the upload to Kaggle."""

from importlib.util import find_spec
from pathlib import Path

from aptos.base.errors import InputError
from aptos.base.quiet import import_keras
from aptos.config import Config
from aptos.evaluation.thresholds import MIN_REFERABLE
from aptos.imaging.shipped import STARTER
from aptos.kaggle.slugs import Slugs
from aptos.models.catalog import check_backbone_exists
from aptos.models.published import published

# The number of images of grade 2 or worse in the train.csv of APTOS 2019.
APTOS_REFERABLE_COUNT = 1487


def check_training_config(config: Config, competition: str) -> None:
    """Raise `InputError` if the training notebook cannot train `config` on `competition`."""
    if (
        {config.start_from, config.teacher} - {None, STARTER.name}
        or config.unlabelled
        or config.lesions.masks
        or config.partial_labels.retinopathy
        or config.partial_labels.no_retinopathy
    ):
        raise InputError(
            "start_from, teacher, unlabelled, partial_labels and masks name directories on this "
            "machine. Attach them on Kaggle, and set them in the training notebook's `overrides`."
        )
    if config.unseen == "sets":
        raise InputError("unseen=sets needs several sets, but the notebook trains on one.")
    referable_count = APTOS_REFERABLE_COUNT // round(1 / config.validation)
    if competition == Slugs.competition and config.folds == 1 and referable_count < MIN_REFERABLE:
        raise InputError(
            f"validation={config.validation:g} holds out about {referable_count} referable images "
            f"of {competition}, and a referral point needs {MIN_REFERABLE}."
        )
    if config.weights and not Path(config.weights).is_file():
        raise InputError(f"weights must name a file. Received: {config.weights}")
    check_backbone_exists(config.model.backbone, has_weights_file=bool(config.weights))
    if config.start_from:
        from aptos.training.plan import read_starting_run

        read_starting_run(config)
    # With its own weights, a timm network builds at every size and stride that a config allows.
    elif (config.weights or not published(config.model.backbone)) and find_spec("keras"):
        _check_model_builds(config)


def _check_model_builds(config: Config) -> None:
    """Build the model, and load `config.weights` if it is set. Nothing is downloaded."""
    import_keras()
    from aptos.models.backbones import build_backbone
    from aptos.models.head import add_head
    from aptos.models.weights import pretrained_backbone

    name, size = config.model.backbone, config.preprocessing.size
    try:
        if config.weights:
            backbone = pretrained_backbone(name, size, config.weights)
        else:
            backbone = build_backbone(name, size)
        add_head(backbone, config.model)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} cannot be built at preprocessing.size={size}: {error}") from error
