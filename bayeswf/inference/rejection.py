"""Rejection sampling: independent draws, for a few parameters. This module is a `samplers.Sampler`.

The envelope is a multiple of a mixture with heavy tails that follows tempered particles. The multiple is the highest
ratio of density to mixture that a search finds, with a margin. If a proposal exceeds it, it is raised and all proposals
are judged again (Caffo, Booth and Davison 2002), so the envelope holds at every point that was ever tried.
"""

import math
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import convergence
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Density
from bayeswf.inference.particles.mixture import Mixture, Part
from bayeswf.inference.particles.survey import audited, each, survey
from bayeswf.inference.particles.swarm import Swarm
from bayeswf.inference.threads import Cores, Report, Stopped

CAUTION = "draws"
MOST_COORDINATES = 12  # with more, no search can vouch for the envelope
HOPELESS = 1e-3  # an acceptance rate under which a default fit would take over four million evaluations
PARTICLES = 2000  # to which the mixture is fitted
WIDE, WIDE_SHARE = 3, 0.1  # a part so many times as wide as the whole posterior guards the tails
CLIMBERS, CLIMBS = 64, 60  # the points and the random steps of the search for the highest ratio
MARGIN = 0.1  # on the log of that ratio
BATCH, BATCHES = 2048, 8  # proposals in a task, and tasks in a round; fixed, so that threads change no number
_INSTEAD = "use sampling.method: smc, or remove sampling.method"


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains:
    """The draws depend on the density, the settings and the seed, and not on the number of threads."""
    if density.size > MOST_COORDINATES:
        raise FitError(
            f"rejection sampling takes up to {MOST_COORDINATES} parameters, and there are {density.size:,}; {_INSTEAD}"
        )
    return audited(partial(_attempt, sampling, np.random.default_rng(seed), cores, report), density, sampling.remedies)


def _attempt(
    sampling: Sampling, rng: np.random.Generator, cores: Cores, report: Report, density: Density
) -> tuple[Density, Chains]:
    report("tempering", 0, sampling.chains)
    found = survey(density, 1, PARTICLES, rng, cores)
    density, wanted = found.density, sampling.chains * sampling.draws
    shape = found.shape.joined([Part.around(found.position).widened(WIDE)], WIDE_SHARE)
    bound = cores.pool.submit(_highest_ratio, shape, found.swarms[0]).result() + MARGIN
    kept, tried = np.empty((density.size + 2, 0)), 0
    while kept.shape[1] < wanted:
        report("sampling", kept.shape[1] // sampling.draws, sampling.chains)
        if cores.stop.is_set():
            raise Stopped
        batches, tops = zip(*each(cores, partial(_propose, density, shape), rng.spawn(BATCHES)), strict=True)
        bound = bound if max(tops) <= bound else max(tops) + MARGIN
        kept, tried = np.hstack([kept, *batches]), tried + BATCH * BATCHES
        kept = kept[:, kept[-1] > bound]
        if kept.shape[1] < HOPELESS * tried:
            raise FitError(f"rejection sampling accepted {kept.shape[1]:,} of {tried:,} proposals; {_INSTEAD}")
    position, accepted = np.ascontiguousarray(kept[:-2, :wanted]), kept.shape[1] / tried
    health = convergence.diagnose(density.values(position), sampling.chains)
    report("sampling", sampling.chains, sampling.chains)
    return density, Chains(position, {"lp": kept[-2, :wanted].copy()}, health, density.tuning).with_health(
        faults=(found.fault, *health.faults) if found.fault else health.faults,
        figures={"accepted": f"{accepted:.1%}"},
        proposals=tried,
    )


@np.errstate(all="ignore")
def _propose(density: Density, shape: Mixture, rng: np.random.Generator) -> tuple[Floats, float]:
    """A column for each proposal, and their highest log ratio.

    A column holds the coordinates, the log density, and the highest bound under which the proposal is accepted.
    """
    drawn = shape.draw(rng, BATCH)
    logp = density.entry().evaluate(drawn, gradients=False)[0]
    log_ratios = logp - shape.log_density(drawn)
    return np.vstack([drawn, logp, log_ratios + rng.standard_exponential(BATCH)]), float(log_ratios.max())


@np.errstate(all="ignore")
def _highest_ratio(shape: Mixture, swarm: Swarm) -> float:
    """The log of density over mixture, after random climbs from the particles at which it is highest."""
    log_ratios = swarm.logp - shape.log_density(swarm.position)
    chosen = np.argsort(-log_ratios)[:CLIMBERS]
    points, heights = swarm.position[:, chosen], log_ratios[chosen]
    for _ in range(CLIMBS):
        lengths = 10 ** swarm.rng.uniform(-2, 0, CLIMBERS) / math.sqrt(len(points))
        proposed = points + lengths * shape.steps(swarm.rng, CLIMBERS)
        reached = swarm.evaluate(proposed) - shape.log_density(proposed)
        points, heights = np.where(reached > heights, proposed, points), np.fmax(reached, heights)
    return float(heights.max())


def findings(fit: Stored) -> list[Finding]:
    return []


def advice(health: Health) -> str | None:
    return None
