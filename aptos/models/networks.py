"""The networks that take timm's weights.

Keras's ResNet strides in a different convolution from timm's, and its ConvNeXt uses grouped
convolutions that do not export to ONNX. So those two are built here, under timm's layer names.
"""

from typing import Any

import keras
from keras import layers, ops

Tensor = Any
Features = dict[int, Tensor]
# Each stage's blocks. From 50 layers on, a ResNet's blocks are bottlenecks.
RESNETS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
# The first stage's width, which each later stage doubles, and each stage's blocks.
CONVNEXTS = {
    "atto": (40, (2, 2, 6, 2)),
    "femto": (48, (2, 2, 6, 2)),
    "pico": (64, (2, 2, 6, 2)),
    "nano": (80, (2, 2, 8, 2)),
    "tiny": (96, (3, 3, 9, 3)),
    "small": (96, (3, 3, 27, 3)),
    "base": (128, (3, 3, 27, 3)),
    "large": (192, (3, 3, 27, 3)),
}


def build_network(name: str, images: Tensor) -> tuple[Features, Tensor]:
    """The features by stride, and the output of the whole network."""
    family, _, variant = name.rpartition("_")
    if family == "tf_efficientnetv2":
        return efficientnet_v2(images, variant.upper())
    if family == "convnext":
        return convnext(images, *CONVNEXTS[variant])
    return resnet(images, int(name.removeprefix("resnet")))


def efficientnet_v2(images: Tensor, variant: str) -> tuple[Features, Tensor]:
    application = getattr(keras.applications, f"EfficientNetV2{variant}")
    model = application(
        include_top=False, weights=None, include_preprocessing=False, input_tensor=images
    )
    # Layers are named like block3b_add. Stages 3, 5 and the last end at strides 8, 16 and 32.
    ends = {layer.name[5]: layer.output for layer in model.layers if layer.name.endswith("_add")}
    return {8: ends["3"], 16: ends["5"], 32: ends[max(ends)]}, model.output


def resnet(images: Tensor, depth: int) -> tuple[Features, Tensor]:
    def unit(x: Tensor, width: int, kernel: int, stride: int, conv: str, norm: str) -> Tensor:
        if kernel > 1:
            x = layers.ZeroPadding2D(kernel // 2)(x)
        x = layers.Conv2D(width, kernel, stride, use_bias=False, name=conv)(x)
        return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)

    x = layers.ReLU()(unit(images, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    features = {}
    for stage, blocks in enumerate(RESNETS[depth], start=1):
        width = 32 * 2**stage
        for block in range(blocks):
            name = f"layer{stage}.{block}."
            stride = 2 if block == 0 and stage > 1 else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for number, shape in enumerate(basic if depth < 50 else bottleneck, start=1):
                y = layers.ReLU()(y) if number > 1 else y
                y = unit(y, *shape, f"{name}conv{number}", f"{name}bn{number}")
            if x.shape != y.shape:
                x = unit(x, y.shape[-1], 1, stride, name + "downsample.0", name + "downsample.1")
            x = layers.ReLU()(joined := layers.Add()([x, y]))
        features[2 ** (stage + 1)] = joined
    return features, x


class ChannelScale(layers.Layer):
    """A learned factor for each channel."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.gamma = self.add_weight(shape=shape[-1:], initializer="ones", name="gamma")

    def call(self, x: Tensor) -> Tensor:
        return x * self.gamma


def _gelu(x: Tensor) -> Tensor:
    """Written with erf, because TensorFlow's own uses erfc, which ONNX lacks."""
    return 0.5 * x * (1 + ops.erf(x * 0.5**0.5))


def convnext(images: Tensor, first: int, depths: tuple[int, ...]) -> tuple[Features, Tensor]:
    def norm(x: Tensor, name: str) -> Tensor:
        return layers.LayerNormalization(epsilon=1e-6, name=name)(x)

    x = norm(layers.Conv2D(first, 4, 4, name="stem.0")(images), "stem.1")
    features = {}
    for stage, blocks in enumerate(depths):
        width = first * 2**stage
        if stage:
            name = f"stages.{stage}.downsample."
            x = layers.Conv2D(width, 2, 2, name=name + "1")(norm(x, name + "0"))
        for block in range(blocks):
            name = f"stages.{stage}.blocks.{block}"
            y = layers.DepthwiseConv2D(7, padding="same", name=name + ".conv_dw")(x)
            y = layers.Dense(4 * width, _gelu, name=name + ".mlp.fc1")(norm(y, name + ".norm"))
            y = ChannelScale(name=name)(layers.Dense(width, name=name + ".mlp.fc2")(y))
            x = layers.Add()([x, y])
        features[2 ** (stage + 2)] = x
    return features, x
