"""Backbones by name. Each takes RGB values from 0 to 255."""

import inspect
import sys
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers

from aptos.base.errors import InputError
from aptos.models.networks import Features, build_network
from aptos.models.published import IMAGENET, SHORT_NAMES, published

STRIDES = (8, 16, 32)
# The stage `top` trains what lies past this stride.
FROZEN_STRIDE = 8


@dataclass(frozen=True)
class Backbone:
    """`features` holds, by stride, what the last block at that stride gives."""

    model: keras.Model
    features: Features

    def frozen_in(self, part: str) -> list[layers.Layer]:
        """The layers that keep their weights while `head`, `top` or `all` is trained."""
        if part == "top":
            return list(keras.Model(self.model.input, self.features[FROZEN_STRIDE]).layers)
        return list(self.model.layers) if part == "head" else []


def build_backbone(name: str, size: int, keras_weights: str | None = None) -> Backbone:
    """The backbone, with random weights unless it is Keras's own and `keras_weights` names some."""
    images = keras.Input((size, size, 3), name="images")
    if source := published(name):
        mean, deviation = np.array(source.statistics)
        scale = layers.Rescaling((1 / 255 / deviation).tolist(), (-mean / deviation).tolist())
        features, output = build_network(source.network, scale(images))
        return Backbone(keras.Model(images, output), features)
    application = getattr(keras.applications, name, None)
    if not inspect.isfunction(application):
        raise InputError(
            f"model.backbone must be one of {', '.join(SHORT_NAMES)}; timm's full name for an "
            "EfficientNetV2, a ResNet or a ConvNeXt, such as resnet18.a1_in1k; or a "
            f"keras.applications model such as VGG16, InceptionV3 or Xception. Received: {name}"
        )
    prepare = layers.Lambda(sys.modules[application.__module__].preprocess_input)
    network = application(include_top=False, weights=keras_weights, input_tensor=prepare(images))
    model = keras.Model(images, network.output)
    return Backbone(model, _features_by_shape(model, size))


def fold_in_rescaling(efficientnet: keras.Model) -> None:
    """Keras's EfficientNet weights expect a further division by the root of ImageNet's deviation.

    Keras adds a layer for it only on download. Here it becomes part of the weights.
    """
    (layer,) = (each for each in efficientnet.layers if isinstance(each, layers.Normalization))
    mean, variance, count = layer.get_weights()
    layer.set_weights([mean, variance * IMAGENET[1], count])
    layer.finalize_state()


def _features_by_shape(model: keras.Model, size: int) -> Features:
    """Keras's applications declare none. A block ends where its branches join, if it has any."""
    features = {}
    for stride in STRIDES:
        at_stride = [
            layer
            for layer in model.layers
            if len(layer.output.shape) == 4
            and layer.output.shape[1] > 1
            and round(np.log2(size / layer.output.shape[1])) == np.log2(stride)
        ]
        joins = [layer for layer in at_stride if isinstance(layer, layers.Add | layers.Concatenate)]
        if at_stride:
            features[stride] = (joins or at_stride)[-1].output
    return features
