"""Which members of one series of scores a second series repeats, in order and with noise."""

import numpy as np

from bayeswf.core.arrays import Floats, Ints

PASSES = 2  # the second follows the line that the first found between the two
LEAST_EXPLAINED = 0.9  # of the variance. Below it, a neighbour is too often as good a partner as the right one
CLEARER = 3  # times the misfit, which the same scores must have in reverse, since free skips make any series fit a bit


def nearest(old: Floats, new: Floats, skips: int, spare: float = np.inf) -> tuple[Ints, float]:
    """Rising positions in `old`, one for each of `new`, with the least sum of squared differences; and that sum.

    At most `skips` of `old` are passed over. A position past its end is no partner, and costs `spare`. The work is
    the product of `skips` and the length of `new`.
    """
    costs, improves = np.zeros(skips + 1), []
    for at, value in enumerate(new.tolist()):
        window = old[at : at + skips + 1]
        costs[: len(window)] += np.square(window - value)
        costs[len(window) :] += spare
        least = np.minimum.accumulate(costs)
        improves.append(np.packbits(costs == least))
        costs = least
    skipped, positions = skips, np.empty(len(new), dtype=np.int64)
    for at in reversed(range(len(new))):
        skipped = int(np.flatnonzero(np.unpackbits(improves[at], count=skipped + 1))[-1])
        positions[at] = at + skipped
    return positions, float(costs[-1])


def followed(old: Floats, new: Floats, skips: int) -> Ints | None:
    """As `nearest` for log scores, which a refit may shift and stretch. None unless `new` plainly follows `old`."""
    old, new = _depths(old), _depths(new)
    for _ in range(PASSES):
        positions, _ = nearest(old, new, skips, (1 - LEAST_EXPLAINED) * old.var())
        paired = positions < len(old)
        was, now = old[positions[paired]], new[paired]
        if not paired.any() or not np.ptp(was) or not np.ptp(now):
            return None
        new = was.mean() + (new - now.mean()) * was.std() / now.std()
    if np.corrcoef(was, now)[0, 1] < LEAST_EXPLAINED**0.5:
        return None
    spare = (1 - LEAST_EXPLAINED) * old.var()
    positions, misfit = nearest(old, new, skips, spare)
    return positions if CLEARER * misfit < nearest(old, new[::-1], skips, spare)[1] else None


def _depths(scores: Floats) -> Floats:
    """For a normal model these are the sizes of the errors, which a refit moves alike in good rows and in bad."""
    depths = np.sqrt(scores.max() - scores)
    return depths / (np.median(depths) or 1)
