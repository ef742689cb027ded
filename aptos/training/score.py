"""The score stage: each weights file, loaded anew, on the images that it was kept from."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from aptos.base.errors import JobError
from aptos.base.files import digest_file
from aptos.base.grades import GRADED, USABLE
from aptos.config import load_config
from aptos.inference.scoring import load_scorer, score_cached
from aptos.models.hardware import release_memory
from aptos.runs.card import Ensemble, StoredModel
from aptos.runs.folder import RunFolder, model_name
from aptos.runs.scores import read_text_table, write_scores
from aptos.training.fitted import PROOF_IMAGES, read_fitted

# A GPU trains in half precision, and even its single precision is coarser than a CPU's.
CPU_TOLERANCE, GPU_TOLERANCE = 0.005, 0.15


def fitted_ensemble(folder: RunFolder) -> Ensemble:
    config = load_config(folder.config)
    names = map(model_name, range(config.folds))
    models = tuple(StoredModel(folder, name, digest_file(folder.weights(name))) for name in names)
    return Ensemble(config.preprocessing, config.model, config.flips, models)


def score_held_out(folder: RunFolder) -> None:
    ensemble, batch_size = fitted_ensemble(folder), load_config(folder.config).batch_size
    table = read_text_table(folder.split).astype({"fold": int})
    table = table.rename(columns={"grade": "truth", "oedema": "oedema_truth"})
    table = table[table["fold"] < len(ensemble.models)]
    table = table.assign(score=np.nan, oedema_score=np.nan, seen_in="")
    for fold, model in enumerate(ensemble.models):
        release_memory()
        scorer = load_scorer(replace(ensemble, models=(model,)), "keras")
        rows = (table["fold"] == fold) & (table["status"] == USABLE)
        hashes = table["sha256"][rows].tolist()
        if (fitted := read_fitted(folder, model.name)) and fitted.own_scores:
            found = score_cached([replace(scorer, flips=1)], hashes[:PROOF_IMAGES], batch_size)
            tolerance = GPU_TOLERANCE if fitted.gpu else CPU_TOLERANCE
            expected = fitted.own_scores[:PROOF_IMAGES]
            check_same(found["score"], expected, tolerance, f"{model.name}, once it is reloaded,")
        outputs = score_cached([scorer], hashes, batch_size, threads=True)
        table.loc[rows, "score"] = outputs["score"].round(6)
        table.loc[rows, "oedema_score"] = np.round(outputs.get("oedema", np.nan), 6)
        del scorer
    table = table[table["leaked"] == "0"]
    write_scores(folder, table.replace({"status": {USABLE: GRADED}}))


def check_same(found: ArrayLike, expected: ArrayLike, tolerance: float, what: str) -> None:
    gap = np.abs(np.asarray(found) - np.asarray(expected)).max(initial=0)
    if not gap <= tolerance:
        raise JobError(f"{what} gives other results than it should, by up to {gap:.2g}.")
