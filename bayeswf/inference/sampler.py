"""From a problem to a fit: pilot runs that choose the coordinates, the chains, their diagnosis, and the remedies."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeswf.compiler.entry import Affine
from bayeswf.core.arrays import MOST_FIT_CELLS, Floats
from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.inference.diagnosis import diagnose, stranded_chains, stray
from bayeswf.inference.geometry import precondition
from bayeswf.inference.modes import Mode, are_weighed, describe, find_modes, visits
from bayeswf.inference.nuts import Chain, ChainSettings, run_chain
from bayeswf.inference.problem import Fit, Problem, evenly
from bayeswf.inference.remedies import Change, Remedy
from bayeswf.stats.thresholds import HOPELESS_RHAT, MAX_RHAT, MIN_ESS, NEAR_MISS_RHAT, UNMIXED_RHAT

MAX_GROWTH = 16  # remedies take at most this many times the draws asked for
ACCEPTS = (0.95, 0.99)  # the targets that remedies try in turn, for smaller steps
RIFE = 10  # times the stray divergences. Longer chains would only repeat so many, so steps shrink first
PILOTS = (ChainSettings(60, 10, max_depth=5), ChainSettings(60, 32, max_depth=5))
BRINKS = 25  # the divergences of each chain that are located
POINTS = 16  # the draws at which curvature is measured

type Report = Callable[[str, int, int], None]
"""Is told what an attempt is, how many of its chains are done, and how many it has."""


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
    remedies: tuple[Remedy, ...] = ()  # how it differs from the attempt before
    homes: tuple[Affine, ...] = ()  # each chain's map, centred on its start; else each finds a start of its own
    earlier: Fit | None = None  # the draws that these chains carry on from
    restarted: bool = False  # chains that find their own starts get stranded
    modes: tuple[Mode, ...] | None = None  # as `find_modes` gave them, if it need not look again
    leads: Floats | None = None  # where earlier chains dwelt


@dataclass(frozen=True)
class _Outcome:
    fit: Fit
    stricter: Problem | None
    modes: tuple[Mode, ...]


def sample(problem: Problem, sampling: Sampling, seed: int, cores: Cores, report: Report = lambda *_: None) -> Fit:
    """The draws depend on the problem, the settings and the seed, and not on the number of threads."""
    rng = np.random.default_rng(seed)
    settings = ChainSettings(sampling.warmup, sampling.draws, sampling.target_accept)
    attempt = _Attempt(*cores.pool.submit(_pilot, problem, rng, cores.stop).result(), settings)
    tried: dict[Change, Remedy] = {}  # the last of each kind
    for left in range(sampling.remedies, -1, -1):
        doing = "; ".join(map(str, attempt.remedies)) or "sampling"
        outcome = _run(attempt, sampling.chains, rng, cores, partial(report, doing))
        tried |= {remedy.change: remedy for remedy in attempt.remedies}
        if outcome.fit.health.reliable or not left or not (following := _remedy(attempt, outcome, sampling)):
            break
        attempt = following
    fit = outcome.fit
    return replace(fit, health=fit.health.model_copy(update={"remedies": tuple(map(str, tried.values()))}))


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


def _homes(affine: Affine, starts: Floats) -> tuple[Affine, ...]:
    return tuple(replace(affine, centre=np.ascontiguousarray(start)) for start in starts.T)


def _chain(attempt: _Attempt, home: Affine | None, rng: np.random.Generator, stop: threading.Event) -> Chain:
    home = home or _homes(attempt.affine, _start(attempt.problem, rng)[:, None])[0]
    chain = run_chain(home.wrap(attempt.problem.entry()), attempt.settings, int(rng.integers(2**63)), stop)
    return replace(chain, brinks=home.apply(chain.brinks[:, :BRINKS]))


def _pilot(problem: Problem, rng: np.random.Generator, stop: threading.Event) -> tuple[Problem, Affine]:
    position = _start(problem, rng)[:, None]
    affine = Affine.identity(len(position))
    for settings in PILOTS:
        (home,) = _homes(affine, position[:, -1:])
        position = _chain(_Attempt(problem, affine, settings), home, rng, stop).position
        problem, affine, position = _tune(problem, evenly(position, min(POINTS, settings.draws // 2)))
    return problem, affine


def _tune(problem: Problem, points: Floats) -> tuple[Problem, Affine, Floats]:
    problem, points = problem.retuned(points)
    return problem, precondition(problem.entry(), problem.plates, points), points


def _run(
    attempt: _Attempt, count: int, rng: np.random.Generator, cores: Cores, report: Callable[[int, int], None]
) -> _Outcome:
    problem, earlier, chains = attempt.problem, attempt.earlier, list[Chain]()
    pairs = zip(attempt.homes or [None] * count, rng.spawn(count), strict=True)
    for future in [cores.pool.submit(_chain, attempt, home, own, cores.stop) for home, own in pairs]:
        report(len(chains), count)
        chains.append(future.result())
    position = _joined([chain.position for chain in chains], earlier.position if earlier else None)
    stats = {
        name: _joined([chain.stats[name] for chain in chains], earlier.stats[name] if earlier else None)
        for name in chains[0].stats
    }
    fault, stricter = problem.audit(position) or (None, None)
    fit = Fit(position, stats, diagnose(problem, position, stats, chains, [fault] if fault else []), problem.tuning)
    modes = attempt.modes
    if modes is None:
        modes = cores.pool.submit(find_modes, problem, attempt.affine, fit, attempt.leads, rng, cores.stop).result()
    if not are_weighed(modes, fit):
        faults = (describe(problem, modes), *fit.health.faults)
        fit = replace(fit, health=fit.health.model_copy(update={"faults": faults, "unweighed_modes": len(modes)}))
    report(count, count)
    return _Outcome(fit, stricter, modes)


def _joined(chains: Sequence[Floats], earlier: Floats | None) -> Floats:
    """The draws chain by chain, each after its own earlier ones."""
    if earlier is not None:
        chains = [part for pair in zip(np.split(earlier, len(chains), axis=-1), chains, strict=True) for part in pair]
    return np.concatenate(chains, axis=-1)


def _draws_wanted(fit: Fit, sampling: Sampling) -> int:
    """For each chain, to mend R-hat and ESS within the bounds; no more than it has if they need no mending."""
    health = fit.health
    ess = min(health.min_ess_bulk, health.min_ess_tail)
    if ess >= MIN_ESS and health.max_rhat <= MAX_RHAT and not health.unweighed_modes:
        return health.draws
    most = min(MAX_GROWTH * sampling.draws, MOST_FIT_CELLS // (health.chains * len(fit.position)))
    return max(health.draws, min(most, health.draws * min(4, max(2, math.ceil(2 * MIN_ESS / max(ess, 1))))))


def _remedy(attempt: _Attempt, outcome: _Outcome, sampling: Sampling) -> _Attempt | None:
    """The next attempt, or None where nothing more could help."""
    fit, modes, stricter = outcome.fit, outcome.modes, outcome.stricter
    health, draws = fit.health, _draws_wanted(fit, sampling)
    if len(modes) == 1 and health.unweighed_modes:
        return _restarted(attempt, outcome, modes[0].draws)
    if len(modes) > 1 and visits(modes, fit).sum(axis=0).max() < 2:  # no chain crosses
        return _spread(attempt, outcome)
    if not modes and (stranded := stranded_chains(fit)).any():
        return _restarted(attempt, outcome, fit.position[:, np.repeat(~stranded, health.draws)])
    if attempt.remedies and health.max_rhat > HOPELESS_RHAT and not stricter:
        return None
    allowed = stray(health.chains * health.draws)
    diverged = health.divergences > allowed
    if diverged and attempt.remedies and attempt.settings.target_accept >= ACCEPTS[-1] and not stricter:
        return None
    if health.divergences > RIFE * allowed and attempt.remedies:
        draws = health.draws
    if health.max_rhat < NEAR_MISS_RHAT and draws > health.draws and not (diverged or stricter):
        return _longer(attempt, outcome, draws)
    return _retuned(attempt, outcome, draws, diverged)


def _longer(attempt: _Attempt, outcome: _Outcome, draws: int) -> _Attempt:
    fit, done = outcome.fit, outcome.fit.health.draws
    return replace(
        attempt,
        settings=replace(attempt.settings, draws=draws - done),
        remedies=(Remedy(Change.MORE_DRAWS, draws),),
        homes=_homes(attempt.affine, fit.position[:, done - 1 :: done]),
        earlier=fit,
        modes=outcome.modes,
    )


def _spread(attempt: _Attempt, outcome: _Outcome) -> _Attempt | None:
    """Chains in every mode cannot weigh them, but their draws and scores at least show each one."""
    health, modes = outcome.fit.health, outcome.modes
    spread = Remedy(Change.SPREAD)
    if spread in attempt.remedies or visits(modes, outcome.fit)[: health.chains].any(axis=1).all():
        return None
    homes = tuple(modes[chain % len(modes)].affine for chain in range(health.chains))
    settings = replace(attempt.settings, draws=health.draws)
    return _Attempt(attempt.problem, attempt.affine, settings, (spread,), homes, modes=modes)


def _restarted(attempt: _Attempt, outcome: _Outcome, sound: Floats) -> _Attempt:
    """All chains start among the `sound` draws."""
    health = outcome.fit.health
    problem, affine, points = _tune(outcome.stricter or attempt.problem, evenly(sound, 2 * POINTS))
    changes = [Change.RETUNED, Change.RESTARTED]
    if outcome.stricter:
        changes.append(Change.TOLERANCE)
    settings = replace(attempt.settings, draws=health.draws, locate=True)
    homes = _homes(affine, evenly(points, health.chains))
    return _Attempt(problem, affine, settings, tuple(map(Remedy, changes)), homes, restarted=True, leads=points[:, :1])


def _retuned(attempt: _Attempt, outcome: _Outcome, draws: int, diverged: bool) -> _Attempt:
    """Chains that disagreed go on from where they were, since fresh starts might all fall into one mode."""
    health, problem = outcome.fit.health, outcome.stricter or attempt.problem
    points = evenly(outcome.fit.position, 2 * POINTS)
    if outcome.modes:  # they are known in these coordinates only
        affine = precondition(problem.entry(), problem.plates, points)
    else:
        problem, affine, points = _tune(problem, points)
    remedies, settings = [Remedy(Change.RETUNED)], replace(attempt.settings, draws=draws, locate=True)
    if outcome.stricter:
        remedies.append(Remedy(Change.TOLERANCE))
    if diverged:
        accept = next((each for each in ACCEPTS if each > settings.target_accept), settings.target_accept)
        settings = replace(settings, target_accept=accept)
        remedies.append(Remedy(Change.SMALLER_STEPS, accept))
    if draws > health.draws:
        remedies.append(Remedy(Change.MORE_DRAWS, draws))
    if diverged or draws > health.draws:
        settings = replace(settings, warmup=max(settings.warmup, 800))
    stay = attempt.restarted or bool(outcome.modes) or health.max_rhat > UNMIXED_RHAT
    return _Attempt(
        problem,
        affine,
        settings,
        tuple(remedies),
        homes=_homes(affine, evenly(points, health.chains)) if stay else (),
        restarted=attempt.restarted,
        modes=outcome.modes or None,
        leads=evenly(points, 2 * health.chains),
    )
