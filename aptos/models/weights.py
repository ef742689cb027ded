"""Loading a backbone's pretrained weights, and putting each tensor where Keras wants it."""

import re
from pathlib import Path

import keras
from keras import layers
from safetensors import SafetensorError
from safetensors.numpy import load_file

from aptos.base.errors import InputError, JobError
from aptos.models.backbones import Backbone, build_backbone, fold_in_rescaling
from aptos.models.initialization import skip_kernel_initialization
from aptos.models.published import download_weights, published

TIMM_VARIABLES = {
    "kernel": "weight",
    "gamma": "weight",
    "bias": "bias",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}
ENDS = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"}
# EfficientNetV2 has three kinds of block, and timm numbers the layers of each differently.
PLAIN = {"project_conv": "conv", "project_bn": "bn1"}
FUSED = {
    "expand_conv": "conv_exp",
    "expand_bn": "bn1",
    "project_conv": "conv_pwl",
    "project_bn": "bn2",
}
INVERTED = FUSED | {
    "expand_conv": "conv_pw",
    "dwconv2": "conv_dw",
    "bn": "bn2",
    "se_reduce": "se.conv_reduce",
    "se_expand": "se.conv_expand",
    "project_bn": "bn3",
}


def pretrained_backbone(name: str, size: int, file: str | None = None) -> Backbone:
    """The backbone with its publisher's weights, or with those in `file`. Never a random start."""
    if published(name):
        path = Path(file) if file else download_weights(name)
        with skip_kernel_initialization():
            backbone = build_backbone(name, size)
        try:
            _load_timm(backbone.model, path)
        except (SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} does not hold timm's weights for {name}: {error}") from error
        return backbone
    backbone = build_backbone(name, size)
    try:
        # Keras can build another graph around downloaded weights, so only the values are taken.
        theirs = build_backbone(name, size, file or "imagenet").model
        backbone.model.set_weights(theirs.get_weights())
    except Exception as error:  # Keras raises a bare Exception when a download fails.
        raise (InputError if file else JobError)(
            f"Could not load Keras's weights for {name}: {error}\n"
            "--set weights=FILE takes a local copy of its `notop` weights."
        ) from error
    if name.startswith("EfficientNetB"):
        fold_in_rescaling(backbone.model)
    return backbone


def _load_timm(backbone: keras.Model, path: Path) -> None:
    tensors = load_file(path)
    names = {layer.name for layer in backbone.layers}
    for layer in backbone.layers:
        for variable in layer.weights:
            prefix = _timm_layer(layer.name, names)
            own_name = f"{prefix}.{variable.name}"
            value = tensors.get(own_name)
            if value is None:
                value = tensors[f"{prefix}.{TIMM_VARIABLES[variable.name]}"]
            if value.ndim == 4 and isinstance(layer, layers.Dense):  # The smaller ConvNeXts.
                value = value[..., 0, 0]
            if value.ndim == 4:
                depthwise = isinstance(layer, layers.DepthwiseConv2D)
                value = value.transpose((2, 3, 0, 1) if depthwise else (2, 3, 1, 0))
            variable.assign(value.T if value.ndim == 2 else value)


def _timm_layer(name: str, names: set[str]) -> str:
    match = re.fullmatch(r"(block(\d)(.)_)(.+)", name)
    if match is None:
        return ENDS.get(name, name)
    block, stage, letter, part = match.groups()
    kind = INVERTED if block + "bn" in names else FUSED if block + "expand_bn" in names else PLAIN
    return f"blocks.{int(stage) - 1}.{ord(letter) - ord('a')}.{kind[part]}"
