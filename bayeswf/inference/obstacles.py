"""Signs, near some draws, of what a sampler that follows gradients cannot see: a wall, or a jump in the density."""

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats
from bayeswf.inference.chains import spaced_draws
from bayeswf.stats import walls

PATHS = 8  # through the middle of the draws, along which a jump is looked for
REACH = 3  # times as far as a draw, since chains may never have crossed the jump
ZOOMS = 5  # each into a sixteenth of a path, after which a smooth density has no rise left to explain
LEAST_JUMP = 0.5  # in log density; a smaller one costs few rejections
STANDS_OUT = 1000  # times the error elsewhere on the last path, which is large where the density is very steep
_ALONG = np.linspace(0, 1, 17)


def has_wall(entry: Entry, position: Floats) -> bool:
    """Whether the density is 0 a little beyond these draws."""
    return bool(np.isneginf(entry.evaluate(walls.probes(position), gradients=False)[0]).any())


@np.errstate(all="ignore")
def has_jump(entry: Entry, position: Floats) -> bool:
    """Whether the density changes near these draws, over next to no distance, by more than its gradient explains."""
    centre = position.mean(axis=1, keepdims=True)
    offsets = spaced_draws(position, PATHS) - centre
    paths = zip((centre - REACH * offsets).T, (centre + REACH * offsets).T, strict=True)
    return any(_unexplained(entry, start, end) > LEAST_JUMP for start, end in paths)


def _unexplained(entry: Entry, start: Floats, end: Floats) -> float:
    for _ in range(ZOOMS):
        path = start[:, None] + (end - start)[:, None] * _ALONG
        logp, gradient = entry.evaluate(path)
        slopes = (end - start) @ gradient * _ALONG[1]
        gaps = np.nan_to_num(np.abs(np.diff(logp) - (slopes[1:] + slopes[:-1]) / 2), posinf=0)
        start, end = path[:, gaps.argmax()], path[:, gaps.argmax() + 1]
    return float(gaps.max()) if gaps.max() > STANDS_OUT * np.median(gaps) else 0.0
