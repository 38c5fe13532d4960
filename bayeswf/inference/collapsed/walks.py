"""Independence Metropolis on the scales (Tierney 1994), whose proposals are all worked out at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.inference.collapsed.model import Collapsed, Run
from bayeswf.inference.collapsed.proposal import GUARD_WIDTH, Proposal, adapt, fitted
from bayeswf.inference.collapsed.summit import MOST_MODES, Summit, search
from bayeswf.inference.threads import Cores, Stopped

CHEAP = 100_000  # multiplications for a point, up to which the search and the proposal get all the points they can use
PILOT, LEAST_PILOT = 1500, 400  # points in a round that fits the proposal
SCATTERED, GLANCE = 96, 4  # starts from all over the prior: for any model, and for a regression
SEARCH_WORK = 4e6  # of a point times the starts, past which a model gets fewer, down to `LEAST_SCATTERED`
LEAST_SCATTERED = 12
RUGGED = 3  # peaks. Where so many are found there may be more, which takes the longer search of the general sampler
LEAST_ACCEPTED = 0.2  # with fewer proposals accepted, the proposal fits too badly for its tails to be trusted
REPEATED = 0.1  # the share of draws that may repeat the scales of the draw before
LONGEST_STAY = 12  # the draws for which a point may be expected to hold a chain, where the proposal is too thin
MOST_TRIES = 4  # after one that has such a point, the proposal is fitted to all that were tried
THIN_PLACES, THIN_SHARE = 4, 0.1  # components that are then added where it was thinnest, and their share
WARMUP = 50  # steps. Each forgets the start with the probability of acceptance
PIECE_WORK = 5e8  # multiplications between two looks at the signal to stop


@dataclass(frozen=True)
class _Walk:
    """One chain's points and their log densities, with all its proposals and their log ratios."""

    points: Floats
    logp: Floats
    proposed: Floats
    log_ratios: Floats
    accepted: float


@dataclass(eq=False)
class Walker:
    """Its chains take so many `steps` for each draw."""

    model: Collapsed
    proposal: Proposal
    steps: int

    def run(self, size: int, chains: int, draws: int, rng: np.random.Generator, cores: Cores) -> Run | None:
        """Positions of `size` coordinates."""
        if (walked := _walks(self.model, self.proposal, draws, self.steps, chains, rng, cores)) is None:
            return None
        self.proposal, walks = walked
        position = np.empty((size, chains * draws))
        _each_chain(partial(_complete, self.model, walks, np.hsplit(position, chains), cores), chains, rng, cores)
        return Run(
            position, np.concatenate([walk.logp for walk in walks]), float(np.mean([walk.accepted for walk in walks]))
        )


def pilot_size(model: Collapsed) -> int:
    return int(np.clip(PILOT * CHEAP / model.work, LEAST_PILOT, PILOT))


def _summit_of(model: Collapsed, is_regression: bool, rng: np.random.Generator) -> tuple[Collapsed, Summit | None]:
    """The peak, and the model in a form that keeps its digits there."""
    if not model.size:
        return model.centred(np.empty(0)), Summit(np.empty(0), np.empty((0, 0)))
    scattered = int(np.clip(SEARCH_WORK / model.work, LEAST_SCATTERED, SCATTERED))
    if is_regression:
        scattered = GLANCE if model.work < CHEAP else 0
    starts = model.starts(rng, scattered)
    model = model.centred(starts[:, 0])
    summit = search(model.log_density, starts)
    if summit and (moved := model.centred(summit.point)) is not model:
        return moved, search(moved.log_density, np.column_stack([summit.point, starts]))
    return model, summit


def is_surveyed(summit: Summit, is_regression: bool) -> bool:
    """Whether these may be taken for all the modes. A regression's come of conflicts, which the search knows."""
    if is_regression:
        return len(summit.modes) <= MOST_MODES
    return summit.is_alone and summit.peaks < RUGGED


def prepare(model: Collapsed, is_regression: bool, rng: np.random.Generator) -> Walker | None:
    """None if the scales may have modes that were not found, or no proposal fits them."""
    model, summit = _summit_of(model, is_regression, rng)
    if summit is None or not is_surveyed(summit, is_regression):
        return None
    proposal = adapt(model.log_density, summit, pilot_size(model), rng)
    points = proposal.draw(pilot_size(model) // 2, rng)
    accepted = _accepted(_metropolis(model.log_density(points) - proposal.log_density(points), rng))
    if accepted < LEAST_ACCEPTED:
        return None
    repeated = REPEATED if model.work < CHEAP else 4 * REPEATED
    return Walker(model, proposal, math.ceil(math.log(repeated) / math.log(max(1 - accepted, repeated))))


def _each_chain[T](
    work: Callable[[int, np.random.Generator], T], count: int, rng: np.random.Generator, cores: Cores
) -> list[T]:
    futures = [cores.pool.submit(work, chain, own) for chain, own in enumerate(rng.spawn(count))]
    return [future.result() for future in futures]


def _pieces(model: Collapsed, count: int, cores: Cores) -> Iterator[slice]:
    step = max(4, int(PIECE_WORK / model.work))
    for start in range(0, count, step):
        if cores.stop.is_set():
            raise Stopped
        yield slice(start, start + step)


def _walks(
    model: Collapsed, proposal: Proposal, draws: int, steps: int, chains: int, rng: np.random.Generator, cores: Cores
) -> tuple[Proposal, list[_Walk]] | None:
    """A walk for each chain, and the proposal that made them. None if none was found that covers the posterior."""
    for _ in range(MOST_TRIES):
        walks = _each_chain(partial(_walk, model, proposal, draws, steps, cores), chains, rng, cores)
        log_ratios = np.concatenate([walk.log_ratios for walk in walks])
        weights = np.exp(log_ratios - log_ratios.max())
        if 1 / weights.mean() < LONGEST_STAY * steps:
            return proposal, walks
        try:
            better = fitted(np.hstack([walk.proposed for walk in walks]), weights, rng)
        except np.linalg.LinAlgError:  # the weights rest on too few points
            return None
        proposal = better.mixed(_near_heaviest(walks, weights, better), THIN_SHARE)
    return None


def _near_heaviest(walks: list[_Walk], weights: Floats, like: Proposal) -> Proposal:
    """A component at each of the points where the proposal was thinnest."""
    centres = np.hstack([walk.proposed for walk in walks]).T[np.argsort(-weights)[:THIN_PLACES]]
    root = like.roots[-1] / GUARD_WIDTH
    return Proposal(np.full(THIN_PLACES, 1 / THIN_PLACES), centres, np.tile(root, (THIN_PLACES, 1, 1)))


def _walk(
    model: Collapsed, proposal: Proposal, draws: int, steps: int, cores: Cores, _: int, rng: np.random.Generator
) -> _Walk:
    points = proposal.draw((WARMUP + draws) * steps, rng)
    logp = np.concatenate([model.log_density(points[:, piece]) for piece in _pieces(model, points.shape[1], cores)])
    log_ratios = logp - proposal.log_density(points)
    states = _metropolis(log_ratios, rng)
    kept = states[WARMUP * steps :: steps]
    return _Walk(points[:, kept], logp[kept], points, log_ratios, _accepted(states))


def _metropolis(log_ratios: Floats, rng: np.random.Generator) -> Ints:
    """The proposal at which the chain stands after each."""
    ratios, bars = log_ratios.tolist(), (log_ratios + rng.standard_exponential(len(log_ratios))).tolist()
    states, state, held = [], 0, ratios[0]
    for at, bar in enumerate(bars):
        if bar > held:
            state, held = at, ratios[at]
        states.append(state)
    return np.array(states)


def _accepted(states: Ints) -> float:
    return float(np.mean(np.diff(states) > 0))


def _complete(
    model: Collapsed, walks: list[_Walk], parts: list[Floats], cores: Cores, chain: int, rng: np.random.Generator
) -> None:
    points = walks[chain].points
    for piece in _pieces(model, points.shape[1], cores):
        model.complete(points[:, piece], rng, parts[chain][:, piece])
