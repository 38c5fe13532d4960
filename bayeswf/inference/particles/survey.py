"""From a density to particles that have settled on it, in every mode that tempering or a search for peaks finds.

Tempering finds the modes, and weighs them roughly. Then all runs move under one mixture that covers every mode, until
the particles have forgotten where they were. Each mode then has its right mass, whatever the path gave it.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bayeswf.compiler.affine import Affine, Shears
from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.density import Density
from bayeswf.inference.geometry import precondition
from bayeswf.inference.particles.margins import Margins
from bayeswf.inference.particles.mixture import Mixture, Part
from bayeswf.inference.particles.swarm import Swarm, reference_for, resampled, temper
from bayeswf.inference.peaks import GLANCE, THOROUGH, Peak, Search
from bayeswf.inference.propriety import level_fault, tail_fault
from bayeswf.inference.threads import Cores

MOST_COORDINATES = 200  # beyond this, moves without gradients take hours to get nowhere
LEAST_PARTICLES, PARTICLES_A_COORDINATE = 400, 25  # of a run, so that a covariance can be fitted to half of them
TUNING_POINTS, LEADS = 16, 8  # the particles at which the coordinates are chosen, and those from which to climb
SEARCH_BUDGET = 10_000  # evaluations, after which no further round of the search starts
LADDER = 2.0 ** np.arange(-40, 3)  # the widths that a peak may have, against those of the particles
TRIAL_DRAWS = 100  # from each part, to weigh a peak
NEGLIGIBLE = 1e-4  # of the mass; a peak with less is not proposed
COVERED = 1.0  # by so much the log of density over mixture at a peak may exceed its usual value
PEAK_SHARE = 0.2  # of the proposals go to the peaks, if any are kept
HINTS = 400  # points of the prior, and as many of the peaks, which lead single coordinates to modes of their own
SWEPT = 1600  # particles that join those points in the histograms
FIRST_MOVES, MOST_ROUNDS = 4, 6  # a round that leaves too much memory is followed by one twice as long
PARTING_MOVES = (2, 3)  # of the first two rounds, where there is one peak and only copies of particles have to part
MOST_MEMORY = 0.2  # the correlation of a quantity before a round with itself after it
TIGHTENED = "tighter ODE tolerance"
DRIFT_ERRORS = 4  # standard errors by which a quantity's mean rank may move in a round by chance


@record
class Survey:
    """The density in the coordinates that were chosen, independent runs in it, and the mixture that last moved them."""

    density: Density
    swarms: Sequence[Swarm]
    shape: Mixture
    moves: int
    jumped: float  # the share of jumps that were accepted in the last round
    fault: str  # why the particles cannot be taken for draws, if so

    @property
    def position(self) -> Floats:
        return np.hstack([swarm.position for swarm in self.swarms])

    @property
    def logp(self) -> Floats:
        return np.concatenate([swarm.logp for swarm in self.swarms])


def each[T, R](cores: Cores, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    return [future.result() for future in [cores.pool.submit(work, item) for item in items]]


def survey(
    density: Density, runs: int, least: int, rng: np.random.Generator, cores: Cores, leads: Floats | None = None
) -> Survey:
    """Each run ends with at least `least` particles. Any `leads` are points in modes that are already known.

    Their coordinates have been chosen already, and are kept.
    """
    if density.size > MOST_COORDINATES:
        raise FitError(
            f"{density.size:,} parameters are too many for a sampler without gradients, which takes up to "
            f"{MOST_COORDINATES}; remove sampling.method"
        )
    count = max(LEAST_PARTICLES, PARTICLES_A_COORDINATE * density.size)
    swarms: list[Swarm] = []
    reference = reference_for(density, rng)
    if leads is None:
        density, swarms = cores.pool.submit(_pilot, density, reference, count, rng, cores.stop).result()
        reference = reference if swarms else reference_for(density, rng)
    swarms += each(cores, lambda own: temper(density, reference, count, own, cores.stop), rng.spawn(runs - len(swarms)))
    position = np.hstack([swarm.position for swarm in swarms])
    peaks, hints = cores.pool.submit(_peaks, density, position, leads, rng, cores.stop).result()
    for swarm in swarms:
        swarm.keep(resampled(np.ones(count), max(count, least), swarm.rng))
    return _settled(density, swarms, peaks, hints, cores)


def audited(attempt: Callable[[Density], tuple[Density, Chains]], density: Density, remedies: int) -> Chains:
    """The draws of `attempt`, which also gives their density; from a stricter one if its numerics are too rough."""
    tried: tuple[str, ...] = ()
    density = density.within_one_turn()
    while True:
        density, chains = attempt(density)
        audit = density.audit(chains.position)
        if not (audit and audit.stricter and remedies):
            break
        density, remedies, tried = audit.stricter, remedies - 1, (TIGHTENED,)
    faults = (audit.fault, *chains.health.faults) if audit else chains.health.faults
    if improper := level_fault(density, chains.position) or tail_fault(density, chains.position):
        faults = (improper, *faults)
    return chains.with_health(faults=faults, remedies=(*tried, *chains.health.remedies))


def _pilot(
    density: Density, reference: Part, count: int, rng: np.random.Generator, stop: threading.Event
) -> tuple[Density, list[Swarm]]:
    """The coordinates that suit a first run, and that run if they are the ones that it had."""
    swarm = temper(density, reference, count, rng.spawn(1)[0], stop)
    tuned, _ = density.retuned(spaced_draws(swarm.position, TUNING_POINTS))
    return tuned, [swarm] if tuned is density else []


@np.errstate(all="ignore")
def _peaks(
    density: Density, position: Floats, leads: Floats | None, rng: np.random.Generator, stop: threading.Event
) -> tuple[list[Part], Floats | None]:
    """Parts for each peak with mass, and `HINTS`, unless the particles cover the only peak. Tempering can miss one.

    The climbs and the widths use gradients as hints. Where those mislead, a part is proposed in vain, and no more.
    """
    shape, entry = Mixture.fitted(position), density.entry()
    main = shape.parts[int(shape.weights.argmax())]
    widths = np.linalg.norm(main.root, axis=1)
    starts = spaced_draws(position, LEADS) if leads is None else np.hstack([spaced_draws(position, LEADS), leads])
    search = Search(density, Affine(main.centre, widths, Shears.of()), rng, stop)
    found = search.run(starts, GLANCE if density.is_regression else THOROUGH, SEARCH_BUDGET)
    if leads is not None:  # the search may take a known mode for the slope of a higher one
        heights = entry.evaluate(leads, gradients=False)[0]
        found += [
            Peak(lead, float(logp), smooth=False, drawn=True) for lead, logp in zip(leads.T, heights, strict=True)
        ]
    points = np.column_stack([found[0].position, spaced_draws(position, TRIAL_DRAWS)])
    log_ratios = entry.evaluate(points, gradients=False)[0] - shape.log_density(points)
    if len(found) == 1 and log_ratios[0] < np.median(log_ratios) + COVERED:
        return [], None
    parts = [part for peak in found for part in _round(density, entry, peak, widths, rng)]
    trial = Mixture.even([*parts, *shape.parts])
    drawn = trial.draw(rng, TRIAL_DRAWS * len(trial.parts))
    log_ratios = entry.evaluate(drawn, gradients=False)[0] - trial.log_density(drawn)
    masses = np.bincount(trial.owners(drawn), np.exp(log_ratios - log_ratios.max()), len(trial.parts))
    heavy = [part for part, mass in zip(parts, masses, strict=False) if mass > NEGLIGIBLE * masses.sum()]
    hints = np.hstack([Mixture.even(parts).draw(rng, HINTS), density.scatter(rng, HINTS)])
    return heavy, hints[:, np.isfinite(hints).all(axis=0)]


def _round(density: Density, entry: Entry, peak: Peak, usual: Floats, rng: np.random.Generator) -> list[Part]:
    """A part as wide as the peak is along each axis, which needs no gradient, and its normal approximation."""
    top, widths = peak.position[:, None], np.empty(density.size)
    for axis, direction in enumerate(np.diag(usual)):
        sides = [entry.evaluate(top + sign * direction[:, None] * LADDER, gradients=False)[0] for sign in (1, -1)]
        rungs = np.cumprod(np.array(sides) > peak.logp - 1, axis=1).sum(axis=1).max()  # a wall cuts one side short
        widths[axis] = usual[axis] * LADDER[max(int(rungs) - 1, 0)]
    parts = [Part(peak.position, np.diag(widths))]
    with suppress(np.linalg.LinAlgError):  # the curvature overflows, as deep in a funnel
        own = precondition(entry, density.sparsity, top + 0.1 * widths[:, None] * rng.normal(size=(density.size, 2)))
        normal = Part(peak.position, own.linear().apply(np.eye(density.size)))
        if np.isfinite(normal.log_density(top)).all():
            parts.append(normal)
    return parts


def _settled(
    density: Density, swarms: Sequence[Swarm], peaks: Sequence[Part], hints: Floats | None, cores: Cores
) -> Survey:
    """Rounds of moves, each under a mixture that is fitted before it. The first round never counts as the last."""

    def fitted() -> Mixture:
        return Mixture.fitted(np.hstack([swarm.position for swarm in swarms])).joined(peaks, PEAK_SHARE)

    def margins() -> Margins | None:
        if hints is None:
            return None
        position = np.hstack([swarm.position for swarm in swarms])
        return Margins.fitted(np.hstack([spaced_draws(position, min(SWEPT, position.shape[1])), hints]))

    shape = fitted()
    total, moves = PARTING_MOVES if hints is None else (FIRST_MOVES, FIRST_MOVES)
    each(cores, partial(_moved, shape, margins(), total), swarms)
    for _ in range(MOST_ROUNDS):
        earlier, shape = shape, fitted()  # the new one flatters the very points that it was fitted to
        before = _watched(swarms, earlier)
        jumped = float(np.mean(each(cores, partial(_moved, shape, margins(), moves), swarms)))
        total += moves
        if not (fault := _unsettled(before, _watched(swarms, earlier))):
            break
        moves *= 2
    return Survey(density, swarms, shape, total, jumped, fault and f"after {total} moves {fault}")


def _moved(shape: Mixture, margins: Margins | None, moves: int, swarm: Swarm) -> float:
    """The share of the jumps that were accepted."""
    jumped = []
    for _ in range(moves):
        if margins:
            swarm.sweep(margins)
        jumped.append(swarm.move(shape))
    return float(np.mean(jumped))


def _watched(swarms: Sequence[Swarm], shape: Mixture) -> Floats:
    """Quantities by particles: the coordinates, the log density, and how poorly the mixture covers each particle."""
    position, logp = np.hstack([swarm.position for swarm in swarms]), np.concatenate([swarm.logp for swarm in swarms])
    return np.vstack([position, logp, logp - shape.log_density(position)])


def _unsettled(before: Floats, after: Floats) -> str:
    """Whether a round of moves left the particles where they were, or carried them one way. Ranks judge both."""
    count = before.shape[1]
    both = np.hstack([before, after])
    both = both[np.ptp(both, axis=1) > 0]
    ranks = np.array([np.unique(row, return_inverse=True)[1] for row in both], dtype=float)
    first, last = ranks[:, :count], ranks[:, count:]
    change = last - first
    if (np.abs(change.mean(axis=1)) > DRIFT_ERRORS * change.std(axis=1) / np.sqrt(count)).any():
        return "the particles were still drifting"
    memory = (1 - change.var(axis=1) / (first.var(axis=1) + last.var(axis=1))).max()
    if memory > MOST_MEMORY:
        return f"the particles had not forgotten where they began (correlation {memory:.2f})"
    return ""
