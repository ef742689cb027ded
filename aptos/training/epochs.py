"""Taking one model through the stages of its config, with a checkpoint after every epoch."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import JobError
from aptos.base.work import progress, say
from aptos.config import Config, Stage
from aptos.data.sets import Sample
from aptos.evaluation.metrics import kappa
from aptos.imaging.pixels import Pixels
from aptos.inference.engines import Outputs
from aptos.inference.scoring import Scorer, score_cached
from aptos.models.hardware import device_names, has_gpu, on_tensorflows_cpu
from aptos.models.head import Network, scoring_model
from aptos.models.losses import OUTPUTS, lesion_loss, oedema_loss
from aptos.models.stand_ins import with_stand_ins
from aptos.runs.decision import HALVES, to_grades
from aptos.training.batches import Batch, Batches, Example, steps
from aptos.training.checkpoint import (
    Checkpoint,
    History,
    assign_average,
    save_checkpoint,
    update_average,
)
from aptos.training.dataset import EpochDataset
from aptos.training.devices import pool_statistics
from aptos.training.fitted import PROOF_IMAGES
from aptos.training.loader import load_batches
from aptos.training.optimizer import adamw, one_cycle
from aptos.training.replicas import in_halves, suits_halves

# Batches in each call of `predict`, which takes a while to start.
BATCHES_A_CALL = 12


@dataclass(frozen=True)
class Fold:
    number: int
    training: Sequence[Example]
    validation: Sequence[Sample]
    batch_size: int


class Trainer:
    def __init__(self, network: Network, fold: Fold, config: Config) -> None:
        self.network, self.model, self.fold, self.config = network, network.model, fold, config
        self.history: History = []
        cells = self.model.get_layer("head_features").output.shape[1]
        self.batches = Batches(fold.training, config, fold.batch_size, cells)
        self.steps = self.batches.steps
        self.stream_lock = threading.Lock()
        self.is_distributed = len(device_names()[0]) > 1

    def epochs(self, path: Path) -> Iterator[History]:
        """Train to the last epoch, and give the history after each. No epoch is picked."""
        checkpoint = Checkpoint.read(path)
        self.history = history = list(checkpoint.history)
        resumed_at = len(history)
        if history:
            say(f"Resuming after epoch {resumed_at}.")
            checkpoint.restore(self.model)
        stages = [(stage, epoch) for stage in self.config.stages for epoch in range(stage.epochs)]
        remaining = range(resumed_at, len(stages))
        first_averaged = max(0, len(stages) - self.config.averaged_epochs)
        average = checkpoint.get_average()
        with self.load_epochs(remaining) as loader:
            step_count = len(remaining) * self.steps
            batches = iter(progress(loader, step_count, f"Fold {self.fold.number}", "batch"))
            for epoch in remaining:
                stage, epoch_of_stage = stages[epoch]
                if epoch_of_stage == 0 or epoch == resumed_at:
                    self.compile(stage)
                    if epoch_of_stage:
                        checkpoint.restore(self.training.optimizer)
                started, loss = time.monotonic(), self.fit_epoch(batches, epoch)
                pool_statistics(self.model)
                if epoch >= first_averaged and self.config.averaged_epochs > 1:
                    average = update_average(average, self.model, epoch - first_averaged)
                    if epoch == remaining[-1]:
                        assign_average(average, self.model)
                history.append(row := self._validate_epoch(epoch, stage, loss, started))
                save_checkpoint(path, self.model, self.training.optimizer, history, average)
                say(
                    f"Fold {row['fold']}, epoch {epoch + 1}/{len(stages)} ({stage.train}): "
                    f"loss {row['loss']:.4f}, validation kappa {row['kappa']:.3f}"
                )
                yield history
            next(batches, None)  # Completes the progress bar.

    @contextmanager
    def load_epochs(self, epochs: Iterable[int]) -> Iterator[Iterator[Batch]]:
        """Open one stream of batches, so that the workers continue during validation."""
        rows = (
            row for epoch in epochs for row in self.batches.sample_epoch(self.fold.number, epoch)
        )
        stream = load_batches(self.batches, rows, has_gpu())
        try:
            yield stream
        finally:
            with self.stream_lock:  # After an error, TensorFlow may still be prefetching.
                stream.close()

    def final_scores(self) -> Array:
        """In full precision, as the saved model will give them. No epoch may follow."""
        for layer in self.model.layers:
            layer.dtype_policy = "float32"
        self.scoring = scoring_model(self.model, self.config.model.loss)
        return self.validation_scores(PROOF_IMAGES)

    def validation_scores(self, most: int | None = None) -> Array:
        """With one view, from the model as it is in memory."""
        size, is_thread_safe = self.fold.batch_size, on_tensorflows_cpu()
        lock = nullcontext() if is_thread_safe else threading.Lock()

        def predict(images: Pixels) -> Outputs:
            with lock:
                return self._predict(images)

        if is_thread_safe:  # The first call traces the model, and must not be concurrent.
            predict(np.zeros((1, *self.model.input.shape[1:]), np.uint8))
        scorer = Scorer(self.config.preprocessing, (predict,), flips=1)
        hashes = [sample.photograph.sha256 for sample in self.fold.validation[:most]]
        if self.is_distributed:  # A distribution scope is local to its thread.
            scores = score_cached([scorer], hashes, BATCHES_A_CALL * size)["score"]
        else:
            scores = score_cached([scorer], hashes, size, threads=True)["score"]
        _check_finite(scores, "A validation score")
        return scores

    def fit_epoch(self, stream: Iterator[Batch], epoch: int) -> float:
        """Train on the next batches of `stream`, which are those of `epoch`. Return the loss."""
        get_rows = cache(partial(self.batches.sample_epoch, self.fold.number, epoch))
        dataset = EpochDataset(
            stream,
            self.stream_lock,
            self.steps,
            lambda index: self.batches.build_batch(get_rows()[index]),
        )
        callbacks = [_StopOnNonFiniteLoss()]
        logs = self.training.fit(dataset, verbose=0, shuffle=False, callbacks=callbacks)
        return float(logs.history["loss"][0])

    def _validate_epoch(
        self, epoch: int, stage: Stage, loss: float, started: float
    ) -> dict[str, Any]:
        fold = self.fold
        truth = [sample.entry.grade for sample in fold.validation]
        return {
            "fold": fold.number,
            "epoch": epoch + 1,
            "train": stage.train,
            "loss": round(loss, 5),
            "kappa": round(kappa(truth, to_grades(self.validation_scores(), HALVES)), 5),
            "seconds": round(time.monotonic() - started, 1),
        }

    def _predict(self, images: Pixels) -> Outputs:
        size = self.fold.batch_size
        whole_batches = np.resize(images, (steps(len(images), size) * size, *images.shape[1:]))
        if self.is_distributed:  # `predict_on_batch` would return the batch once for each device.
            scores = self.scoring.predict(whole_batches, size, verbose=0)
        else:
            scores = self.scoring.predict_on_batch(whole_batches)
        return {"score": scores[: len(images)]}

    def compile(self, stage: Stage) -> None:
        self.network.set_trainable(stage.train)
        total = stage.epochs * self.steps
        warmup = min(max(1, round(total * self.config.warmup)), total)
        schedule = one_cycle(stage.learning_rate, total, warmup)
        optimizer = adamw(schedule, self.config.weight_decay)
        losses: dict[str, Any] = {"grade": OUTPUTS[self.config.model.loss].eye_loss}
        losses |= {"lesions": lesion_loss, "oedema": oedema_loss}
        self.training = with_stand_ins(self.model)
        self.scoring = scoring_model(self.training, self.config.model.loss)
        if suits_halves(self.fold.batch_size):
            self.training = in_halves(self.training)
        self.training.compile(optimizer, {name: losses[name] for name in self.model.output})
        self.training.optimizer.build(self.model.trainable_variables)


class _StopOnNonFiniteLoss(keras.callbacks.Callback):
    # Keras then reads the loss on another thread, so the loop does not wait for the device.
    async_safe = True

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        _check_finite(logs["loss"], "The training loss")


def _check_finite(values: Array | float, what: str) -> None:
    if not np.isfinite(values).all():
        raise JobError(
            f"{what} is NaN or infinite, so training has stopped. Lower the stage's "
            "learning_rate and start again with --overwrite."
        )
