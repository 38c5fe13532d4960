"""The peak of a density of a few coordinates, by Newton's method on differences, from several starts at once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.records import record

type LogDensity = Callable[[Floats], Floats]
"""From coordinates by points to the log density of each point, which is -inf where it is undefined."""

MOST_STEPS = 40  # a scale that starts a million times too small or large takes about ten
STRIDES = np.array([1 / 64, 1 / 8, 1 / 2, 1, 2.5, 8])  # the multiples of Newton's step that are tried
SCAN = np.sinh(0.075 * np.arange(-40, 41))  # along each axis from a peak: steps of 0.075 near it, and out to 10
FAR_SCAN = np.sinh(0.2 * np.arange(-22, 23))  # out to 40, where a mixing precision takes up a gap of 1e9 SDs
MOVED = 1.0  # in units of its prior: a coordinate has left its middle, or has left the peak
LONGEST = 2.0  # of Newton's steps, and of the SDs: coordinates are in units of their prior
PROBE = 0.05  # the step of a difference, in conditional SDs
ARRIVED = 0.01  # in log density; a step that gains less ends the climb
SAME = 1.0  # in SDs: a start that comes this near to a higher one is on the same slope
MOST_MODES = 4  # a conflict makes one for each scale that can take it up; more are the sign of a rugged density
RIVAL = 12  # in log mass. Another peak within this of the best may hold some draws, given the error of Laplace's method


@record
class Summit:
    """`root` times its transpose is the covariance that the curvature at `point` implies.

    Its `rivals` are those other of the `peaks` that were found which may have mass, the heaviest first.
    """

    point: Floats
    root: Floats
    log_mass: float = 0.0  # by Laplace's method, up to a constant
    rivals: tuple["Summit", ...] = ()
    peaks: int = 1

    @property
    def is_alone(self) -> bool:
        return not self.rivals

    @property
    def modes(self) -> tuple["Summit", ...]:
        return self, *self.rivals


def search(log_density: LogDensity, starts: Floats, within: float = RIVAL) -> Summit | None:
    """As `climb`, whose long strides may pass over a peak. So it then climbs gently from where others may be.

    Where a prior and the data conflict, one scale takes up the gap in one mode. In another, none does, or another does.
    """
    if (first := climb(log_density, starts, within=within)) is None or len(first.modes) > MOST_MODES:
        return first
    peaks, others = [mode.point for mode in first.modes], list[Floats]()
    for peak in peaks:
        others += _bumps(log_density, peak) + _exchanges(log_density, peak)
    if not others:
        return first
    second = climb(log_density, np.column_stack(peaks + others), STRIDES[STRIDES <= 1], within)
    return second and replace(second, peaks=max(first.peaks, second.peaks))


def _along_axes(log_density: LogDensity, point: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Axes by steps: the points that lie so far from this one, and their log densities."""
    size = len(point)
    lines = point + np.eye(size)[:, None] * steps[:, None]
    return lines, log_density(lines.reshape(-1, size).T).reshape(size, -1)


def _bumps(log_density: LogDensity, peak: Floats) -> list[Floats]:
    lines, heights = _along_axes(log_density, peak, SCAN)
    is_bump = (heights[:, 1:-1] > heights[:, :-2]) & (heights[:, 1:-1] >= heights[:, 2:]) & (SCAN[1:-1] != 0)
    return list(lines[:, 1:-1][is_bump])


def _exchanges(log_density: LogDensity, peak: Floats) -> list[Floats]:
    """With one coordinate put back in the middle of its prior, the points to which that drives another."""
    axes, found = np.arange(len(peak)), []
    for axis in np.flatnonzero(np.abs(peak) > MOVED):
        lines, heights = _along_axes(log_density, np.where(axes == axis, 0, peak), FAR_SCAN)
        best = heights.argmax(axis=1)
        found += list(lines[axes, best][(np.abs(FAR_SCAN[best]) > MOVED) & (axes != axis)])
    return found


@np.errstate(all="ignore")
def climb(log_density: LogDensity, starts: Floats, strides: Floats = STRIDES, within: float = RIVAL) -> Summit | None:
    """The peak with most mass, or None if the density is nowhere finite. `starts` is coordinates by points.

    Its rivals are the peaks whose log mass is `within` so much of its own.
    """
    heights = log_density(starts)
    points, heights = starts.T[np.isfinite(heights)], heights[np.isfinite(heights)]
    if not len(points):
        return None
    count, size = points.shape
    probes, roots = np.full((count, size), 1e-3), np.tile(np.eye(size), (count, 1, 1))
    moving, kept = np.ones(count, dtype=bool), np.ones(count, dtype=bool)
    for _ in range(MOST_STEPS):
        if not len(at := np.flatnonzero(moving)):
            break
        slope, curvature = derivatives(log_density, points[at], heights[at], probes[at])
        roots[at], widths = root_of(curvature)
        was_coarse = (probes[at] > 10 * PROBE * widths).any(axis=1)
        probes[at] = PROBE * widths
        step = np.matvec(roots[at], np.vecmat(slope, roots[at]))
        step /= np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / LONGEST)
        line = points[at, None] + strides[:, None] * step[:, None]
        tried = log_density(line.reshape(-1, size).T).reshape(len(at), -1)
        gain = tried.max(axis=1) - heights[at]
        points[at[gain > 0]] = line[np.arange(len(at)), tried.argmax(axis=1)][gain > 0]
        heights[at] += np.maximum(gain, 0)
        moving[at] = (gain > ARRIVED) | was_coarse
        kept &= ~_follows(points, heights, roots, kept)
        moving &= kept
    masses = np.where(kept, heights + np.linalg.slogdet(roots)[1], -np.inf)
    heaviest = np.argsort(-masses, kind="stable")[: max(1, np.count_nonzero(masses > masses.max() - within))]
    best, *rivals = (Summit(points[at], roots[at], float(masses[at])) for at in heaviest)
    return replace(best, rivals=tuple(rivals), peaks=int(kept.sum()))


@np.errstate(all="ignore")
def derivatives(log_density: LogDensity, points: Floats, heights: Floats, probes: Floats) -> tuple[Floats, Floats]:
    """The gradient and minus the Hessian at each of `points`, which is points by coordinates; 0 where undefined."""
    count, size = points.shape
    axes, (i, j) = np.eye(size), np.triu_indices(size, 1)
    stencil = points[:, None] + probes[:, None] * np.vstack([axes, -axes, axes[i] + axes[j]])
    changes = log_density(stencil.reshape(-1, size).T).reshape(count, -1) - heights[:, None]
    ahead, behind, across = np.split(changes, [size, 2 * size], axis=1)
    curvature = -(ahead + behind)[:, None] * axes
    curvature[:, i, j] = curvature[:, j, i] = ahead[:, i] + ahead[:, j] - across
    slope, curvature = (ahead - behind) / (2 * probes), curvature / (probes[:, None] * probes[:, :, None])
    return np.where(np.isfinite(slope), slope, 0), np.where(np.isfinite(curvature), curvature, 0)


def root_of(curvature: Floats) -> tuple[Floats, Floats]:
    """A root of each inverse, also where the density is flat or convex, and the SD along each coordinate."""
    widths = np.maximum(np.abs(curvature.diagonal(axis1=1, axis2=2)), LONGEST**-2) ** -0.5
    values, vectors = np.linalg.eigh(curvature * widths[:, None] * widths[:, :, None])
    axes = widths[:, :, None] * vectors
    longest = LONGEST / np.linalg.norm(axes, axis=1)
    return axes * np.minimum(np.abs(values) ** -0.5, longest)[:, None], widths


def _follows(points: Floats, heights: Floats, roots: Floats, kept: Bools) -> Bools:
    """Whether each point is near to a higher one, by the SDs of both."""
    distances = np.linalg.norm(np.linalg.solve(roots, (points[None] - points[:, None]).mT), axis=1)
    rank = np.argsort(np.argsort(-heights, kind="stable"))
    is_near = np.maximum(distances, distances.T) < SAME
    return np.asarray((is_near & (rank[None] < rank[:, None]) & kept).any(axis=1))
