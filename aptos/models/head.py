"""The model: a backbone's features at several depths, fused, pooled and read as a grade."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.grades import LESIONS
from aptos.models.backbones import Backbone
from aptos.models.losses import OUTPUTS
from aptos.runs.architecture import Architecture, Loss

Tensor = Any
GEM_POWER = 3
# What a lesion map's logits, and the weights of its counts, start from.
RARE, COUNT_WEIGHT = -5.0, 0.2
# Likewise for oedema's logit, and for the weight in it of hard exudates near the middle.
UNCOMMON, EXUDATE_WEIGHT = -2.5, 3.0
# How far from the middle exudates mean oedema, as a share of the crop: about one optic disc.
MACULA = 0.14


def _powered(features: Tensor) -> Tensor:
    return features * features * features + 1e-6


class GeM(layers.Layer):
    """Generalised-mean pooling: between mean and maximum, so that one small lesion still counts."""

    def call(self, features: Tensor) -> Tensor:
        return ops.power(ops.mean(_powered(features), axis=(1, 2)), 1 / GEM_POWER)


class Evidence(layers.Layer):
    """Each cell's part of the summed logits. GeM is a weighted sum, so the split is exact."""

    def call(self, features: Tensor, pooled: Tensor, severity: Tensor) -> Tensor:
        cells = features.shape[1] * features.shape[2]
        weights = severity / (ops.power(pooled, GEM_POWER - 1) * cells)
        return ops.sum(_powered(features) * weights[:, None, None, :], axis=-1)


def _sureness(maps: Tensor) -> Tensor:
    """Squared, so that thousands of faint doubts do not add up to a lesion."""
    return ops.square(ops.sigmoid(maps))


class LogCounts(layers.Layer):
    """For each lesion, the logarithm of one more than the cells that hold it."""

    def call(self, maps: Tensor) -> Tensor:
        return ops.log(1 + ops.sum(_sureness(maps), axis=(1, 2)))


class CentralLogCounts(layers.Layer):
    """The same, with the middle counting most. The macula lies there in most photographs."""

    def call(self, maps: Tensor) -> Tensor:
        offsets = np.linspace(-0.5, 0.5, maps.shape[1], dtype="float32")
        weights = np.exp(-(offsets**2 + offsets[:, None] ** 2) / (2 * MACULA**2))
        return ops.log(1 + ops.sum(ops.multiply(_sureness(maps), weights[..., None]), axis=(1, 2)))


class CountEvidence(layers.Layer):
    """Each cell's part of what the counts add to the summed logits."""

    def call(self, maps: Tensor, severity: Tensor) -> Tensor:
        cells = _sureness(maps)
        counts = ops.sum(cells, axis=(1, 2), keepdims=True) + 1e-6
        return ops.sum(cells * (severity * ops.log(1 + counts) / counts), axis=-1)


@dataclass(frozen=True)
class Network:
    """`model` is what is trained and saved: images in, logits by name out."""

    model: keras.Model
    backbone: Backbone

    def set_trainable(self, part: str) -> None:
        """Freeze layer by layer, which also keeps a frozen batch norm on its stored statistics."""
        frozen = {layer.name for layer in self.backbone.frozen_in(part)}
        for layer in self.model.layers:
            layer.trainable = layer.name not in frozen


def add_head(backbone: Backbone, architecture: Architecture) -> Network:
    """Backbone layers past the deepest stride are left out."""
    if missing := set(architecture.strides) - set(backbone.features):
        raise InputError(f"At this size the backbone has no features at stride {min(missing)}.")

    def separable(x: Tensor, name: str) -> Tensor:
        x = layers.SeparableConv2D(
            architecture.width, 3, padding="same", use_bias=False, name=f"head_{name}"
        )(x)
        return layers.BatchNormalization(momentum=0.9, name=f"head_{name}_norm")(x)

    x = None
    for stride in sorted(set(architecture.strides), reverse=True):
        finer = separable(backbone.features[stride], f"stride{stride}")
        x = finer if x is None else layers.Add()([finer, layers.Resizing(*finer.shape[1:3])(x)])
    x = separable(layers.ReLU()(x), "fused")
    # Cubes overflow in float16, so from here on the model is float32 under any policy.
    features = layers.ReLU(name="head_features", dtype="float32")(x)
    pooled = GeM(name="head_pooled", dtype="float32")(features)
    pooled = layers.Dropout(architecture.dropout, dtype="float32")(pooled)
    output = OUTPUTS[architecture.loss]
    outputs = {"grade": _read_off(pooled, output.start, "head_logits")}
    if architecture.oedema:
        outputs["oedema"] = _read_off(pooled, (UNCOMMON,), "head_oedema")
    if architecture.lesions:
        maps = outputs["lesions"] = layers.Conv2D(
            len(LESIONS),
            1,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.05),
            bias_initializer=keras.initializers.Constant(RARE),
            name="head_lesions",
            dtype="float32",
        )(features)
        start = np.tile(COUNT_WEIGHT * np.array(output.severity), (len(LESIONS), 1))
        counts = LogCounts(dtype="float32")(maps)
        outputs["grade"] = _add_counts(outputs["grade"], counts, start, "head_counted")
    if architecture.lesions and architecture.oedema:
        start = np.array([[EXUDATE_WEIGHT * (kind == "hard_exudates")] for kind in LESIONS])
        counts = CentralLogCounts(dtype="float32")(maps)
        outputs["oedema"] = _add_counts(outputs["oedema"], counts, start, "head_oedema_counted")
    return Network(keras.Model(backbone.model.input, outputs), backbone)


def _read_off(pooled: Tensor, start: tuple[float, ...], name: str) -> Tensor:
    return layers.Dense(
        len(start),
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        bias_initializer=lambda shape, dtype: ops.convert_to_tensor(start, dtype),
        name=name,
        dtype="float32",
    )(pooled)


def _add_counts(logits: Tensor, counts: Tensor, start: Array, name: str) -> Tensor:
    counted = layers.Dense(
        start.shape[1],
        use_bias=False,
        kernel_initializer=lambda shape, dtype: ops.convert_to_tensor(start, dtype),
        name=name,
        dtype="float32",
    )(counts)
    return layers.Add(dtype="float32")([logits, counted])


def with_head(earlier: Network, architecture: Architecture) -> Network:
    """The same backbone under a head that may have more outputs. What it had learned stays."""
    network = add_head(earlier.backbone, architecture)
    for layer in earlier.model.layers:
        if layer.name.startswith("head_"):
            network.model.get_layer(layer.name).set_weights(layer.get_weights())
    return network


def scoring_model(model: keras.Model, loss: Loss) -> keras.Model:
    """The same layers, giving scores."""
    return keras.Model(
        model.input, layers.Lambda(OUTPUTS[loss].score, dtype="float32")(model.output["grade"])
    )


def grading_model(model: keras.Model, loss: Loss) -> keras.Model:
    """Every result in one pass, for a model whose weights will not change again."""

    def severity(dense: str) -> Tensor:
        kernel = ops.convert_to_numpy(model.get_layer(dense).kernel)
        return kernel @ np.array(OUTPUTS[loss].severity, "float32")

    features, pooled = (model.get_layer(name).output for name in ("head_features", "head_pooled"))
    evidence = Evidence(dtype="float32")(features, pooled, severity=severity("head_logits"))
    outputs = {"score": scoring_model(model, loss).output}
    if (maps := model.output.get("lesions")) is not None:
        outputs["lesions"] = layers.Activation("sigmoid", dtype="float32")(maps)
        evidence += CountEvidence(dtype="float32")(maps, severity=severity("head_counted"))
    if (logits := model.output.get("oedema")) is not None:
        outputs["oedema"] = logits[:, 0]
    return keras.Model(model.input, outputs | {"evidence": evidence})
