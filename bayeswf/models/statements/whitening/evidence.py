"""What the likelihood says of the vector, as a normal density in it: Laplace's approximation at some draws."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Depends, leaf, replaced
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.values import Values
from bayeswf.models.statements.vector import Linear, gain_of
from bayeswf.store.cache import Arrays

_PREDICTOR = leaf("predictor", depends=Depends.ROW | Depends.UNKNOWN)
SMALL_STEP = 1e-4  # relative, for the curvature at a single point
DENSE = 0.2  # the share of nonzero slopes from which a dense product is the quicker

type Sparse = Any  # SciPy's, whose import is put off


@record(eq=False)
class Evidence:
    """The log-likelihood is near `sharpness^2 * (pull'v - v'Hv / 2)`, where H has `information` at (`one`, `other`).

    v is w times each of the vector's gains, end to end. The entries cover one triangle of what H adds up to for w.
    A parameter's values are its part of w, times any `rotations`.
    """

    one: Ints
    other: Ints
    information: Floats
    pull: Floats
    rotations: Mapping[str, Floats]

    def arrays(self, layout: Layout) -> Arrays:
        found = {f"evidence {key}": getattr(self, key) for key in ("one", "other", "information", "pull")}
        return found | {f"rotation {list(layout.levels).index(name)}": each for name, each in self.rotations.items()}

    @classmethod
    def of_arrays(cls, layout: Layout, arrays: Arrays) -> Self | None:
        if "evidence pull" not in arrays:
            return None
        keys = {name: f"rotation {at}" for at, name in enumerate(layout.levels)}
        one, other, information, pull = (arrays[f"evidence {key}"] for key in ("one", "other", "information", "pull"))
        return cls(one, other, information, pull, {name: arrays[key] for name, key in keys.items() if key in arrays})

    @classmethod
    @np.errstate(all="ignore")
    def at(cls, layout: Layout, sample: Values) -> Self:
        from scipy import sparse

        vector, rows, size = layout.placement.vector, layout.rows, len(layout.placement.places)
        pull = np.zeros(len(vector.gains) * size)
        information = sparse.csr_array((len(pull), len(pull)))
        square = sample.compute([vector.sharpness], rows[:1])[0] ** 2
        values = np.vstack([sample.known[name].values for name in vector.names])
        mean = np.concatenate([(gain * values).mean(axis=1) for gain in sample.compute(vector.gains, rows[:1])])
        for predictor in vector.predictors:
            slope, curvature = (_mean(each / square) for each in bends(sample, predictor))
            loadings, weights = _loadings(layout, sample, predictor), np.maximum(curvature, 0)
            pull += loadings.T @ (slope + weights * (loadings @ mean))
            information += _weighted_square(loadings, weights)
        rotations = {}
        for name, field in layout.fields.items():
            span = layout.placement.spans[name]
            if (rotation := field.rotation(partial(_block, information, span))) is not None:
                rotations[name], pull[span] = rotation, rotation.T @ pull[span]
                information = _rotated(information, span, rotation)
        entries = information.tocoo()
        one, other = np.array([entries.row, entries.col], dtype=np.int64)
        is_lower = one % size >= other % size
        return cls(one[is_lower], other[is_lower], entries.data[is_lower], pull, rotations)


@np.errstate(all="ignore")
def bends(sample: Values, predictor: Linear) -> tuple[Floats, Floats]:
    """The slope of each training row's log-likelihood by a predictor, and minus its second derivative; by draws.

    The difference spans the draws, which smooths a kink. At one draw, a row that bends the wrong way, as an outlier
    does under heavy tails, gets the square of its slope.
    """
    rows, (log_lik,) = sample.rows, replaced([sample.model.program.log_lik], {predictor.whole: _PREDICTOR})
    at, roots = sample.full(sample.compute([predictor.whole], rows)[0], rows), gradient(log_lik, [_PREDICTOR])
    step = at.std(axis=1, keepdims=True)
    step = np.where(step > 0, step, SMALL_STEP * (1 + np.abs(at)))
    behind, slope, ahead = (sample.compute(roots, rows, {_PREDICTOR: at + side * step / 2})[0] for side in (-1, 0, 1))
    slope, curvature = sample.full(slope, rows), sample.full((behind - ahead) / step, rows)
    return slope, curvature if sample.size > 1 else np.where(curvature > 0, curvature, slope**2)


def _mean(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0).mean(axis=1)


def _loadings(layout: Layout, sample: Values, predictor: Linear) -> Sparse:
    """Rows by the vector's coordinates, once for each gain: the predictor's slopes."""
    from scipy import sparse

    rows, size, gains = layout.rows, len(layout.placement.places), layout.placement.vector.gains
    total = sparse.csr_array((len(rows), len(gains) * size))
    for node, slope in zip(predictor.leaves, predictor.slopes, strict=True):
        at = gains.index(gain) if (gain := gain_of(slope)) in gains else 0
        values = np.broadcast_to(_mean(sample.compute([slope], rows, {gains[at]: np.ones((1, 1))})[0]), len(rows))
        for weights, places in layout.terms_of(node, rows):
            columns = np.broadcast_to(layout.placement.in_vector[places], len(rows))
            used = np.flatnonzero(columns >= 0)
            total += sparse.csr_array(((values * weights)[used], (used, at * size + columns[used])), shape=total.shape)
    return total


def _weighted_square(loadings: Sparse, weights: Floats) -> Sparse:
    from scipy import sparse

    if loadings.nnz > DENSE * loadings.shape[0] * loadings.shape[1]:
        dense = loadings.toarray()
        return sparse.csr_array(dense.T * weights @ dense)
    return loadings.T @ sparse.diags_array(weights) @ loadings


def _block(matrix: Sparse, span: slice) -> Floats:
    return np.asarray(matrix[span, span].toarray())


def _rotated(information: Sparse, span: slice, rotation: Floats) -> Sparse:
    """The rotation leaves the parameter's own block diagonal, so only that diagonal is worked out."""
    from scipy import sparse

    inside = np.zeros(information.shape[0])
    inside[span] = 1
    own, others = sparse.diags_array(inside), sparse.diags_array(1 - inside)
    turn = sparse.block_diag([sparse.eye_array(span.start), rotation, sparse.eye_array(len(inside) - span.stop)])
    across = others @ information @ own @ turn
    inside[span] = np.sum(rotation * (information[span, span] @ rotation), axis=0)
    return sparse.csr_array(others @ information @ others + across + across.T + sparse.diags_array(inside))
