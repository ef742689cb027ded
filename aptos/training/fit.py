"""The fit stage: a plan in, a weights file for each fold out."""

import time
from dataclasses import replace

import keras

from aptos.base.errors import OutOfTimeError
from aptos.base.files import atomic, digest_file, write_csv
from aptos.models.hardware import release_memory
from aptos.models.head import Network, add_head, with_head
from aptos.models.rebuild import rebuild
from aptos.models.weights import pretrained_backbone
from aptos.runs.folder import RunFolder, model_name
from aptos.training.checkpoint import History
from aptos.training.devices import use_devices
from aptos.training.epochs import Fold, Trainer
from aptos.training.examples import Teachers, examples
from aptos.training.fitted import Fitted, read_fitted
from aptos.training.plan import Plan

HISTORY_COLUMNS = ("fold", "epoch", "train", "loss", "kappa", "seconds")
# Training stops unless the time that is left would hold this many more epochs.
EPOCHS_IN_HAND = 1.5


def fit_models(plan: Plan, folder: RunFolder, deadline: float) -> None:
    """Train every fold that is not done yet."""
    history: History = []
    teachers = Teachers(plan, folder)
    for fold in range(plan.config.folds):
        fitted = read_fitted(folder, model_name(fold))
        history += (fitted or _fit(plan, fold, teachers, folder, history, deadline)).history
    write_csv(folder.history, HISTORY_COLUMNS, history)


def _fit(
    plan: Plan, fold: int, teachers: Teachers, folder: RunFolder, earlier: History, deadline: float
) -> Fitted:
    name, training = model_name(fold), examples(plan, fold, teachers)
    release_memory()  # Layers then also get the same names in every process.
    with use_devices(plan.config.mixed_precision) as devices:
        batch_size = devices.shareable(min(plan.config.batch_size, len(training)))
        network = new_network(plan, fold)
        trainer = Trainer(
            network, Fold(fold, training, plan.validation(fold), batch_size), plan.config
        )
        for history in trainer.epochs(folder.checkpoint(name)):
            write_csv(folder.history, HISTORY_COLUMNS, earlier + history)
            if time.time() + EPOCHS_IN_HAND * history[-1]["seconds"] > deadline:
                raise OutOfTimeError("Stopped at the time limit. The same command resumes the run.")
        with atomic(folder.weights(name)) as draft:
            # A new wrapper has no optimizer, whose state would triple the file.
            keras.Model(network.model.input, network.model.output).save_weights(draft)
        scores = trainer.final_scores().tolist()
    fitted = Fitted(trainer.history, digest_file(folder.weights(name)), scores, devices.gpu)
    fitted.write(folder, name)
    folder.checkpoint(name).unlink()
    return fitted


def new_network(plan: Plan, fold: int) -> Network:
    config = plan.config
    keras.utils.set_random_seed(config.seed + fold)
    if plan.start:
        (earlier,) = plan.start.models_for(fold)
        resized = replace(earlier, preprocessing=config.preprocessing)
        return with_head(rebuild(resized, earlier.models[0]), config.model)
    backbone = pretrained_backbone(config.model.backbone, config.preprocessing.size, config.weights)
    return add_head(backbone, config.model)
