"""Joining rows into groups, such as a patient's images together with their copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aptos.base.arrays import Array


def join_groups(*keys: Sequence[Any] | Array, pairs: Sequence[tuple[int, int]] = ()) -> Array:
    """Number the groups that form when rows which share any key are joined. "" joins nothing.

    `pairs` are indices of further rows to join.
    """
    rows = np.arange(len(keys[0]))
    firsts = []
    for key in keys:
        first: dict[Any, int] = {}
        firsts += [
            row if value == "" else first.setdefault(value, row) for row, value in enumerate(key)
        ]
    edges = np.array([np.tile(rows, len(keys)), firsts], int)
    return linked(len(rows), *np.hstack([edges, np.array(pairs, int).reshape(-1, 2).T]))


def linked(count: int, one: Array, other: Array) -> Array:
    """Number the connected groups of `count` rows, given pairs of rows."""
    links = coo_array((np.ones(len(one), bool), (one, other)), shape=(count, count))
    groups: Array = connected_components(links, directed=False)[1]
    return groups
