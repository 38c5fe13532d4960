"""Folds from pseudo-random keys, so that a split depends on the items alone and not on their order or a seed."""

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Ints, members

type Keys = NDArray[np.uint64]


def assign(keys: Keys, k: int, strata: Keys | None = None) -> Ints:
    """A fold from 0 to k - 1 for each distinct key. Fold sizes differ by at most one.

    Folds are runs of the items in key order, so a new item moves at most one other across each boundary. Each stratum,
    given by a key of its own, is laid out evenly along that order, and so shared evenly among the folds.
    """
    strata = np.zeros_like(keys) if strata is None else strata
    place = np.empty(len(keys))
    for items in members(strata):
        offset = strata[items] / 2.0**64  # from 0 to 1, so that the strata do not all begin in the first fold
        place[items[np.argsort(keys[items])]] = (np.arange(len(items)) + offset) / len(items)
    folds = np.empty(len(keys), dtype=np.int64)
    folds[np.lexsort((keys, place))] = np.arange(len(keys)) * k // len(keys)
    return folds
