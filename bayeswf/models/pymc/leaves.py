"""The numbers that a function put into its model, and how to carry what it learnt of some rows over to more.

This catches what `summaries` cannot see, such as a library's z-scores. Two models are built, on the training rows and
on all rows. Where an array differs between them by a shift and a factor, that change is undone.
"""

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.subtensor import AdvancedSubtensor

from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.pymc.interpret import evaluate

EXACT = 1e-9  # of an array's largest value: a smaller difference is rounding


def leaves(model: pm.Model) -> list[Variable]:
    """Every constant and `pm.Data`, in an order that is the same for all models of one structure."""
    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    inputs = graph_inputs([*model.basic_RVs, *model.potentials, *model.deterministics, *observed])
    numeric = (leaf for leaf in inputs if isinstance(leaf, Constant | SharedVariable) and hasattr(leaf.type, "dtype"))
    return [leaf for leaf in numeric if not hasattr(leaf.type, "format")]  # which a sparse matrix has


def numbers(model: pm.Model) -> list[np.ndarray]:
    return [np.asarray(value) for value in evaluate(leaves(model))]


def indices(model: pm.Model) -> list[np.ndarray]:
    """The arrays of whole numbers that the likelihood picks elements with."""
    picks = (each.owner for each in ancestors(model.observed_RVs) if each.owner)
    inputs = graph_inputs(
        [part for node in picks if isinstance(node.op, AdvancedSubtensor) for part in node.inputs[1:]]
    )
    return [np.asarray(value) for value in evaluate(list(set(inputs).intersection(leaves(model)))) if np.ndim(value)]


def assign(leaf: Variable, values: np.ndarray) -> None:
    """Only for a model that was just built, and that nothing has read yet."""
    if np.array_equal(evaluate([leaf])[0], values, equal_nan=True):
        return
    is_whole = np.dtype(leaf.dtype).kind != "f"
    values = np.array(np.round(values) if is_whole and values.dtype.kind == "f" else values, dtype=leaf.dtype)
    if isinstance(leaf, SharedVariable):
        leaf.set_value(values)
    else:
        leaf.data = leaf.type.filter(values)
        vars(leaf).pop("_unique_value", None)


def are_same(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(np.array_equal(one, other, equal_nan=True) for one, other in pairs)


def align(taught: pm.Model, wider: pm.Model, places: Ints, rows: int) -> bool:
    """Give `wider`, a model of so many rows, the centres and scales of `taught`, whose rows stand at `places` in it.

    The result is false if the two still differ in their arrays with a value for each row.
    """
    known, others = numbers(taught), leaves(wider)
    if [array.ndim for array in known] != [leaf.type.ndim for leaf in others]:
        return False
    agree = True
    for small, leaf, large in zip(known, others, numbers(wider), strict=True):
        is_real = large.dtype.kind == "f"
        if small.shape == large.shape:
            if is_real:
                assign(leaf, small)
            continue
        by_row = len(large) == rows and len(small) == len(places)
        if small.shape[1:] != large.shape[1:] or len(small) > len(large):
            agree &= not by_row or bool(np.isin(large, (0, 1)).all())  # dummies, of which some level has none
            continue
        shared = places if by_row else np.arange(len(small))
        if not is_real:
            agree &= not by_row or _same_partition(small, large[shared])
        elif (undone := _undone(small, large, shared)) is not None:
            assign(leaf, undone)
        else:
            agree &= not by_row
    return agree


def _same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays of codes tell the same levels apart."""
    pairs = np.unique(np.column_stack([first.ravel(), second.ravel()]), axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def _undone(small: np.ndarray, large: Floats, shared: Ints) -> Floats | None:
    """`large`, with each column shifted and scaled so that its rows `shared` equal `small`; None if that cannot be."""
    if not small.size:
        return large
    targets, columns = small.reshape(len(small), -1).astype(float), large.reshape(len(large), -1).copy()
    for target, column in zip(targets.T, columns.T, strict=True):
        given, finite = column[shared], np.isfinite(target)
        tolerance = EXACT * np.abs(target[finite]).max(initial=0)
        if np.allclose(given, target, rtol=0, atol=tolerance, equal_nan=True):
            continue
        seen = np.unique(given[finite])
        # A line goes through any two points, so it then says nothing of a third.
        if not np.isfinite(seen).all() or not len(seen) or (len(seen) <= 2 and not np.isin(column, seen).all()):
            return None
        shift, factor = straight_line(given[finite], target[finite])
        column[:] = shift + factor * column
        if not np.allclose(column[shared], target, rtol=0, atol=tolerance, equal_nan=True):
            return None
    return columns.reshape(large.shape)


def straight_line(x: Floats, y: Floats) -> tuple[float, float]:
    """The shift and the factor of the line through the two points with the extreme x."""
    low, high = x.argmin(), x.argmax()
    factor = (y[high] - y[low]) / (x[high] - x[low]) if x[high] > x[low] else 1.0
    return float(y[low] - factor * x[low]), float(factor)
