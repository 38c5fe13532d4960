"""Independence Metropolis on the scales (Tierney 1994), whose proposals are all worked out at once, and exact vectors.

The method declines wherever it might be wrong or slow, and the general sampler then takes over.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeswf.core.arrays import MOST_FIT_CELLS, Floats, Ints
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import convergence
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.collapsed.model import Collapsed, Collapsible
from bayeswf.inference.collapsed.proposal import GUARD_WIDTH, Proposal, adapt, fitted
from bayeswf.inference.collapsed.summit import Summit, climb
from bayeswf.inference.density import Density
from bayeswf.inference.nuts.attempts import MAX_GROWTH
from bayeswf.inference.nuts.remedies import Change, Remedy
from bayeswf.inference.threads import Cores, Report, Stopped

CAUTION = "draws"
MOST_SCALES = 12  # with more, a fitted proposal is seldom accepted
CHEAP = 100_000  # multiplications for a point, up to which the search and the proposal get all the points they can use
DEARER = 3  # a point may cost this many times a draw of NUTS, which often needs far more gradients than it might
PILOT, LEAST_PILOT = 1500, 400  # points in a round that fits the proposal
SCATTERED, GLANCE = 24, 4  # starts from all over the prior: for any model, and for a regression
LEAST_ACCEPTED = 0.2  # with fewer proposals accepted, the proposal fits too badly for its tails to be trusted
REPEATED = 0.1  # the share of draws that may repeat the scales of the draw before
LONGEST_STAY = 12  # the draws for which a point may be expected to hold a chain, where the proposal is too thin
MOST_TRIES = 4  # after one that has such a point, the proposal is fitted to all that were tried
THIN_PLACES, THIN_SHARE = 4, 0.1  # components that are then added where it was thinnest, and their share
WARMUP = 50  # steps. Each forgets the start with the probability of acceptance
PIECE_WORK = 5e8  # multiplications between two looks at the signal to stop
AUDITED_DRAWS = 4
MOST_DIAGNOSED = 300  # levels of a parameter. Each is drawn afresh given the scales, and so mixes no worse than they do


@dataclass(frozen=True)
class _Walk:
    """One chain's points and their log densities, with all its proposals and their log ratios."""

    points: Floats
    logp: Floats
    proposed: Floats
    log_ratios: Floats
    accepted: float


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains | None:
    """None if the method declines. The draws depend on the density, the settings and the seed alone."""
    rng = np.random.default_rng(seed)
    if (ready := cores.pool.submit(_prepare, density, rng).result()) is None:
        return None
    model, proposal, steps = ready
    draws, remedies = sampling.draws, tuple[str, ...]()
    most = min(MAX_GROWTH * draws, MOST_FIT_CELLS // (sampling.chains * density.size))
    for left in range(sampling.remedies, -1, -1):
        report("sampling", 0, sampling.chains)
        if (walked := _walks(model, proposal, draws, steps, sampling.chains, rng, cores)) is None:
            return None
        proposal, walks = walked
        position = np.empty((density.size, sampling.chains * draws))
        parts = np.hsplit(position, sampling.chains)
        _each_chain(partial(_complete, model, walks, parts, cores), sampling.chains, rng, cores)
        if not model.is_faithful(spaced_draws(position, AUDITED_DRAWS), rng):
            return None
        health = cores.pool.submit(_diagnose, model, position, walks).result()
        if health.reliable or not left or draws >= most:
            break
        draws = min(most, 4 * draws)
        remedies = (str(Remedy(Change.MORE_DRAWS, draws)),)
    report("sampling", sampling.chains, sampling.chains)
    stats = {"lp": np.concatenate([walk.logp for walk in walks])}
    return Chains(position, stats, health, model.tuning).with_health(remedies=remedies)


def findings(fit: Stored) -> list[Finding]:
    return []


def advice(health: Health) -> str | None:
    return None


def pilot_size(model: Collapsed) -> int:
    return int(np.clip(PILOT * CHEAP / model.work, LEAST_PILOT, PILOT))


def summit_of(model: Collapsed, is_regression: bool, rng: np.random.Generator) -> tuple[Collapsed, Summit | None]:
    """The peak, and the model in a form that keeps its digits there."""
    if not model.size:
        return model.centred(np.empty(0)), Summit(np.empty(0), np.empty((0, 0)), is_alone=True)
    scattered = SCATTERED if not is_regression else GLANCE if model.work < CHEAP else 0
    starts = model.starts(rng, scattered)
    model = model.centred(starts[:, 0])
    summit = climb(model.log_density, starts)
    if summit and (moved := model.centred(summit.point)) is not model:
        return moved, climb(moved.log_density, np.column_stack([summit.point, starts]))
    return model, summit


def _prepare(density: Density, rng: np.random.Generator) -> tuple[Collapsed, Proposal, int] | None:
    """The model, the proposal, and the number of steps for each draw."""
    model = density.collapsed if isinstance(density, Collapsible) else None
    if model is None or model.size > MOST_SCALES or model.work > max(CHEAP, DEARER * model.rival_work):
        return None
    model, summit = summit_of(model, density.is_regression, rng)
    if summit is None or not summit.is_alone:
        return None
    try:
        proposal = adapt(model.log_density, summit.point, summit.root, pilot_size(model), rng)
    except np.linalg.LinAlgError:  # the weights rest on too few points
        return None
    points = proposal.draw(pilot_size(model) // 2, rng)
    accepted = _accepted(_metropolis(model.log_density(points) - proposal.log_density(points), rng))
    if accepted < LEAST_ACCEPTED:
        return None
    repeated = REPEATED if model.work < CHEAP else 4 * REPEATED
    return model, proposal, math.ceil(math.log(repeated) / math.log(max(1 - accepted, repeated)))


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


def _diagnose(model: Collapsed, position: Floats, walks: list[_Walk]) -> Health:
    values = model.values(position, MOST_DIAGNOSED)
    accepted = np.mean([walk.accepted for walk in walks])
    return convergence.diagnose(values, len(walks)).model_copy(update={"figures": {"accepted": f"{accepted:.0%}"}})
