"""The search for a density's local maxima: short climbs from the draws, and from all over the prior."""

import threading
from dataclasses import replace

import numpy as np

from bayeswf.compiler.affine import Affine
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.inference.climb import Climbs, climb
from bayeswf.inference.density import Density


@record
class Effort:
    """The starts of a round of the search, the steps of each climb, and the most rounds."""

    starts: int
    steps: int
    rounds: int


THOROUGH = Effort(starts=96, steps=80, rounds=6)
GLANCE = Effort(starts=8, steps=20, rounds=1)  # a regression has a second mode only where prior and data conflict
STARTS_A_TOP = 30  # rounds go on until there were so many starts for each top found, as more tops mean smaller basins
LEAST_SHARE = 0.1  # of the budget is spent in any case, so that where climbs are short, small basins are found
NEARLY_UP = 10.0  # a climb whose steps ran out counts if it came this near to the highest log density
VALLEY = 1.0  # a dip in the log density that is shallower than this hinders no chain
MOST_PEAKS = 12  # the highest that are kept, besides those that the chains found
FAR_BELOW = 30.0  # a peak lower than the highest by this, and `VOLUME` for each coordinate, has no mass
VOLUME = 5.0  # the log of how much wider than another a peak may plausibly be, in one coordinate
MOST_WIDENED = 20  # the coordinates that `VOLUME` counts
DIFFERENT = 4  # posterior SDs by which a coordinate of another climb's end must differ, to be worth borrowing
NEIGHBOURS = 3  # the nearest peaks on whose slope a new one is looked for
SAME_PLACE = 0.1  # a squared distance within which no valley fits
MOST_ZEROED = 200  # coordinates, up to which each is tried at 0
BESIDE = 0.2  # posterior SDs from 0, where a density that is lower by `VALLEY` on both sides shows a spike
_ALONG = np.array([0.003, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])  # where a path is tested for a valley


@record
class Peak:
    """`drawn` tells a peak that was reached from a chain's draw or its rivals from one that the search alone found."""

    position: Floats
    logp: float
    smooth: bool  # as in `Climbs`
    drawn: bool


class Search:
    """It works in the coordinates that `affine` makes round, so that a unit is about one posterior SD."""

    def __init__(self, density: Density, affine: Affine, rng: np.random.Generator, stop: threading.Event) -> None:
        self.density, self.affine, self.rng, self.stop = density, affine, rng, stop
        self.entry = affine.wrap(density.entry())
        self.peaks: list[Peak] = []

    def run(self, draws: Floats, effort: Effort, budget: int) -> list[Peak]:
        """The peaks that may have mass, and those above `draws`. No round starts after `budget` gradients."""
        starts, drawn = np.hstack([draws, self._starts(draws, effort.starts)]), draws.shape[1]
        if effort is THOROUGH and len(draws) <= MOST_ZEROED:
            starts = np.hstack([starts, self._spikes(draws)])
        spent = 0
        heights: set[float] = set()  # of every top so far, however low
        for done in range(1, effort.rounds + 1):
            ends = climb(self.entry, self.affine.undo(starts), effort.steps, self.stop)
            self._add(ends, np.arange(drawn), drawn=True)
            worthy = ends.arrived | (ends.logp > max(peak.logp for peak in self.peaks) - NEARLY_UP)
            others = np.flatnonzero(worthy[drawn:]) + drawn
            self._add(ends, others, drawn=False)
            heights.update(np.round(ends.logp[ends.smooth] - self.peaks[0].logp).tolist())
            drawn, spent = 0, spent + ends.gradients
            tops_seen = max(len(heights), sum(peak.smooth for peak in self.peaks))
            enough = done * effort.starts >= STARTS_A_TOP * (tops_seen + 2) and spent >= LEAST_SHARE * budget
            if done == effort.rounds or enough or spent >= budget:
                break
            tops = self.affine.apply(np.column_stack([peak.position for peak in self.peaks]))
            starts = np.hstack([self._starts(tops, effort.starts), self._crossed(ends.position[:, others])])
        kept = [peak for peak in self.peaks if peak.drawn or peak.logp > self._floor()]
        tops = self.affine.apply(np.column_stack([peak.position for peak in kept]))
        return [replace(peak, position=top) for top, peak in zip(tops.T, kept, strict=True)]

    def _starts(self, known: Floats, count: int) -> Floats:
        """Points of the prior; and, for a mode that differs in little, known points moved partly towards those."""
        rng, size = self.rng, len(known)
        far = self.density.scatter(rng, count)
        near = known[:, rng.integers(known.shape[1], size=count)]
        share = np.ones((size, count))  # how far each coordinate goes from near to far
        chances = np.ones(size)  # of a coordinate's being moved: a plate's levels share one parameter's chance
        for plate in self.density.sparsity.plates:
            chances[plate] = 1 / max(len(plate), 1)
        for column in range(count // 2, count):
            if column % 3:  # one or two coordinates go all the way
                share[:, column] = 0
                share[rng.choice(size, 1 + column % 2, p=chances / chances.sum()), column] = 1
            else:  # all go from a thirtieth of the way to three times as far
                share[:, column] = 10 ** rng.uniform(-1.5, 0.5)
        return near + share * (far - near)

    def _spikes(self, draws: Floats) -> Floats:
        """A draw with each coordinate at 0 that has a spike there, and with all of those at 0.

        That is where priors put their spikes, and no climb finds one unless the prior can be drawn from.
        """
        entry, draw = self.density.entry(), draws[:, :1]
        zeroed, aside = draw - np.diag(draw[:, 0]), np.diag(BESIDE * draws.std(axis=1))
        logp = entry.evaluate(np.hstack([zeroed, zeroed - aside, zeroed + aside]), gradients=False)[0]
        at_zero, left, right = logp.reshape(3, -1)
        spiked = at_zero > np.maximum(left, right) + VALLEY
        if not spiked.any():
            return zeroed[:, spiked]
        return np.hstack([zeroed[:, spiked], np.where(spiked[:, None], 0, draw)])

    def _crossed(self, ends: Floats) -> Floats:
        """The highest peak with one coordinate from another climb's end, where that leaves the density highest.

        When each of many groups has modes of its own, a random start puts some group in a poor one.
        """
        best = max(self.peaks, key=lambda peak: peak.logp).position
        coordinates, others = np.nonzero(np.abs(ends - best[:, None]) > DIFFERENT)
        chosen = self.rng.permutation(len(others))[: 8 * THOROUGH.starts]
        crossed = np.repeat(self.affine.apply(best[:, None]), len(chosen), axis=1)
        cells = coordinates[chosen], others[chosen]
        crossed[cells[0], np.arange(len(chosen))] = self.affine.apply(ends)[cells]
        logp = self.density.entry().evaluate(crossed, gradients=False)[0]
        return crossed[:, np.argsort(-logp)[: THOROUGH.starts // 4]]

    def _floor(self) -> float:
        return max(peak.logp for peak in self.peaks) - FAR_BELOW - VOLUME * min(self.entry.size, MOST_WIDENED)

    def _add(self, ends: Climbs, chosen: Ints, drawn: bool) -> None:
        for at in chosen[np.argsort(-ends.logp[chosen])]:
            end = Peak(ends.position[:, at], float(ends.logp[at]), bool(ends.smooth[at]), drawn)
            higher = sum(peak.logp > end.logp and not peak.drawn for peak in self.peaks)
            if not drawn and (higher >= MOST_PEAKS or end.logp < self._floor()):
                return
            nearest_first = sorted(self.peaks, key=lambda peak: np.abs(peak.position - end.position).max())
            if not any(self._on_slope_of(peak, end) for peak in nearest_first[:NEIGHBOURS]):
                self.peaks.append(end)

    def _on_slope_of(self, peak: Peak, end: Peak) -> bool:
        """Whether a straight path leads from `end` up to `peak` with no valley on the way."""
        gap = peak.position - end.position
        if end.logp > peak.logp + VALLEY:
            return False
        if gap @ gap < SAME_PLACE and end.logp > peak.logp - VALLEY:
            return True
        path = end.position[:, None] + gap[:, None] * _ALONG
        logp = np.append(end.logp, self.entry.evaluate(path, gradients=False)[0])
        return bool((np.maximum.accumulate(logp) - logp).max() < VALLEY)
