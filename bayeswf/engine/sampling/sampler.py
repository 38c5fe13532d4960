"""From a problem to a fit: pilot runs that choose the coordinates, the chains, their diagnosis, and the remedies."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from bayeswf.arrays import Floats
from bayeswf.engine.compiler.entry import Affine
from bayeswf.engine.sampling.diagnosis import diagnose, stranded_chains, stray
from bayeswf.engine.sampling.geometry import precondition
from bayeswf.engine.sampling.nuts import Chain, ChainSettings, run_chain
from bayeswf.engine.sampling.problem import Fit, Problem
from bayeswf.protocol import MAX_RHAT, MIN_ESS, FitError, Sampling

MAX_GROWTH = 16  # remedies take at most this many times the draws asked for
MAX_CELLS = 2 * 10**8  # ...and never more draws times coordinates than this
PILOTS = (ChainSettings(60, 10, max_depth=5), ChainSettings(60, 32, max_depth=5))
NEAR_MISS = 1.02  # under this R-hat, the chains are only made longer
BRINKS = 25  # the divergences of each chain that are located
POINTS = 16  # the draws at which curvature is measured


@dataclass(frozen=True)
class Cores:
    """The threads that all chains of a run share, and the signal to stop."""

    pool: Executor
    stop: threading.Event


@dataclass(frozen=True)
class _Attempt:
    problem: Problem
    affine: Affine
    settings: ChainSettings
    starts: Floats | None = None  # coordinates by chains; else each chain finds its own
    earlier: Fit | None = None  # the draws that these chains carry on from
    restarted: bool = False  # chains that find their own starts get stranded


@dataclass(frozen=True)
class _Outcome:
    fit: Fit
    stricter: Problem | None


def sample(problem: Problem, sampling: Sampling, seed: int, cores: Cores) -> Fit:
    """The draws depend on the problem, the settings and the seed, and not on the number of threads."""
    rng = np.random.default_rng(seed)
    settings = ChainSettings(sampling.warmup, sampling.draws, sampling.target_accept)
    attempt = _Attempt(*cores.pool.submit(_pilot, problem, rng, cores.stop).result(), settings)
    remedies: dict[str, str] = {}  # the last of each kind
    for left in range(sampling.remedies, -1, -1):
        fit = (outcome := _run(attempt, sampling.chains, rng, cores)).fit
        if fit.health.reliable or not left or not (remedy := _remedy(attempt, outcome, sampling, bool(remedies))):
            break
        attempt, remedies = remedy[0], remedies | {change.partition(" (")[0]: change for change in remedy[1]}
    return replace(fit, health=fit.health.model_copy(update={"remedies": tuple(remedies.values())}))


def _start(problem: Problem, rng: np.random.Generator) -> Floats:
    """The best of a few random points: chains start apart, and not where the density overflows."""
    home, near = problem.start(rng, 0)[:, None], [1, 1, 1, 0.5, 0.5, 0.2, 0.05, 0.01]
    for spreads, side in ((near, 0), (near, 1), (near, -1), (np.geomspace(1e-6, 100, 400), 0)):
        points = np.array([problem.start(rng, float(spread)) for spread in spreads]).T
        points = home + side * np.abs(points - home) if side else points  # as where every effect's log is taken
        logp, gradient = problem.entry().evaluate(points)
        logp[~np.isfinite(gradient).all(axis=0)] = -np.inf
        if np.isfinite(logp).any():
            return points[:, logp.argmax()]
    raise FitError("the density is zero or undefined at every starting point that was tried")


def _chain(attempt: _Attempt, start: Floats | None, rng: np.random.Generator, stop: threading.Event) -> Chain:
    start = _start(attempt.problem, rng) if start is None else start
    affine = replace(attempt.affine, centre=np.ascontiguousarray(start))
    chain = run_chain(affine.wrap(attempt.problem.entry()), attempt.settings, int(rng.integers(2**63)), stop)
    return replace(chain, brinks=affine.apply(chain.brinks[:, :BRINKS]))


def _pilot(problem: Problem, rng: np.random.Generator, stop: threading.Event) -> tuple[Problem, Affine]:
    start = _start(problem, rng)
    affine = Affine.identity(len(start))
    for settings in PILOTS:
        position = _chain(_Attempt(problem, affine, settings), start, rng, stop).position
        problem, affine, position = _tune(problem, position, min(POINTS, settings.draws // 2))
        start = position[:, -1]
    return problem, affine


def _tune(problem: Problem, position: Floats, points: int) -> tuple[Problem, Affine, Floats]:
    problem, position = problem.retuned(position[:, np.linspace(0, position.shape[1] - 1, points).astype(int)])
    return problem, precondition(problem.entry(), problem.plates, position), position


def _run(attempt: _Attempt, count: int, rng: np.random.Generator, cores: Cores) -> _Outcome:
    starts = [None] * count if attempt.starts is None else list(attempt.starts.T)
    pairs = zip(starts, rng.spawn(count), strict=True)
    pending = [cores.pool.submit(_chain, attempt, start, own, cores.stop) for start, own in pairs]
    chains, earlier = [future.result() for future in pending], attempt.earlier
    position = _joined([chain.position for chain in chains], earlier.position if earlier else None)
    stats = {
        name: _joined([chain.stats[name] for chain in chains], earlier.stats[name] if earlier else None)
        for name in chains[0].stats
    }
    fault, stricter = attempt.problem.audit(position) or (None, None)
    health = diagnose(attempt.problem, position, stats, chains, [fault] if fault else [])
    return _Outcome(Fit(position, stats, health, attempt.problem.tuning), stricter)


def _joined(chains: Sequence[Floats], earlier: Floats | None) -> Floats:
    """The draws chain by chain, each after its own earlier ones."""
    if earlier is not None:
        chains = [part for pair in zip(np.split(earlier, len(chains), axis=-1), chains, strict=True) for part in pair]
    return np.concatenate(chains, axis=-1)


def _draws_wanted(fit: Fit, sampling: Sampling) -> int:
    """For each chain, to mend R-hat and ESS within the bounds; no more than it has if they need no mending."""
    health = fit.health
    ess = min(health.min_ess_bulk, health.min_ess_tail)
    if ess >= MIN_ESS and health.max_rhat <= MAX_RHAT:
        return health.draws
    most = min(MAX_GROWTH * sampling.draws, MAX_CELLS // (health.chains * len(fit.position)))
    return max(health.draws, min(most, health.draws * min(4, max(2, math.ceil(2 * MIN_ESS / max(ess, 1))))))


def _remedy(attempt: _Attempt, outcome: _Outcome, sampling: Sampling, again: bool) -> tuple[_Attempt, list[str]] | None:
    """The next attempt and what it changes, or None where nothing more could help."""
    fit, stricter = outcome.fit, outcome.stricter
    health, stranded, draws = fit.health, stranded_chains(fit), _draws_wanted(fit, sampling)
    diverged = health.divergences > stray(health.chains * health.draws)
    if again and health.max_rhat > 1.5 and not stranded.any() and not stricter:
        return None
    longer = [f"more draws ({draws} a chain)"] if draws > health.draws else []
    if health.max_rhat < NEAR_MISS and longer and not (diverged or stricter):
        ends = fit.position[:, health.draws - 1 :: health.draws]
        settings = replace(attempt.settings, draws=draws - health.draws)
        return replace(attempt, settings=settings, starts=ends, earlier=fit), longer
    by_chain = fit.position.reshape(len(fit.position), health.chains, -1)[:, ~stranded]
    problem, affine, points = _tune(stricter or attempt.problem, by_chain.reshape(len(by_chain), -1), 2 * POINTS)
    settings = replace(attempt.settings, draws=health.draws, locate=True)
    changes = ["parameterisation chosen again from the draws"] + ["tighter ODE tolerance"] * bool(stricter)
    if stranded.any():
        changes.append("restarted chains that were stuck where the posterior has no mass")
    elif diverged or longer:
        settings = replace(settings, draws=draws, warmup=max(settings.warmup, 800))
        if diverged:
            accept = 0.95 if settings.target_accept < 0.95 else max(settings.target_accept, 0.99)
            settings = replace(settings, target_accept=accept)
            changes.append(f"smaller steps (target_accept {accept:g})")
        changes += longer
    spread = points[:, np.linspace(0, points.shape[1] - 1, health.chains).astype(int)]
    keep_off = stranded.any() or attempt.restarted
    return _Attempt(problem, affine, settings, spread if keep_off else None, restarted=bool(keep_off)), changes
