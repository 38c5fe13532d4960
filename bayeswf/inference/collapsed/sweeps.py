"""Gibbs sampling of a vector that is too dear to factor whole, one part after another.

With a part integrated out, its scales take a step of independence Metropolis, and it is then drawn exactly (van Dyk and
Park 2008). All chains move together, since each call has its own cost and the processor's lanes would else be empty.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.inference.collapsed.model import Collapsed, Run, empty_position
from bayeswf.inference.collapsed.proposal import Proposal, adapt, fitted
from bayeswf.inference.collapsed.settling import Peak, peaks_with_mass
from bayeswf.inference.collapsed.summit import PROBE, STRIDES, climb, derivatives, root_of
from bayeswf.inference.collapsed.walks import LEAST_PILOT
from bayeswf.inference.threads import Cores, Stopped

OWN = 0.8  # a part moves the scales whose SD given the other parts is this share of the most that any part leaves them
FIRST_WIDTH = 1.5  # of the first proposals, in those SDs
WARMUPS = (40, 120)  # sweeps, after each run of which the proposals are fitted again
LEAST_WARMUP_CHAINS = 4  # fewer would give too few points for that
MOST_RELUCTANCE = 4  # in log odds, by which two peaks may each favour themselves; chains would else seldom cross


@record
class Move:
    """A part, the scales that it moves, and their proposal. That of a leap covers several peaks, and is kept."""

    part: int
    scales: Ints
    proposal: Proposal | None
    is_leap: bool = False


@dataclass(eq=False)
class Sweeper:
    """`points` and `vectors` hold where each chain stands."""

    model: Collapsed
    moves: Sequence[Move]
    points: Floats
    vectors: Floats
    rng: np.random.Generator
    stop: threading.Event
    accepted: float = 0.0

    @classmethod
    def warmed(cls, model: Collapsed, chains: int, rng: np.random.Generator, stop: threading.Event) -> "Sweeper | None":
        """None unless chains can cross between all the peaks. They start in each, spread wider than the posterior."""
        start = model.starts(rng, 0)[:, 0]
        model = model.centred(start)
        if not (peaks := peaks_with_mass(model, start, rng)):
            return None
        leaping = np.flatnonzero(np.any([peaks[0].differs(peak.point) for peak in peaks], axis=0))
        moves, count = _first_moves(peaks[0], leaping), max(chains, LEAST_WARMUP_CHAINS)
        homes = [peaks[chain % len(peaks)] for chain in range(count)]
        points, vectors = np.column_stack([home.point for home in homes]), np.hstack([home.vector for home in homes])
        for move in moves:
            if move.proposal:
                points[move.scales] = move.proposal.draw(count, rng)
        if len(peaks) > 1:
            if (leap := _leap(peaks, leaping, rng)) is None:
                return None
            moves.append(leap)
        sweeper = cls(model, moves, points, vectors, rng, stop)
        for sweeps in WARMUPS:
            sweeper.adapt(sweeps)
        sweeper.points, sweeper.vectors = sweeper.points[:, :chains], sweeper.vectors[:, :chains]
        return sweeper

    def adapt(self, sweeps: int) -> None:
        seen = []
        for _ in range(sweeps):
            self.sweep()
            seen.append(self.points.copy())
        points = np.hstack(seen[sweeps // 5 :])

        def refitted(move: Move) -> Move:
            if move.is_leap or move.proposal is None:
                return move
            return replace(move, proposal=fitted(points[move.scales], np.ones(points.shape[1]), self.rng, 1))

        self.moves = [refitted(move) for move in self.moves]

    def sweep(self) -> Floats:
        """Returns each chain's log density with the last part integrated out."""
        if self.stop.is_set():
            raise Stopped
        count = self.points.shape[1]
        for move in self.moves:
            both, log_proposal = np.tile(self.points, 2), np.zeros(2 * count)
            if move.proposal:
                both[move.scales, count:] = move.proposal.draw(count, self.rng)
                log_proposal = move.proposal.log_density(both[move.scales])
            logp, vectors = self.model.given_rest(move.part, both, self.vectors, self.rng)
            held, proposed = np.split(logp - log_proposal, 2)
            accepts = proposed + self.rng.standard_exponential(count) > held
            chosen = np.arange(count) + count * accepts
            self.points, self.vectors = both[:, chosen], vectors.take(chosen, axis=1)
            self.accepted += accepts.mean() / len(self.moves)
        return logp[chosen]

    def run(self, size: int, chains: int, draws: int, _: np.random.Generator, cores: Cores) -> Run:
        """Positions of `size` coordinates."""
        return cores.pool.submit(self._run, size, chains, draws).result()

    def _run(self, size: int, chains: int, draws: int) -> Run:
        position = empty_position(
            self.model, size, chains * draws, lambda: self.model.position(self.points, self.vectors)
        )
        logp, self.accepted = np.empty((chains, draws)), 0.0
        for draw in range(draws):
            logp[:, draw] = self.sweep()
            position[:, draw::draws] = self.model.position(self.points, self.vectors)
        return Run(position, logp.ravel(), self.accepted / draws)


def _first_moves(peak: Peak, leaping: Ints) -> list[Move]:
    """One for each part, of all the scales but those that leap."""
    model, point = peak.model, peak.point[:, None]
    if not model.size:
        return [Move(part, leaping, None) for part in range(model.part_count)]
    curvatures = []
    for part in range(model.part_count):
        given, probes = peak.given(part), np.full((1, model.size), 1e-3)
        rough = derivatives(given, point.T, given(point), probes)[1]
        curvatures.append(derivatives(given, point.T, given(point), PROBE * root_of(rough)[1])[1][0])
    widths, moves = root_of(np.array(curvatures))[1], []
    for part, curvature in enumerate(curvatures):
        scales, proposal = np.setdiff1d(np.flatnonzero(widths[part] >= OWN * widths.max(axis=0)), leaping), None
        if len(scales):
            root = root_of(curvature[np.ix_(scales, scales)][None])[0][0]
            proposal = Proposal.around(point[scales, 0], FIRST_WIDTH * root)
        moves.append(Move(part, scales, proposal))
    return moves


def _leap(peaks: Sequence[Peak], scales: Ints, rng: np.random.Generator) -> Move | None:
    """A move of the scales in which the peaks differ, by a part that gives them the same odds from each of them."""
    targets = np.column_stack([peak.point[scales] for peak in peaks])
    for part in range(peaks[0].model.part_count):
        views = [partial(_view, peak, part, scales) for peak in peaks]
        heights = np.array([view(targets) for view in views])
        losses = heights.diagonal()[:, None] - heights
        if (losses + losses.T < MOST_RELUCTANCE).all():
            summit = climb(views[0], targets, STRIDES[STRIDES <= 1], within=np.inf)
            return Move(part, scales, adapt(views[0], summit, LEAST_PILOT, rng), is_leap=True) if summit else None
    return None


def _view(peak: Peak, part: int, scales: Ints, values: Floats) -> Floats:
    """The log density at these values of some scales, with a part integrated out and all else as at the peak."""
    points = np.repeat(peak.point[:, None], values.shape[1], axis=1)
    points[scales] = values
    return peak.given(part)(points)
