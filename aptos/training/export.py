"""The export stage: each weights file in, an ONNX file that is shown to grade alike out."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec

import keras
import numpy as np

from aptos.base.errors import InputError
from aptos.base.files import atomic, digest_file
from aptos.data.drawn import draw_eye
from aptos.imaging.cache import CropCache
from aptos.imaging.preprocess import preprocess
from aptos.inference.engines import OUTPUTS_KEY, WEIGHTS_KEY, Engine, onnx_engine
from aptos.inference.scoring import Scorer, score_cached, score_crops
from aptos.models.head import grading_model
from aptos.models.rebuild import rebuild
from aptos.models.stand_ins import along_rows
from aptos.runs.card import Ensemble, Run, StoredModel
from aptos.runs.record import read_record
from aptos.runs.scores import read_scores
from aptos.training.fitted import PROOF_IMAGES
from aptos.training.score import CPU_TOLERANCE, GPU_TOLERANCE, check_same

# Between two runtimes on one CPU, as a share of an output's largest value or of 1.
TOLERANCE = 1e-3
PROBE_GRADES = (0, 2, 4)


def can_export() -> bool:
    tools = find_spec("tf2onnx") and find_spec("onnxruntime")
    return keras.backend.backend() == "tensorflow" and tools is not None


def export_run(run: Run) -> None:
    """The card learns of each file as it is written, so a failure costs no earlier one."""
    if not can_export():
        raise InputError("The export needs the `train` extra and KERAS_BACKEND=tensorflow.")
    for ensemble in run.ensembles:
        for fold, model in enumerate(ensemble.models):
            with keras.device("cpu"), atomic(run.folder.onnx(model.name)) as draft:
                original = _exportable(ensemble, model)
                draft.write_bytes(as_onnx(original, {WEIGHTS_KEY: model.weights_sha256}))
                exported = onnx_engine(draft, model.weights_sha256)
                _check_against_keras(ensemble, exported, original, model.name)
                _check_against_validation(run, fold, exported)
            run = run.with_model(
                replace(model, onnx_sha256=digest_file(run.folder.onnx(model.name)), int8=False)
            )
            run.write_card()


def _exportable(ensemble: Ensemble, stored: StoredModel) -> keras.Model:
    model = grading_model(rebuild(ensemble, stored).model, ensemble.architecture.loss)
    width = ensemble.preprocessing.size
    for layer in model.layers:
        if isinstance(layer, keras.layers.Normalization):  # Its tensors would become inputs.
            layer.mean, layer.variance = np.array(layer.mean), np.array(layer.variance)
        if isinstance(layer, keras.layers.Rescaling) and np.ndim(layer.scale) == 1:
            layer.scale, layer.offset = along_rows(layer, width)
    return model


def as_onnx(model: keras.Model, properties: Mapping[str, str]) -> bytes:
    """For one image at a time. `model` has its outputs by name."""
    import onnx
    import tensorflow as tf
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    names = list(model.output)
    signature = [tf.TensorSpec((1, *model.input.shape[1:]), tf.float32, name="images")]

    @tf.function(input_signature=signature, autograph=False)  # type: ignore[untyped-decorator]
    def in_order(images: tf.Tensor) -> list[tf.Tensor]:
        outputs = model(images)
        return [outputs[name] for name in names]

    exported, _ = tf2onnx.convert.from_function(in_order, signature, opset=17)
    onnx.helper.set_model_props(exported, {**properties, OUTPUTS_KEY: " ".join(names)})
    return bytes(exported.SerializeToString())


def _check_against_keras(
    ensemble: Ensemble, exported: Engine, model: keras.Model, name: str
) -> None:
    size = ensemble.preprocessing.size
    eyes = [preprocess(draw_eye(grade, seed=grade), [size]).crops[size] for grade in PROBE_GRADES]
    found, expected = (
        score_crops([Scorer(ensemble.preprocessing, (engine,), flips=1)], {size: eyes})
        for engine in (exported, lambda batch: keras.tree.map_structure(np.array, model(batch)))
    )
    for output, values in expected.items():
        tolerance = TOLERANCE * max(1, np.abs(values).max())
        check_same(found[output], values, tolerance, f"The export of {name}, in its {output},")


def _check_against_validation(run: Run, fold: int, exported: Engine) -> None:
    """Where this is the run that scored them, and their crops are still in the cache."""
    if not (run.folder.split.exists() and run.folder.scores.exists()):
        return
    (ensemble,) = run.ensembles
    cache = CropCache(ensemble.preprocessing.size)
    table = read_scores(run.folder).dropna(subset="score")
    table = table[table["fold"] == fold][:PROOF_IMAGES]
    table = table.loc[[cache.recall(sha256) is not None for sha256 in table["sha256"]]]
    scorer = Scorer(ensemble.preprocessing, (exported,), ensemble.flips)
    found = score_cached([scorer], table["sha256"].tolist(), batch_size=1, threads=True)["score"]
    on_cpu = "GPU" not in (read_record(run.folder) or {}).get("device", "GPU")
    tolerance = CPU_TOLERANCE if on_cpu else GPU_TOLERANCE
    check_same(
        found, table["score"], tolerance, f"The export of fold {fold}, on its held-out images,"
    )
