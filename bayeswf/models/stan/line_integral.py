"""The integral of a density of one number that is known only by its values, wherever on the line its mass lies."""

from collections.abc import Callable

import numpy as np

from bayeswf.core.arrays import Floats

FINEST, REACH = 1e-5, 30.0  # nodes lie at FINEST * sinh(t) for t up to REACH, so from 1e-5 to 5e7 from the mode
SEARCH_NODES, SEARCHES = 201, 8  # each search comes about seven times nearer to the mode
NODES = 2001
NEGLIGIBLE = 1e-4  # of the mass, at a node where the density can no longer be followed
ROUNDS_OFF = 30.0  # a bounded value rounds onto its bound beyond this, so an end there is not the density's own
ERROR = 0.01  # in the log; a rule with half the nodes must agree so well


@np.errstate(all="ignore")
def log_integral(log_density: Callable[[Floats], Floats], centre: float = 0.0) -> float:
    """By the trapezoid rule on a sinh scale. NaN if the mass has no end, or cannot be pinned down."""

    def at(count: int) -> tuple[Floats, Floats, Floats]:
        t = np.linspace(-REACH, REACH, count)
        nodes = centre + FINEST * np.sinh(t)
        values = np.nan_to_num(log_density(nodes), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        return nodes, values, np.log(FINEST * np.cosh(t) * (t[1] - t[0]))

    for _ in range(SEARCHES):
        nodes, values, _ = at(SEARCH_NODES)
        best = int(values.argmax())
        if not np.isfinite(values[best]):
            return np.nan
        is_settled = values[best] - values[SEARCH_NODES // 2] < 0.1
        centre = float(nodes[best])
        if is_settled:
            break
    nodes, values, log_widths = at(NODES)
    total = float(np.logaddexp.reduce(values + log_widths))
    shares, is_finite = np.exp(values + log_widths - total), np.pad(np.isfinite(values), 1)
    is_last = is_finite[1:-1] & ~(is_finite[:-2] & is_finite[2:]) & (np.abs(nodes) > ROUNDS_OFF)
    is_sound = (shares[is_last] < NEGLIGIBLE).all() and abs(2 * shares[::2].sum() - 1) < ERROR
    return total if is_sound else np.nan
