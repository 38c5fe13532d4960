"""The way to the draws: pilot runs that choose the coordinates, the chains, their diagnosis, and the remedies."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayeswf.compiler.affine import Affine
from bayeswf.core.arrays import MOST_FIT_CELLS, Floats
from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.core.records import record
from bayeswf.inference import labels, smc
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.convergence import is_mixed
from bayeswf.inference.density import Density
from bayeswf.inference.geometry import precondition
from bayeswf.inference.nuts.chain import MAX_DEPTH, ChainSettings, Trace, run_chain
from bayeswf.inference.nuts.diagnosis import diagnose, stranded_chains
from bayeswf.inference.nuts.modes import Mode, are_weighed, describe, find_modes, visits
from bayeswf.inference.nuts.remedies import Change, Remedy
from bayeswf.inference.propriety import level_fault
from bayeswf.inference.threads import Cores, Report
from bayeswf.stats.thresholds import HOPELESS_RHAT, MIN_ESS, NEAR_MISS_RHAT, UNMIXED_RHAT, stray_divergences

MAX_GROWTH = 16  # remedies take at most this many times the draws asked for
ACCEPTS = (0.95, 0.99)  # the targets that remedies try in turn, for smaller steps
RIFE = 10  # times the stray divergences. Longer chains would only repeat so many, so steps shrink first
APPROACH, PILOT = ChainSettings(60, 10, max_depth=5), ChainSettings(60, 32, max_depth=5)  # they find the scales
MOST_APPROACHES = 3  # from a start hundreds of SDs out, one often fails to arrive
ARRIVED = 2.0  # the mean square of the slopes in round coordinates, which is 1 at draws from a normal posterior
MOST_LOCATED = 25  # the divergences of each chain whose place is kept
POINTS = 16  # the draws at which curvature is measured
LONG_WARMUP = 800  # twice the default, for an attempt that must do better than the last
NEAR_SPREADS = (1, 1, 1, 0.5, 0.5, 0.2, 0.05, 0.01)  # of the points among which a start is chosen
ALL_SPREADS = np.geomspace(1e-6, 100, 400)  # the last resort, where the density is undefined at all of those

# In a round posterior a trajectory turns back after a time of pi. With many coordinates seven steps fall just short of
# that, and NUTS doubles them to come nearly full circle. So a large regression tries stopping at seven.
MANY_COORDINATES, SHORT_TRIAL = 100, ChainSettings(100, 100, max_depth=3)
LEAST_DURATION = 2.2  # well past pi / 2, where a draw is independent of the last
SLOW_CORRELATION = 0.65  # of one draw with the next, which would leave an ESS of a fifth of the draws


@record
class _Attempt:
    density: Density
    affine: Affine
    settings: ChainSettings
    remedies: tuple[Remedy, ...] = ()  # how it differs from the attempt before
    homes: tuple[Affine, ...] = ()  # each chain's map, centred on its start; else each finds a start of its own
    earlier: Chains | None = None  # the draws that these chains carry on from
    restarted: bool = False  # chains that find their own starts get stranded
    modes: tuple[Mode, ...] | None = None  # as `find_modes` gave them, if it need not look again
    leads: Floats | None = None  # where earlier chains dwelt


@record
class _Outcome:
    chains: Chains
    stricter: Density | None
    modes: tuple[Mode, ...]


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains:
    """The draws depend on the density, the settings and the seed, and not on the number of threads."""
    rng = np.random.default_rng(seed)
    settings = ChainSettings(sampling.warmup, sampling.draws, sampling.target_accept)
    density, affine, depth = cores.pool.submit(_pilot, density, rng, cores.stop).result()
    attempt = _Attempt(density, affine, replace(settings, max_depth=depth))
    tried: dict[Change, Remedy] = {}  # the last of each kind
    may_switch = sampling.method is None  # whoever names a method gets that method
    for left in range(sampling.remedies, -1, -1):
        doing = "; ".join(map(str, attempt.remedies)) or "sampling"
        outcome = _run(attempt, sampling.chains, rng, cores, partial(report, doing))
        tried |= {remedy.change: remedy for remedy in attempt.remedies}
        if improper := level_fault(attempt.density, outcome.chains.position):
            faults = (improper, *outcome.chains.health.faults)
            return outcome.chains.with_health(faults=faults, remedies=tuple(map(str, tried.values())))
        if outcome.chains.health.reliable or not left:
            break
        if may_switch and (obstacle := smc.obstacle(attempt.density, outcome.chains)):
            if rescued := _switched(attempt.density, outcome, obstacle, sampling, rng, cores, report):
                return rescued
            may_switch = False
        following = _remedy(attempt, outcome, sampling)
        if following is None:
            break
        attempt = following
    return outcome.chains.with_health(remedies=tuple(map(str, tried.values())))


def _switched(
    density: Density,
    outcome: _Outcome,
    obstacle: str,
    sampling: Sampling,
    rng: np.random.Generator,
    cores: Cores,
    report: Report,
) -> Chains | None:
    """Draws by SMC, if those are reliable."""
    leads = np.column_stack([outcome.chains.position[:, -1], *(mode.affine.centre for mode in outcome.modes)])
    if (chains := smc.rescue(density, leads, sampling, rng, cores, report)) is None:
        return None
    return chains.with_health(remedies=(str(Remedy(Change.TEMPERED, obstacle)), *chains.health.remedies))


def _start(density: Density, rng: np.random.Generator) -> Floats:
    """The best of a few random points: chains start apart, and not where the density overflows."""
    home = density.start(rng, 0)[:, None]
    for spreads, side in ((NEAR_SPREADS, 0), (NEAR_SPREADS, 1), (NEAR_SPREADS, -1), (ALL_SPREADS, 0)):
        points = np.array([density.start(rng, float(spread)) for spread in spreads]).T
        if side:  # all coordinates lie on one side of home, as they must where every effect's log is taken
            points = home + side * np.abs(points - home)
        logp, gradient = density.entry().evaluate(points)
        logp[~np.isfinite(gradient).all(axis=0)] = -np.inf
        if np.isfinite(logp).any():
            return points[:, logp.argmax()]
    raise FitError("the density is zero or undefined at every starting point that was tried")


def _homes(affine: Affine, starts: Floats) -> tuple[Affine, ...]:
    return tuple(replace(affine, centre=np.ascontiguousarray(start)) for start in starts.T)


def _chain(attempt: _Attempt, home: Affine | None, rng: np.random.Generator, stop: threading.Event) -> Trace:
    home = home or _homes(attempt.affine, _start(attempt.density, rng)[:, None])[0]
    trace = run_chain(home.wrap(attempt.density.entry()), attempt.settings, int(rng.integers(2**63)), stop)
    return replace(trace, diverged_from=home.apply(trace.diverged_from[:, :MOST_LOCATED]))


def _pilot(density: Density, rng: np.random.Generator, stop: threading.Event) -> tuple[Density, Affine, int]:
    """The coordinates, the map that makes them round, and the greatest depth of the first attempt."""
    position = _start(density, rng)[:, None]
    affine = Affine.identity(len(position))
    for _ in range(MOST_APPROACHES):
        density, affine, position = _short_run(_Attempt(density, affine, APPROACH), position, rng, stop)
        if not density.starts_far_out or _has_arrived(density, affine, position):
            break
    density, affine, position = _short_run(_Attempt(density, affine, PILOT), position, rng, stop)
    if density.size < MANY_COORDINATES or not density.is_regression:
        return density, affine, MAX_DEPTH
    trial = _chain(_Attempt(density, affine, SHORT_TRIAL), _homes(affine, position[:, -1:])[0], rng, stop)
    return density, affine, SHORT_TRIAL.max_depth if _goes_far_enough(trial) else MAX_DEPTH


def _short_run(
    attempt: _Attempt, position: Floats, rng: np.random.Generator, stop: threading.Event
) -> tuple[Density, Affine, Floats]:
    """Go on from the last of these points, and tune to the draws."""
    (home,) = _homes(attempt.affine, position[:, -1:])
    draws = _chain(attempt, home, rng, stop).position
    return _tune(attempt.density, spaced_draws(draws, min(POINTS, attempt.settings.draws // 2)))


@np.errstate(all="ignore")
def _has_arrived(density: Density, affine: Affine, points: Floats) -> bool:
    slopes = affine.transposed().apply(density.entry().evaluate(points)[1])
    return bool((slopes**2).mean() < ARRIVED)


def _goes_far_enough(trial: Trace) -> bool:
    """Whether short trajectories got most of the way to their turn, and left no coordinate behind."""
    centred = trial.position - trial.position.mean(axis=1, keepdims=True)
    is_brisk = np.vecdot(centred[:, 1:], centred[:, :-1]) < SLOW_CORRELATION * np.vecdot(centred, centred)
    duration = np.median(trial.stats["n_steps"] * trial.stats["step_size"])
    return bool(is_brisk.all() and duration >= LEAST_DURATION and not trial.stats["diverging"].any())


def _tune(density: Density, points: Floats) -> tuple[Density, Affine, Floats]:
    density, points = density.retuned(points)
    return density, precondition(density.entry(), density.sparsity, points), points


def _run(
    attempt: _Attempt, count: int, rng: np.random.Generator, cores: Cores, report: Callable[[int, int], None]
) -> _Outcome:
    density, traces = attempt.density, list[Trace]()
    pairs = zip(attempt.homes or [None] * count, rng.spawn(count), strict=True)
    for future in [cores.pool.submit(_chain, attempt, home, own, cores.stop) for home, own in pairs]:
        report(len(traces), count)
        traces.append(future.result())
    position, stats = _gathered(traces, attempt.earlier)
    audit = density.audit(position)
    chains = Chains(position, stats, diagnose(density, position, stats, traces, audit), density.tuning)
    modes = attempt.modes
    if modes is None:
        modes = cores.pool.submit(find_modes, density, attempt.affine, chains, attempt.leads, rng, cores.stop).result()
    if not are_weighed(modes, chains):
        faults = (describe(density, modes), *chains.health.faults)
        swapped = labels.swapped([density.values(mode.draws) for mode in modes])
        chains = chains.with_health(faults=faults, unweighed_modes=len(modes), swapped=swapped)
    report(count, count)
    return _Outcome(chains, audit.stricter if audit else None, modes)


def _gathered(traces: Sequence[Trace], earlier: Chains | None) -> tuple[Floats, dict[str, Floats]]:
    """The positions and the stats of all chains."""
    position = _joined([trace.position for trace in traces], earlier.position if earlier else None)
    stats = {}
    for name in traces[0].stats:
        stats[name] = _joined([trace.stats[name] for trace in traces], earlier.stats[name] if earlier else None)
    return position, stats


def _joined(parts: Sequence[Floats], earlier: Floats | None) -> Floats:
    """The draws chain by chain, each after its own earlier ones."""
    if earlier is None:
        return np.concatenate(parts, axis=-1)
    in_order = []
    for before, after in zip(np.split(earlier, len(parts), axis=-1), parts, strict=True):
        in_order += [before, after]
    return np.concatenate(in_order, axis=-1)


def _draws_wanted(chains: Chains, sampling: Sampling) -> int:
    """For each chain, to mend R-hat and ESS within the bounds; no more than it has if they need no mending."""
    health = chains.health
    if is_mixed(health) and not health.unweighed_modes:
        return health.draws
    most = min(MAX_GROWTH * sampling.draws, MOST_FIT_CELLS // (health.chains * len(chains.position)))
    shortfall = math.ceil(2 * MIN_ESS / max(health.min_ess, 1))  # aim at twice the bound, as ESS is noisy
    growth = min(max(shortfall, 2), 4)
    return max(health.draws, min(most, growth * health.draws))


def _remedy(attempt: _Attempt, outcome: _Outcome, sampling: Sampling) -> _Attempt | None:
    """The next attempt, or None where nothing more could help."""
    chains, modes, stricter = outcome.chains, outcome.modes, outcome.stricter
    health, draws = chains.health, _draws_wanted(chains, sampling)
    if len(modes) == 1 and health.unweighed_modes:
        return _restarted(attempt, outcome, modes[0].draws)
    if len(modes) > 1 and visits(modes, chains).sum(axis=0).max() < 2:  # no chain crosses
        return _spread(attempt, outcome)
    if not modes and (stranded := stranded_chains(chains)).any():
        return _restarted(attempt, outcome, chains.position[:, np.repeat(~stranded, health.draws)])
    if attempt.remedies and health.max_rhat > HOPELESS_RHAT and not stricter:
        return None
    allowed = stray_divergences(health.chains * health.draws)
    diverged = health.marked > allowed
    if diverged and attempt.remedies and attempt.settings.target_accept >= ACCEPTS[-1] and not stricter:
        return None
    if health.marked > RIFE * allowed and attempt.remedies:
        draws = health.draws
    if health.max_rhat < NEAR_MISS_RHAT and draws > health.draws and not (diverged or stricter):
        return _longer(attempt, outcome, draws)
    return _retuned(attempt, outcome, draws, diverged)


def _longer(attempt: _Attempt, outcome: _Outcome, draws: int) -> _Attempt:
    chains, done = outcome.chains, outcome.chains.health.draws
    return replace(
        attempt,
        settings=replace(attempt.settings, draws=draws - done),
        remedies=(Remedy(Change.MORE_DRAWS, draws),),
        homes=_homes(attempt.affine, chains.position[:, done - 1 :: done]),
        earlier=chains,
        modes=outcome.modes,
    )


def _spread(attempt: _Attempt, outcome: _Outcome) -> _Attempt | None:
    """Chains in every mode cannot weigh them, but their draws and scores at least show each one."""
    health, modes = outcome.chains.health, outcome.modes
    spread = Remedy(Change.SPREAD)
    if spread in attempt.remedies or visits(modes, outcome.chains)[: health.chains].any(axis=1).all():
        return None
    homes = tuple(modes[chain % len(modes)].affine for chain in range(health.chains))
    settings = replace(attempt.settings, draws=health.draws)
    return _Attempt(attempt.density, attempt.affine, settings, (spread,), homes, modes=modes)


def _restarted(attempt: _Attempt, outcome: _Outcome, sound: Floats) -> _Attempt:
    """All chains start among the `sound` draws."""
    health = outcome.chains.health
    density, affine, points = _tune(outcome.stricter or attempt.density, spaced_draws(sound, 2 * POINTS))
    changes = [Change.RETUNED, Change.RESTARTED]
    if outcome.stricter:
        changes.append(Change.TOLERANCE)
    settings = replace(attempt.settings, draws=health.draws, max_depth=MAX_DEPTH, locate=True)
    homes = _homes(affine, spaced_draws(points, health.chains))
    return _Attempt(density, affine, settings, tuple(map(Remedy, changes)), homes, restarted=True, leads=points[:, :1])


def _retuned(attempt: _Attempt, outcome: _Outcome, draws: int, diverged: bool) -> _Attempt:
    """Chains that disagreed go on from where they were, since fresh starts might all fall into one mode."""
    health, density = outcome.chains.health, outcome.stricter or attempt.density
    points = spaced_draws(outcome.chains.position, 2 * POINTS)
    if outcome.modes:  # they are known in these coordinates only
        affine = precondition(density.entry(), density.sparsity, points)
    else:
        density, affine, points = _tune(density, points)
    remedies, settings = (
        [Remedy(Change.RETUNED)],
        replace(attempt.settings, draws=draws, max_depth=MAX_DEPTH, locate=True),
    )
    if outcome.stricter:
        remedies.append(Remedy(Change.TOLERANCE))
    if diverged:
        accept = next((each for each in ACCEPTS if each > settings.target_accept), settings.target_accept)
        settings = replace(settings, target_accept=accept)
        remedies.append(Remedy(Change.SMALLER_STEPS, accept))
    if draws > health.draws:
        remedies.append(Remedy(Change.MORE_DRAWS, draws))
    if diverged or draws > health.draws:
        settings = replace(settings, warmup=max(settings.warmup, LONG_WARMUP))
    stay = attempt.restarted or bool(outcome.modes) or health.max_rhat > UNMIXED_RHAT
    return _Attempt(
        density,
        affine,
        settings,
        tuple(remedies),
        homes=_homes(affine, spaced_draws(points, health.chains)) if stay else (),
        restarted=attempt.restarted,
        modes=outcome.modes or None,
        leads=spaced_draws(points, 2 * health.chains),
    )
