"""Do the evidence maps point at lesions? Measured on IDRiD's masks, beside Grad-CAM and chance.

python -m benchmarks.evidence RUN "IDRiD/A. Segmentation"
"""

import sys
import tempfile
import timeit
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import keras
import numpy as np
import onnx
import tensorflow as tf

from aptos import Grader
from aptos.imaging.normalize import normalize
from aptos.inference.engines import OUTPUTS_KEY, WEIGHTS_KEY, onnx_engine
from aptos.inference.evidence import evidence_in_frame
from aptos.models.rebuild import rebuild
from benchmarks.common import header, row

TOLERANCE = 0.025  # Of the retina's diameter: a quarter of an optic disc's, roughly.
RIM = 0.05  # Likewise, inwards from the retina's outline.
LESIONS = ("MA", "HE", "EX", "SE")

grader, root = Grader.load(sys.argv[1], flips=1), Path(sys.argv[2])
(ensemble,) = grader.runs[0].ensembles
network, settings = rebuild(ensemble, ensemble.models[0]), ensemble.preprocessing
model, deepest = network.model, max(ensemble.architecture.strides)
layers = {
    "Grad-CAM, backbone's last block": network.backbone.features[deepest],
    "Grad-CAM, head's last layer": model.get_layer("head_features").output,
}
probe = keras.Model(model.input, [model.output["grade"], *layers.values()])


@tf.function
def grad_cams(batch):
    with tf.GradientTape() as tape:
        logits, *features = probe(batch)
        severity = tf.reduce_sum(logits)
    pairs = zip(features, tape.gradient(severity, features), strict=True)
    return [tf.reduce_sum(x[0] * tf.reduce_mean(slope[0], (0, 1)), -1) for x, slope in pairs]


hits, rims = defaultdict(list), defaultdict(list)
paths = sorted(root.glob("1. Original Images/*Training*/*.jpg"))
for path in paths:
    result = grader.grade(path)
    assert not result.row["seen_in"], f"the grader has seen {path}"
    size = result.photograph.width // 8, result.photograph.height // 8
    masks = [next(root.rglob(f"{path.stem}_{kind}.tif"), None) for kind in LESIONS]
    marked = [cv2.imread(mask).max(axis=2) > 0 for mask in masks if mask]
    lesions = cv2.resize(np.any(marked, axis=0) * np.uint8(255), size, interpolation=cv2.INTER_AREA)
    diameter = result.photograph.retina.diameter(*size)
    near = cv2.distanceTransform(np.uint8(lesions == 0), cv2.DIST_L2, 0) <= TOLERANCE * diameter
    flat = evidence_in_frame(replace(result, evidence=np.ones((2, 2), np.float32)), *size) > 0.5
    depth = cv2.distanceTransform(np.pad(np.uint8(flat), 1), cv2.DIST_L2, 0)[1:-1, 1:-1]
    rim = depth <= RIM * diameter
    crop = normalize(result.photograph.crops[settings.size], settings.normalization)
    batch = crop[None].astype(np.float32)
    maps = {"evidence map": result.evidence} | dict(zip(layers, grad_cams(batch), strict=True))
    for name, values in maps.items():
        heat = evidence_in_frame(replace(result, evidence=np.array(values)), *size)
        hits[name].append(heat.any() and near.flat[heat.argmax()])
        rims[name].append(heat[rim].sum() / max(heat.sum(), 1e-9))
    hits["a random point in the retina"].append(near[flat].mean())
    rims["a random point in the retina"].append(rim[flat].mean())

header("map", f"peak near a lesion, of {len(paths)}", "share on the rim")
for name in hits:
    row(name, f"{np.mean(hits[name]):.0%}", f"{np.mean(rims[name]):.0%}")

whole = onnx.load(ensemble.models[0].checked_onnx())
bare = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(whole)).extract_model(
    ["images"], [whole.graph.output[0].name]
)
onnx.helper.set_model_props(bare, {WEIGHTS_KEY: "", OUTPUTS_KEY: "score"})
with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
    onnx.save(bare, file.name)
    engines = [grader.scorers[0].engines[0], onnx_engine(Path(file.name), "")]
times = [
    [timeit.timeit(lambda run=run: run(batch), number=1) for run in engines] for _ in range(300)
]
with_map, without = np.median(times, axis=0)
print(f"\nModel time: {1000 * without:.2f} ms, and {with_map / without - 1:+.1%} with the map")
