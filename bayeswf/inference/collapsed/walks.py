"""Independence Metropolis on the scales (Tierney 1994), whose proposals are all worked out at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeswf.core.arrays import Floats, Ints, evenly_spaced
from bayeswf.core.records import record
from bayeswf.inference.collapsed.arms import ARM_SHARE, missed_arms
from bayeswf.inference.collapsed.model import Collapsed, Run, empty_position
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
PIECE_WORK = 5e7  # multiplications, which repay handing them to a thread
TRIED_DRAWS = 4  # in single precision, before all are held in it
LEAST_PIECE = 16  # points, however large the model


@record
class _Walks:
    """The chains' points and their log densities, with all the proposals and their log ratios, chain after chain."""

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
        count = chains * draws

        def few() -> Floats:
            drawn = np.empty((size, TRIED_DRAWS))
            self.model.complete(walks.points[:, evenly_spaced(count, TRIED_DRAWS)], rng, drawn)
            return drawn

        position, pieces = empty_position(self.model, size, count, few), _pieces(self.model, count)

        def complete(piece: slice, own: np.random.Generator) -> None:
            self.model.complete(walks.points[:, piece], own, position[:, piece])

        _spread(complete, cores, pieces, rng.spawn(len(pieces)))
        return Run(position, walks.logp, walks.accepted)


def pilot_size(model: Collapsed) -> int:
    return int(np.clip(PILOT * CHEAP / model.work, LEAST_PILOT, PILOT))


def summit_from(model: Collapsed, starts: Floats) -> tuple[Collapsed, Summit | None]:
    """The peak, and the model in a form that keeps its digits there."""
    model = model.centred(starts[:, 0])
    summit = search(model.log_density, starts)
    if summit and (moved := model.centred(summit.point)) is not model:
        return moved, search(moved.log_density, np.column_stack([summit.point, starts]))
    return model, summit


def _summit_of(model: Collapsed, is_regression: bool, rng: np.random.Generator) -> tuple[Collapsed, Summit | None]:
    if not model.size:
        return model.centred(np.empty(0)), Summit(np.empty(0), np.empty((0, 0)))
    scattered = int(np.clip(SEARCH_WORK / model.work, LEAST_SCATTERED, SCATTERED))
    if is_regression:
        scattered = GLANCE if model.work < CHEAP else 0
    return summit_from(model, model.starts(rng, scattered))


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


def _pieces(model: Collapsed, count: int) -> list[slice]:
    step = max(LEAST_PIECE, int(PIECE_WORK / model.work))
    return [slice(start, start + step) for start in range(0, count, step)]


def _spread[T](work: Callable[..., T], cores: Cores, *arguments: list) -> list[T]:
    """As `map`, on the threads."""

    def unless_stopped(*own: object) -> T:
        if cores.stop.is_set():
            raise Stopped
        return work(*own)

    return list(cores.pool.map(unless_stopped, *arguments))


def _walks(
    model: Collapsed, proposal: Proposal, draws: int, steps: int, chains: int, rng: np.random.Generator, cores: Cores
) -> tuple[Proposal, _Walks] | None:
    """The walks, and the proposal that made them. None if none was found that covers the posterior."""
    for _ in range(MOST_TRIES):
        walks = _walk(model, proposal, draws, steps, chains, rng, cores)
        weights = np.exp(walks.log_ratios - walks.log_ratios.max())
        arms = missed_arms(model.log_density, proposal, walks.proposed, walks.log_ratios, LONGEST_STAY * steps)
        if not 1 / weights.mean() < LONGEST_STAY * steps:
            try:
                better = fitted(walks.proposed, weights, rng)
            except np.linalg.LinAlgError:  # the weights rest on too few points
                return None
            proposal = better.mixed(_near_heaviest(walks.proposed, weights, better), THIN_SHARE)
        elif arms is None:
            return proposal, walks
        proposal = proposal.mixed(arms, ARM_SHARE) if arms else proposal
    return None


def _near_heaviest(proposed: Floats, weights: Floats, like: Proposal) -> Proposal:
    """A component at each of the points where the proposal was thinnest."""
    centres, root = proposed.T[np.argsort(-weights)[:THIN_PLACES]], like.roots[-1] / GUARD_WIDTH
    return Proposal(np.full(THIN_PLACES, 1 / THIN_PLACES), centres, np.tile(root, (THIN_PLACES, 1, 1)))


def _walk(
    model: Collapsed, proposal: Proposal, draws: int, steps: int, chains: int, rng: np.random.Generator, cores: Cores
) -> _Walks:
    length = (WARMUP + draws) * steps
    points = proposal.draw(chains * length, rng)
    pieces = [points[:, piece] for piece in _pieces(model, chains * length)]
    logp = np.concatenate(_spread(model.log_density, cores, pieces))
    log_ratios = logp - proposal.log_density(points)
    states = np.array([_metropolis(own, rng) for own in log_ratios.reshape(chains, length)])
    kept = (states[:, WARMUP * steps :: steps] + length * np.arange(chains)[:, None]).ravel()
    return _Walks(points[:, kept], logp[kept], points, log_ratios, _accepted(states))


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
