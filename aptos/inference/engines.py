"""What runs a model: ONNX Runtime on the CPU, or Keras on whatever device it has."""

import threading
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import InputError
from aptos.base.quiet import import_keras
from aptos.imaging.pixels import Pixels
from aptos.runs.card import Ensemble, StoredModel
from aptos.runs.folder import RunFolder

# A model's outputs by name, each with a row for each image. Those with more axes are maps.
Outputs = dict[str, Array]
Engine = Callable[[Pixels], Outputs]
EngineName = Literal["onnx", "keras"]
WEIGHTS_KEY, OUTPUTS_KEY = "weights_sha256", "outputs"
FORMAT_1_OUTPUTS = "score evidence"
GPU_BATCHES = (1, 4, 16)


def load_engine(ensemble: Ensemble, model: StoredModel, name: EngineName) -> Engine:
    if name == "keras":
        require_keras("The Keras engine")
        return KerasEngine(ensemble, model, model.checked_weights().read_bytes())
    return onnx_engine(model.checked_onnx(), model.weights_sha256)


def engine_at_hand(models: Iterable[StoredModel]) -> EngineName:
    exported = all(model.onnx_sha256 for model in models)
    return "onnx" if exported and find_spec("onnxruntime") else "keras"


def onnx_session(model: Path | bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # On Windows the variable alone does not.
    options = onnxruntime.SessionOptions()
    # One single-threaded call on each core outruns one call spread over all of them.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxEngine:
    """A pickle holds the model itself, so it grades on a machine that lacks the run's folder."""

    def __init__(self, content: bytes) -> None:
        self.content, self.session = content, onnx_session(content)
        self.metadata = self.session.get_modelmeta().custom_metadata_map
        self.names = self.metadata.get(OUTPUTS_KEY, FORMAT_1_OUTPUTS).split()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.content,)

    def __call__(self, batch: Pixels) -> Outputs:
        """Image by image, which is no slower on a CPU, and so none can change another's result."""
        rows = [self.session.run(None, {"images": one[None].astype(np.float32)}) for one in batch]
        return dict(zip(self.names, map(np.concatenate, zip(*rows, strict=True)), strict=True))


def onnx_engine(path: Path, weights_sha256: str) -> OnnxEngine:
    try:
        engine = OnnxEngine(path.read_bytes())
    except ImportError:
        raise
    except Exception as error:  # Its errors have no common class.
        raise InputError(f"{path} is damaged. `aptos export` writes it again.") from error
    if engine.metadata.get(WEIGHTS_KEY) != weights_sha256:
        raise InputError(f"{path} belongs to another run. `aptos export` writes it again.")
    return engine


class KerasEngine:
    """Images reach the device as bytes. A pickle holds the weights, as `OnnxEngine`'s does."""

    def __init__(self, ensemble: Ensemble, stored: StoredModel, weights: bytes) -> None:
        import_keras()
        from aptos.models.hardware import backend, enable_compilation_cache, has_gpu
        from aptos.models.head import grading_model
        from aptos.models.rebuild import rebuild
        from aptos.models.stand_ins import with_stand_ins

        enable_compilation_cache()
        self.made_from, self.gpu = (ensemble, stored, weights), has_gpu()
        with TemporaryDirectory() as folder:  # Keras reads weights from a path alone.
            copy = replace(stored, folder=RunFolder(Path(folder)))
            copy.folder.weights(copy.name).write_bytes(weights)
            model = grading_model(rebuild(ensemble, copy).model, ensemble.architecture.loss)
        self.model = with_stand_ins(model)
        # Threads can share a model only on TensorFlow's CPU, and once its first call is done.
        self.lock, self.shareable = threading.Lock(), False
        self.thread_safe = not self.gpu and backend() == "tensorflow"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.made_from

    def __call__(self, batch: Pixels) -> Outputs:
        """A GPU compiles the model for each size of batch, so there a batch is filled up."""
        count = len(batch)
        size = next((each for each in GPU_BATCHES if each >= count and self.gpu), count)
        filled = np.resize(batch, (size, *batch.shape[1:])) if size > count else batch
        with nullcontext() if self.shareable else self.lock:
            outputs = self.model.predict_on_batch(filled)
        self.shareable = self.thread_safe
        return {name: values[:count] for name, values in outputs.items()}


def require_keras(what: str) -> None:
    if find_spec("keras") is None:
        raise InputError(
            f"{what} needs the `train` extra (aptos-dr[train]). "
            'In a checkout of aptos: pip install ".[train]"'
        )
