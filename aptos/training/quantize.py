"""An exported backbone in 8 bits, which a CPU runs about twice as fast. The head keeps 32."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from aptos.base.arrays import Array
from aptos.imaging.pixels import Pixels
from aptos.inference.engines import onnx_session

Node = Any
OPERATIONS = ("Conv", "Sigmoid", "Mul", "Add", "GlobalAveragePool")
TINY = re.compile("_se_(reduce|expand)")
# A tensor keeps this share of the range that it has in a typical image. Rare peaks are cut off,
# which costs less than the coarser steps that they would force on everything else.
KEPT_RANGE = 0.7
# Swish is flat below the first number, and never gives less than the second.
SWISH_FLAT, SWISH_LOWEST = -7.0, -0.28


def quantize(exported: bytes, images: Sequence[Pixels]) -> bytes:
    """`images` are a few dozen of the model's own inputs, of every grade."""
    batches = [image[None].astype(np.float32) for image in images]

    class Reader(quantization.CalibrationDataReader):
        left = iter(batches)

        def get_next(self) -> dict[str, Array] | None:
            return next(({"images": batch} for batch in self.left), None)

    with tempfile.TemporaryDirectory() as folder:
        whole, folded, small = (Path(folder, f"{name}.onnx") for name in "abc")
        whole.write_bytes(exported)
        quantization.quant_pre_process(whole, folded, skip_symbolic_shape=True)  # Batch norm goes.
        model = onnx.load(folded)
        nodes = list(_backbone(model))
        quantization.quantize_static(
            folded,
            small,
            Reader(),
            per_channel=True,
            reduce_range=True,  # With all 8 bits in the weights, sums overflow on older CPUs.
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=[node.name for node in nodes],
            extra_options={"TensorQuantOverrides": _ranges(model, nodes, batches)},
        )
        return small.read_bytes()


def _backbone(model: onnx.ModelProto) -> Iterator[Node]:
    """From the first convolution to the head, but for the tiny layers that weigh the channels."""
    started, in_head = False, set[str]()
    for node in model.graph.node:
        started |= node.op_type == "Conv"
        if "/head_" in node.name or in_head & {*node.input}:
            in_head.update(node.output)
        elif started and node.op_type in OPERATIONS and not TINY.search(node.name):
            yield node


def _ranges(model: onnx.ModelProto, nodes: list[Node], batches: list[Array]) -> dict[str, Any]:
    names = [node.output[0] for node in nodes if node.op_type in ("Conv", "Mul", "Add")]
    probe = deepcopy(model)
    probe.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = onnx_session(probe.SerializeToString())
    ends = [[(one.min(), one.max()) for one in session.run(names, {"images": b})] for b in batches]
    before_swish = {node.input[0] for node in nodes if node.op_type == "Sigmoid"}
    products = {node.output[0] for node in nodes if node.op_type == "Mul"}
    ranges = {}
    for name, (low, high) in zip(names, KEPT_RANGE * np.median(ends, axis=0), strict=True):
        low = max(low, SWISH_FLAT) if name in before_swish else low
        low = SWISH_LOWEST if name in products else low
        ranges[name] = [{"rmin": np.float32(low), "rmax": np.float32(high)}]
    return ranges
