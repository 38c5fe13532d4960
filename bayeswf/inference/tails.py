"""Which quantities have a tail so heavy that their mean, SD and Monte Carlo error cannot be trusted.

The draws alone miss the worst cases: chains that never enter a long, narrowing ridge look light-tailed, and give too
small a mean with a small error. So a skewed parameter's tail is followed in the density, far beyond the draws.
"""

from collections.abc import Mapping

import numpy as np

from bayeswf.compiler.affine import Affine
from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats
from bayeswf.inference.chains import spaced_draws
from bayeswf.inference.climb import climb_holding
from bayeswf.inference.density import Density
from bayeswf.inference.geometry import precondition
from bayeswf.stats.tails import kurtosis, pareto_shape

# From a Pareto k of 1/2 on, the variance is infinite.
HEAVY_DENSITY = 0.42  # the density's k is nearly exact: this parts Student's t with 2 degrees of freedom from 3
HEAVY_DRAWS = 0.6  # the draws' k has an SD of 0.1, and thousands of quantities may be tried
LIGHT = 0.3  # a tail that falls faster than this anywhere on the way is followed no further
FOLLOW_KURTOSIS = 10  # above an exponential's
FIT_KURTOSIS = 40  # below this, no few draws carry the variance
MOST_FOLLOWED = 6  # tails, the most peaked first, since each costs several optimisations
ORDERED_DRAWS = 24  # a quantity and a coordinate that put so many draws in one order are functions of each other
REACH = np.array([1, 3, 9, 27])  # in distances from the median to the draws' 99% point
LINE_POINTS = 200  # along a coordinate, among which the points of `REACH` are found
MOST_MEASURED = 30  # coordinates; with more, measuring every axis costs too much, and the curvature must serve
PACES = np.geomspace(1e-3, 1e9, 120)  # along an axis, in the SDs that its curvature implies, which has a floor


def has_suspects(values: Mapping[str, Floats]) -> bool:
    """Whether `heavy_tails` has anything to look into, which needs no density to tell."""
    return bool((kurtosis(list(values.values())) > FOLLOW_KURTOSIS).any())


def heavy_tails(density: Density, position: Floats, values: Mapping[str, Floats]) -> dict[str, float]:
    """The Pareto k of each such quantity, by name, heaviest first. `values` are those at `position`."""
    names, draws = list(values), list(values.values())
    peaked = np.nan_to_num(kurtosis(draws))
    shapes: dict[str, float] = {}
    followed: list[int] = []
    suspects = np.argsort(-peaked)[: np.count_nonzero(peaked > FOLLOW_KURTOSIS)]
    if not len(suspects):
        return {}
    sampled = density.values(position[:, :1])
    thinned = spaced_draws(position, ORDERED_DRAWS)
    coordinate_of = {order.tobytes(): at for at, order in enumerate(np.argsort(thinned, kind="stable"))}
    coordinate_of |= {order.tobytes(): at for at, order in enumerate(np.argsort(-thinned, kind="stable"))}
    for at in suspects:
        order = np.argsort(spaced_draws(draws[at][None], ORDERED_DRAWS)[0], kind="stable")
        coordinate = coordinate_of.get(order.tobytes())  # the one of which this quantity is a function, if any
        if coordinate is not None and names[at] in sampled and len(followed) < MOST_FOLLOWED:
            followed.append(at)
            if (k := _follow(density, position, coordinate, names[at], draws[at])) > HEAVY_DENSITY:
                shapes[names[at]] = k
    rest = np.setdiff1d(np.flatnonzero(peaked > FIT_KURTOSIS), followed)
    fitted = pareto_shape([draws[at] for at in rest])
    shapes |= {names[at]: float(k) for at, k in zip(rest, fitted, strict=True) if k > HEAVY_DRAWS}
    return dict(sorted(shapes.items(), key=lambda item: -item[1]))


@np.errstate(all="ignore")
def _follow(density: Density, position: Floats, coordinate: int, name: str, draws: Floats) -> float:
    """The Pareto k far out in the longer tail, from Laplace's approximation to the marginal density; 0 if it ends."""
    median = np.median(draws)
    edge = np.argsort(np.abs(draws - median))[int(0.99 * len(draws))]
    point, own = position[:, edge], position[coordinate]
    line = np.repeat(point[:, None], LINE_POINTS, axis=1)
    line[coordinate] += (point[coordinate] - np.median(own)) * (np.geomspace(1, 100, LINE_POINTS) - 1)
    log_distance = np.log(np.abs(density.values(line)[name] - median))
    stops = np.searchsorted(np.nan_to_num(log_distance, nan=np.inf), log_distance[0] + np.log(REACH))
    if stops[-1] == len(log_distance):  # the parameter is bounded
        return 0
    stretch = np.abs(np.gradient(line[coordinate]) / np.gradient(log_distance))
    ridge: list[Floats] = []  # the top at each stop
    masses: list[float] = []
    k = 0.0
    for step, stop in enumerate(stops):
        point = ridge[-1].copy() if ridge else point.copy()
        if step > 1:
            heading = ridge[-1] - ridge[-2]
            point += heading * (line[coordinate, stop] - point[coordinate]) / heading[coordinate]
        point[coordinate] = line[coordinate, stop]
        try:
            top, log_density = _marginal(density, point, coordinate)
        except np.linalg.LinAlgError:  # the curvature overflows
            return 0
        ridge.append(top)
        masses.append(log_density + np.log(stretch[stop]))  # for each unit of log distance
        if step:
            k = (log_distance[stop] - log_distance[stops[step - 1]]) / np.maximum(masses[-2] - masses[-1], 0.1)
            if not k > LIGHT:
                return 0
    return float(k)


def _marginal(density: Density, point: Floats, coordinate: int) -> tuple[Floats, float]:
    """With one coordinate held, the top over the others, and their log integral up to a constant; NaN if none."""
    entry = density.entry()
    end = climb_holding(entry, density.sparsity, point, coordinate, steps=100)
    if not end.arrived[0]:
        return point, np.nan
    top = end.position
    local = precondition(entry, density.sparsity, top)
    own_width = np.linalg.norm(local.transposed().apply(np.eye(len(point), 1, -coordinate)))
    log_integral = end.logp[0] + local.log_volume - np.log(own_width)
    if 1 < len(point) <= MOST_MEASURED:
        log_integral += _log_widening(entry, local, top, coordinate, end.logp[0])
    return top[:, 0], log_integral


def _log_widening(entry: Entry, local: Affine, top: Floats, coordinate: int, height: float) -> float:
    """The log of the true widths over Laplace's, along the principal axes that keep `coordinate` fixed.

    Curvature says nothing of the width of a flat top, such as the one between two classes that a predictor separates.
    """
    size = len(top)
    factor = local.linear().apply(np.eye(size))
    keeping = np.linalg.svd(factor[[coordinate]])[2][1:].T
    directions, lengths, _ = np.linalg.svd(factor @ keeping, full_matrices=False)
    paces = np.concatenate([-PACES[::-1], PACES])
    points = top[:, :, None] + (directions * lengths)[:, :, None] * paces
    logp = entry.evaluate(points.reshape(size, -1))[0].reshape(size - 1, -1)
    widths = np.trapezoid(np.nan_to_num(np.exp(logp - height)), paces)
    return float(np.log(widths / np.sqrt(2 * np.pi)).sum())
