"""Finding copies of an image, resized, re-encoded or mirrored, without comparing all pairs."""

from collections.abc import Sequence

import numpy as np

from aptos.base.arrays import Array
from aptos.data.groups import join_groups, linked
from aptos.imaging.fingerprint import BYTES, NEAR, add_mirror_images, as_words, distance
from aptos.imaging.preprocess import Photograph

# A pair of copies has four chances in each round, one for each way of mirroring both.
ROUNDS = 32
WINDOW = 4


def duplicate_groups(photographs: Sequence[Photograph]) -> Array:
    """A group number for each photograph. Copies share one."""
    # Pictures that show next to nothing are alike without being copies.
    prints = list(dict.fromkeys(each.fingerprint for each in photographs if each.usable))
    near = dict(zip(prints, near_groups(as_words(b"".join(prints))).tolist(), strict=True))
    return join_groups(
        [each.sha256 for each in photographs],
        [near.get(each.fingerprint, "") for each in photographs],
    )


def near_groups(words: Array) -> Array:
    """Sort by a random handful of bits and compare neighbours. Copies meet in some round."""
    random = np.random.default_rng(0)
    row_count = len(words)
    words = add_mirror_images(words).reshape(-1, words.shape[1])
    pairs = [np.empty((2, 0), int)]
    for _ in range(ROUNDS):
        chosen = words.view(np.uint8)[:, random.choice(BYTES, 8, replace=False)]
        order = np.argsort(np.ascontiguousarray(chosen).view(np.uint64).ravel())
        ranked = words[order]
        for gap in range(1, WINDOW + 1):
            close = np.flatnonzero(distance(ranked[gap:], ranked[:-gap]) < NEAR)
            pairs.append(order[[close, close + gap]])
    return linked(row_count, *np.concatenate(pairs, axis=1) % max(row_count, 1))
