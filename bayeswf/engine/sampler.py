"""From a problem to a fit: pilot runs that choose the coordinates, the chains, their diagnosis, and the remedies."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from bayeswf.arrays import Floats
from bayeswf.engine.entry import Affine
from bayeswf.engine.geometry import precondition
from bayeswf.engine.nuts import MAX_DEPTH, Chain, ChainSettings, run_chain
from bayeswf.engine.problem import Fit, Problem
from bayeswf.errors import listing
from bayeswf.protocol import MAX_RHAT, MIN_ESS, FitError, Sampling
from bayeswf.results import Health
from bayeswf.stats.diagnostics import ebfmi, summarise

MAX_GROWTH = 16  # remedies take at most this many times the draws asked for
MAX_CELLS = 2 * 10**8  # ...and never more draws times coordinates than this
PILOTS = (ChainSettings(60, 10, max_depth=5), ChainSettings(60, 32, max_depth=5))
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


def sample(problem: Problem, sampling: Sampling, seed: int, cores: Cores) -> Fit:
    """The draws depend on the problem, the settings and the seed, and not on the number of threads."""
    rng = np.random.default_rng(seed)
    settings = ChainSettings(sampling.warmup, sampling.draws, sampling.target_accept)
    attempt = _Attempt(*cores.pool.submit(_pilot, problem, rng, cores.stop).result(), settings)
    remedies: list[str] = []
    for left in range(sampling.remedies, -1, -1):
        fit, stricter = _run(attempt, sampling.chains, rng, cores)
        if fit.health.reliable or not left or not (remedy := _remedy(attempt, fit, stricter, sampling, bool(remedies))):
            break
        attempt, remedies = remedy[0], [*remedies, *remedy[1]]
    return replace(fit, health=fit.health.model_copy(update={"remedies": tuple(dict.fromkeys(remedies))}))


def _start(problem: Problem, rng: np.random.Generator) -> Floats:
    """The best of a few random points: chains start apart, and not where the density overflows."""
    for spreads in ([1, 1, 1, 0.5, 0.5, 0.2, 0.05, 0.01], np.geomspace(1e-6, 10, 100), np.geomspace(2, 100, 300)):
        points = np.array([problem.start(rng, float(spread)) for spread in spreads]).T
        logp, gradient = problem.entry().evaluate(points)
        logp[~np.isfinite(gradient).all(axis=0)] = -np.inf
        if np.isfinite(logp).any():
            return points[:, logp.argmax()]
    raise FitError("the density is zero or undefined at every starting point that was tried")


def _chain(attempt: _Attempt, start: Floats | None, rng: np.random.Generator, stop: threading.Event) -> Chain:
    start = _start(attempt.problem, rng) if start is None else start
    entry = replace(attempt.affine, centre=np.ascontiguousarray(start)).wrap(attempt.problem.entry())
    return run_chain(entry, np.zeros(len(start)), attempt.settings, int(rng.integers(2**63)), stop)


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


def _run(attempt: _Attempt, count: int, rng: np.random.Generator, cores: Cores) -> tuple[Fit, Problem | None]:
    starts = [None] * count if attempt.starts is None else list(attempt.starts.T[-count:])
    pending = [
        cores.pool.submit(_chain, attempt, starts[k % len(starts)], own, cores.stop)
        for k, own in enumerate(rng.spawn(count))
    ]
    chains = [future.result() for future in pending]
    position = np.hstack([chain.position for chain in chains])
    stats = {name: np.concatenate([chain.stats[name] for chain in chains]) for name in chains[0].stats}
    fault, stricter = attempt.problem.audit(position) or (None, None)
    health = _diagnose(attempt.problem.monitored(position), stats, chains, [fault] if fault else [])
    return Fit(position, stats, health, attempt.problem.tuning), stricter


def _stray(draws: int) -> int:
    return max(1, draws // 2000)


def _diagnose(
    values: dict[str, Floats], stats: dict[str, Floats], chains: Sequence[Chain], faults: list[str]
) -> Health:
    names, count = np.array(list(values)), len(chains)
    summary = summarise(np.array(list(values.values())), count)
    rhat = np.nan_to_num(summary["rhat"], nan=np.inf, posinf=np.inf)  # NaN: no chain ever moved
    bulk, tail = (np.nan_to_num(summary[key]) for key in ("ess_bulk", "ess_tail"))
    least, divergences = np.minimum(bulk, tail), int(stats["diverging"].sum())
    if (poor := np.count_nonzero(rhat > MAX_RHAT)) > 0:
        faults.append(f"R-hat is up to {rhat.max():.3f}, for {listing(names[np.argsort(-rhat)[:poor]], 3)}")
    if (poor := np.count_nonzero(least < MIN_ESS)) > 0:
        faults.append(f"ESS is down to {int(least.min())}, for {listing(names[np.argsort(least)[:poor]], 3)}")
    if divergences > _stray(len(stats["lp"])):
        faults.append(f"{divergences} of {len(stats['lp'])} draws diverged")
    return Health(
        chains=count,
        draws=len(stats["lp"]) // count,
        max_rhat=rhat.max(),
        min_ess_bulk=bulk.min(),
        min_ess_tail=tail.min(),
        divergences=divergences,
        max_depth_hits=int(np.count_nonzero(stats["n_steps"] >= 2**MAX_DEPTH - 1)),
        min_ebfmi=ebfmi(stats["energy"], count).min(),
        failed_solves=sum(chain.failed_solves for chain in chains),
        faults=tuple(faults),
    )


def _stranded(fit: Fit) -> np.ndarray:
    """The chains that dwelt where the density is so far below the best chain's that no volume could give it mass."""
    lp = fit.stats["lp"].reshape(fit.health.chains, -1)
    low, high = np.quantile(fit.position.reshape(len(fit.position), *lp.shape), [0.25, 0.75], axis=2)
    volume, floor = np.log(high - low + 1e-300).sum(axis=0), np.quantile(lp, 0.02, axis=1)
    best = floor.argmax()
    return floor[best] - floor > 20 + 3 * lp[best].std() + np.maximum(volume - volume[best], 0)


def _remedy(
    attempt: _Attempt, fit: Fit, stricter: Problem | None, sampling: Sampling, again: bool
) -> tuple[_Attempt, list[str]] | None:
    """The next attempt and what it changes, or None where nothing more could help."""
    health, settings, stranded = fit.health, attempt.settings, _stranded(fit)
    if again and health.max_rhat > 1.5 and not stranded.any() and not stricter:
        return None
    by_chain = fit.position.reshape(len(fit.position), health.chains, -1)[:, ~stranded]
    problem, affine, points = _tune(stricter or attempt.problem, by_chain.reshape(len(by_chain), -1), 2 * POINTS)
    changes = ["parameterisation chosen again from the draws"] + ["tighter ODE tolerance"] * bool(stricter)
    if stranded.any():
        changes.append("restarted chains that were stuck where the posterior has no mass")
    elif health.divergences > _stray(health.chains * health.draws):
        accept = max(settings.target_accept, 0.95 if settings.target_accept < 0.95 else 0.99)
        settings = replace(settings, target_accept=accept, warmup=max(settings.warmup, 800))
        changes.append(f"smaller steps (target_accept {accept:g})")
    ess = min(health.min_ess_bulk, health.min_ess_tail)
    if not stranded.any() and (ess < MIN_ESS or health.max_rhat > MAX_RHAT):
        most = min(MAX_GROWTH * sampling.draws, MAX_CELLS // (health.chains * len(by_chain)))
        draws = min(most, settings.draws * min(4, max(2, math.ceil(2 * MIN_ESS / max(ess, 1)))))
        if draws > settings.draws:
            settings = replace(settings, draws=draws, warmup=max(settings.warmup, 800))
            changes.append(f"more draws ({draws} a chain)")
    spread = points[:, np.linspace(0, points.shape[1] - 1, health.chains).astype(int)]
    return _Attempt(
        problem, affine, settings, spread if stranded.any() or attempt.starts is not None else None
    ), changes
