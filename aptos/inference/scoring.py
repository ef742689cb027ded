"""The one way from crops to scores: for validation, teachers, calibration, grading and Kaggle."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aptos.base.arrays import Array
from aptos.base.errors import JobError
from aptos.base.work import in_threads
from aptos.imaging.cache import CropCache
from aptos.imaging.crop_settings import Preprocessing
from aptos.imaging.normalize import normalize
from aptos.imaging.pixels import Pixels
from aptos.inference.engines import Engine, EngineName, Outputs, load_engine
from aptos.runs.card import Ensemble

# The step through rows and through columns for each view. Each is its own inverse.
VIEWS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
# Maps the running means of the scalar outputs, and the variance that the remaining passes can add
# to them, to a mask of the images that need no further pass.
EarlyExit = Callable[[Outputs, float], Array]


@dataclass(frozen=True)
class Scorer:
    """An ensemble that is ready to run. A pass is one of its engines on one view."""

    preprocessing: Preprocessing
    engines: tuple[Engine, ...]
    flips: int
    share: float = 1.0

    @property
    def passes(self) -> int:
        return len(self.engines) * self.flips


def load_scorer(ensemble: Ensemble, engine: EngineName) -> Scorer:
    engines = tuple(load_engine(ensemble, model, engine) for model in ensemble.models)
    return Scorer(ensemble.preprocessing, engines, ensemble.flips, ensemble.share)


def score_crops(
    scorers: Sequence[Scorer],
    crops: Mapping[int, Sequence[Pixels]],
    early_exit: EarlyExit | None = None,
) -> Outputs:
    """Each output's mean over a scorer's passes, blended by share. `crops` holds a batch by size.

    The passes run in rounds, and no image leaves before every scorer has had its say.
    """
    inputs = {
        each: np.array([normalize(crop, each.normalization) for crop in crops[each.size]])
        for each in {scorer.preprocessing for scorer in scorers}
    }
    shares = np.array([scorer.share for scorer in scorers])
    shares, passes = shares / shares.sum(), np.array([scorer.passes for scorer in scorers])
    rows = np.arange(len(inputs[scorers[0].preprocessing]))
    means: list[Outputs] = [{} for _ in scorers]
    for done in range(passes.max()):
        for scorer, mean in zip(scorers, means, strict=True):
            if done < scorer.passes:
                for name, values in _one_pass(scorer, done, inputs[scorer.preprocessing][rows]):
                    so_far = mean.setdefault(name, np.zeros(values.shape))
                    so_far[rows] += (values - so_far[rows]) / (done + 1)
        if early_exit and done + 1 < passes.max():
            scalars = [
                {name: values[rows] for name, values in mean.items() if values.ndim == 1}
                for mean in means
            ]
            left = shares**2 @ (1 / np.minimum(done + 1, passes) - 1 / passes)
            if not len(rows := rows[~early_exit(blend_outputs(scalars, shares), left)]):
                break
    return blend_outputs(means, shares)


def blend_outputs(parts: Sequence[Outputs], shares: Array) -> Outputs:
    """Each output comes from the parts that have it."""
    return {
        name: _blend(
            [part[name] for part in parts if name in part], shares[[name in part for part in parts]]
        )
        for name in {name for part in parts for name in part}
    }


def score_in_batches(
    scorers: Sequence[Scorer], hashes: Sequence[str], batch_size: int, threads: bool = False
) -> Iterator[Outputs]:
    """The outputs for images that are in the crop cache, with every pass.

    `threads` suits a stored model. One that is in training cannot be shared between them.
    """
    caches = [CropCache(size) for size in {scorer.preprocessing.size for scorer in scorers}]

    def score(start: int) -> Outputs:
        batch = hashes[start : start + batch_size]
        return score_crops(scorers, {cache.size: list(map(cache.read, batch)) for cache in caches})

    starts = range(0, len(hashes), batch_size)
    return in_threads(score, starts) if threads else map(score, starts)


def score_cached(
    scorers: Sequence[Scorer], hashes: Sequence[str], batch_size: int, threads: bool = False
) -> Outputs:
    """The same for all images at once, without the maps."""
    parts: dict[str, list[Array]] = {"score": [np.empty(0)]}
    for outputs in score_in_batches(scorers, hashes, batch_size, threads):
        for name, values in outputs.items():
            if values.ndim == 1:
                parts.setdefault(name, []).append(values)
    return {name: np.concatenate(values) for name, values in parts.items()}


def lighter(scorers: Sequence[Scorer]) -> tuple[Sequence[Scorer], str]:
    """The scorers with fewer passes, if that can be, and a sentence on what was dropped."""
    if (flips := max(scorer.flips for scorer in scorers)) > 1:
        fewer = [replace(scorer, flips=min(scorer.flips, flips // 2)) for scorer in scorers]
        return fewer, f"Dropped flips: from {flips} views to {flips // 2}."
    if (models := sum(scorer.passes for scorer in scorers)) == 1:
        return scorers, "There is nothing left to drop."
    victim = max(scorers, key=lambda scorer: (scorer.passes, -scorer.share))
    fewer = [replace(one, engines=one.engines[:-1]) if one is victim else one for one in scorers]
    return [one for one in fewer if one.engines], f"Dropped a model: {models - 1} left."


def _one_pass(scorer: Scorer, number: int, batch: Pixels) -> list[tuple[str, Array]]:
    """Models differ more than views do, so every model comes before the next view."""
    view, model = divmod(number, len(scorer.engines))
    flip = np.s_[:, :: VIEWS[view][0], :: VIEWS[view][1]]
    outputs = scorer.engines[model](np.ascontiguousarray(batch[flip]))
    if any(len(values) != len(batch) for values in outputs.values()):
        raise JobError(f"A model was given {len(batch)} images, and answered for another number.")
    return [(name, values[flip] if values.ndim > 2 else values) for name, values in outputs.items()]


def _blend(parts: list[Array], shares: Array) -> Array:
    if parts[0].ndim > 2:  # Maps are brought to the size of the finest.
        size = max(part.shape[1:3] for part in parts)[::-1]
        parts = [np.array([cv2.resize(one, size) for one in part]) for part in parts]
    # Not a matrix product, for which NumPy wakes threads that then spin on every core.
    blended: Array = np.average(parts, axis=0, weights=shares)
    return blended
