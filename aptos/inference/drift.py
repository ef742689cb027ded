"""Noticing a batch that does not look like the photographs that a grader was made with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from aptos.base.arrays import Array
from aptos.base.work import say
from aptos.imaging.look import Look

# A photograph is strange if it is farther from the grader's own than this share of those are from
# each other. A batch is strange if this share of it is, and no fewer than this many.
FAMILIAR = 0.9
STRANGE_SHARE, STRANGE_COUNT = 0.5, 5
# The first so many of a batch stand for it, and the grader needs so many to be compared with.
BATCH_SAMPLE, LEAST_KNOWN = 2000, 30


@contextmanager
def watch_for_drift(known: Array) -> Iterator[Callable[[Look], None]]:
    looks: list[Look] = []

    def watch(look: Look) -> None:
        if look and len(looks) < BATCH_SAMPLE:
            looks.append(look)

    yield watch
    if len(looks) >= STRANGE_COUNT and len(known) >= LEAST_KNOWN:
        strange = are_strange(np.array(looks), known)
        if strange.sum() >= STRANGE_COUNT and strange.mean() >= STRANGE_SHARE:
            say(
                f"{strange.mean():.0%} of these photographs differ in light, colour or sharpness "
                "from those that the grader was made with, so its thresholds may not suit them. "
                "`aptos calibrate` fits them to your camera, from about 100 labelled patients."
            )


def are_strange(looks: Array, known: Array) -> Array:
    """By the distance to the nearest known look, with each direction scaled to their spread."""
    spreads, directions = np.linalg.eigh(np.cov(known.T))
    looks, known = (each @ directions / np.sqrt(spreads + 1e-6) for each in (looks, known))
    usual = np.partition(_squared_distances(known, known), 1, axis=1)[:, 1]
    nearest: Array = _squared_distances(looks, known).min(axis=1)
    return np.asarray(nearest > np.quantile(usual, FAMILIAR))


def _squared_distances(one: Array, other: Array) -> Array:
    distances: Array = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1) - 2 * one @ other.T
    return distances
