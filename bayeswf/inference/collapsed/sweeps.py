"""Gibbs sampling of a vector that is too dear to factor whole, one part after another.

With a part integrated out, its scales take a step of independence Metropolis, and it is then drawn exactly (van Dyk and
Park 2008). All chains move together, since each call has its own cost and the processor's lanes would else be empty.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.inference.collapsed.model import Collapsed, Run
from bayeswf.inference.collapsed.proposal import Proposal, fitted
from bayeswf.inference.collapsed.summit import PROBE, climb, derivatives, root_of, search
from bayeswf.inference.threads import Cores, Stopped

SETTLING = 3  # sweeps at fixed scales, and then as many with the scales at their peak
OWN = 0.8  # a part moves the scales whose SD given the other parts is this share of the most that any part leaves them
FIRST_WIDTH = 1.5  # of the first proposals, in those SDs
WARMUPS = (40, 120)  # sweeps, after each run of which the proposals are fitted again
LEAST_WARMUP_CHAINS = 4  # fewer would give too few points for that


@dataclass(frozen=True)
class Move:
    """The scales that one part moves, and their proposal."""

    scales: Ints
    proposal: Proposal | None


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
        """None unless there is one peak. The chains start at points of their own, spread wider than the posterior."""
        point = model.starts(rng, 0)[:, :1]
        model = model.centred(point[:, 0])
        vector = model.first_vectors(1)
        for sweep in range(2 * SETTLING):
            for part in range(model.part_count):
                if sweep >= SETTLING and model.size:
                    if (summit := climb(_Given(model, part, vector), point)) is None:
                        return None
                    point = summit.point[:, None]
                vector = model.given_rest(part, point, vector, rng)[1]
        if model.size and not _has_one_peak(model, point, vector):
            return None
        moves, count = _first_moves(model, point, vector), max(chains, LEAST_WARMUP_CHAINS)
        sweeper = cls(model, moves, np.repeat(point, count, axis=1), np.repeat(vector, count, axis=1), rng, stop)
        for move in moves:
            if move.proposal:
                sweeper.points[move.scales] = move.proposal.draw(count, rng)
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
        self.moves = [
            Move(move.scales, move.proposal and fitted(points[move.scales], np.ones(points.shape[1]), self.rng, 1))
            for move in self.moves
        ]

    def sweep(self) -> Floats:
        """Returns each chain's log density with the last part integrated out."""
        if self.stop.is_set():
            raise Stopped
        count = self.points.shape[1]
        for part, move in enumerate(self.moves):
            both, log_proposal = np.tile(self.points, 2), np.zeros(2 * count)
            if move.proposal:
                both[move.scales, count:] = move.proposal.draw(count, self.rng)
                log_proposal = move.proposal.log_density(both[move.scales])
            logp, vectors = self.model.given_rest(part, both, self.vectors, self.rng)
            held, proposed = np.split(logp - log_proposal, 2)
            accepts = proposed + self.rng.standard_exponential(count) > held
            chosen = np.arange(count) + count * accepts
            self.points, self.vectors = both[:, chosen], vectors[:, chosen]
            self.accepted += accepts.mean() / len(self.moves)
        return logp[chosen]

    def run(self, size: int, chains: int, draws: int, _: np.random.Generator, cores: Cores) -> Run:
        """Positions of `size` coordinates."""
        return cores.pool.submit(self._run, size, chains, draws).result()

    def _run(self, size: int, chains: int, draws: int) -> Run:
        position, logp, self.accepted = np.empty((size, chains, draws)), np.empty((chains, draws)), 0.0
        for draw in range(draws):
            logp[:, draw] = self.sweep()
            position[:, :, draw] = self.model.position(self.points, self.vectors)
        return Run(position.reshape(size, -1), logp.ravel(), self.accepted / draws)


@dataclass(frozen=True)
class _Given:
    """The log density of the scales, with one part integrated out and the rest as in this one vector."""

    model: Collapsed
    part: int
    vector: Floats

    def __call__(self, points: Floats) -> Floats:
        return self.model.given_rest(self.part, points, self.vector, None)[0]


def _has_one_peak(model: Collapsed, point: Floats, vector: Floats) -> bool:
    """If a factor's effects may or may not take up a prior's conflict, the part that holds them has both peaks."""
    summits = (search(_Given(model, part, vector), point) for part in range(model.part_count))
    return all(summit and summit.is_alone for summit in summits)


def _first_moves(model: Collapsed, point: Floats, vector: Floats) -> list[Move]:
    if not model.size:
        return [Move(np.empty(0, dtype=np.int64), None)] * model.part_count
    curvatures = []
    for part in range(model.part_count):
        given, probes = _Given(model, part, vector), np.full((1, model.size), 1e-3)
        rough = derivatives(given, point.T, given(point), probes)[1]
        curvatures.append(derivatives(given, point.T, given(point), PROBE * root_of(rough)[1])[1][0])
    widths, moves = root_of(np.array(curvatures))[1], []
    for curvature, own in zip(curvatures, widths >= OWN * widths.max(axis=0), strict=True):
        scales, proposal = np.flatnonzero(own), None
        if len(scales):
            root = root_of(curvature[np.ix_(scales, scales)][None])[0][0]
            proposal = Proposal.around(point[scales, 0], FIRST_WIDTH * root)
        moves.append(Move(scales, proposal))
    return moves
