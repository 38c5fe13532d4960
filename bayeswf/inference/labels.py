"""Whether modes differ in that parameters trade their values, as the parts of a mixture do when their labels swap."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.results import Health

APART, ALIKE = 2.0, 0.5  # in SDs of their difference: two values that are told apart, and two that are taken for one
SORT_THEM = "Sort the parts, as in mu[1:2] ~ normal(0, 5, ordered=true)."


def swapped(modes: Sequence[Mapping[str, Floats]]) -> list[str]:
    """From each scalar's draws in each mode: those that trade values, if some do in every mode but the first."""
    if len(modes) < 2:
        return []
    names, traded = list(modes[0]), set[int]()
    middles = np.array([np.median(list(mode.values()), axis=1) for mode in modes])
    spreads = np.array([np.std(list(mode.values()), axis=1) for mode in modes])
    for middle, spread in zip(middles[1:], spreads[1:], strict=True):
        moved = np.flatnonzero(np.abs(middle - middles[0]) > APART * np.hypot(spread, spreads[0]))
        gaps = np.abs(middle[moved, None] - middles[0, moved])
        takes_over = gaps < ALIKE * np.hypot(spread[moved, None], spreads[0, moved])
        trading = moved[takes_over.any(axis=0) & takes_over.any(axis=1)]
        if len(trading) < 2:
            return []
        traded.update(trading.tolist())
    return [names[at] for at in sorted(traded)]


def swapped_in(health: Health) -> list[str]:
    """What a sampler recorded of that."""
    return list(getattr(health, "swapped", ()))
