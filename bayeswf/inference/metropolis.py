"""Random-walk Metropolis with an adapted covariance (Haario et al. 2001). This module is a `samplers.Sampler`.

Tempered particles give the starts and the first covariance, and show any mode that the chains then fail to weigh.
Adaptation ends with the warm-up. A draw is kept every so many steps, as neighbouring steps tell little apart.
"""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeswf.compiler.walk import walk
from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import convergence, labels
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Density
from bayeswf.inference.particles.mixture import Part
from bayeswf.inference.particles.regions import Regions
from bayeswf.inference.particles.survey import Survey, audited, each, survey
from bayeswf.inference.particles.swarm import BEST_ACCEPTANCE, WALK_SCALE
from bayeswf.inference.threads import Cores, Report, Stopped
from bayeswf.stats.diagnostics import ess_mean
from bayeswf.stats.thresholds import MIN_ESS

CAUTION = "draws"
STEPS_A_COORDINATE = 6  # between draws. In a normal posterior, about 3 for each coordinate are worth one draw
GROWTH = 3  # of the steps between draws, in each remedy
WINDOWS = 8  # of the warm-up, after each of which the steps are adapted
BATCH = 4096  # steps between looks at the signal to stop
PARTICLES = 1000  # of the survey, which then shows a mode with 1% of the mass
LEAST_SHARE = 0.5  # of its share of the particles, which a mode must have of the draws
TELLING_DRAWS = 50  # where fewer are expected, their absence may be chance
_MISSED = "the chains stayed away from a part of the posterior that tempering found"


@dataclass(eq=False)
class _Chain:
    """`root` times its transpose is the covariance that shapes the steps, and `stride` scales them."""

    point: Floats
    logp: float
    root: Floats
    rng: np.random.Generator
    stride: float = 1.0

    def run(self, density: Density, draws: int, thinning: int, stop: threading.Event) -> tuple[Floats, Floats, float]:
        """The draws, their log densities, and the share of the steps that were taken."""
        entry, size = density.entry(), len(self.point)
        points, heights, taken, batch = [], [], 0, max(1, BATCH // thinning)
        for done in range(0, draws, batch):
            if stop.is_set():
                raise Stopped
            count = thinning * min(batch, draws - done)
            steps = self.stride * WALK_SCALE / np.sqrt(size) * self.root @ self.rng.standard_normal((size, count))
            path, logp = walk(entry, self.point, self.logp, steps, -self.rng.standard_exponential(count))
            taken += int(np.count_nonzero(np.diff(path[0], prepend=self.point[0])))
            self.point, self.logp = path[:, -1], float(logp[-1])
            points.append(path[:, thinning - 1 :: thinning].copy())
            heights.append(logp[thinning - 1 :: thinning].copy())
        return np.hstack(points), np.concatenate(heights), taken / (draws * thinning)

    def warm_up(self, density: Density, draws: int, thinning: int, stop: threading.Event) -> None:
        """The covariance is that of the warm-up so far, once that has enough draws for one."""
        seen = np.empty((len(self.point), 0))
        for window in range(WINDOWS):
            points, _, accepted = self.run(density, max(1, draws // WINDOWS), thinning, stop)
            seen = np.hstack([seen, points])
            self.stride *= float(np.sqrt(max(accepted, 0.01) / BEST_ACCEPTANCE))
            if window < WINDOWS - 2 and seen.shape[1] > 20 * len(seen):  # the last windows suit the stride to it
                with suppress(np.linalg.LinAlgError):
                    self.root = Part.around(seen).root


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains:
    """The draws depend on the density, the settings and the seed, and not on the number of threads."""
    return audited(partial(_attempt, sampling, np.random.default_rng(seed), cores, report), density, sampling.remedies)


def _attempt(
    sampling: Sampling, rng: np.random.Generator, cores: Cores, report: Report, density: Density
) -> tuple[Density, Chains]:
    report("tempering", 0, sampling.chains)
    found = survey(density, 1, PARTICLES, rng, cores)
    density, regions, chains = found.density, Regions.of(found), _started(found, sampling.chains, rng)
    thinning, remedies = STEPS_A_COORDINATE * density.size, tuple[str, ...]()
    for _ in range(sampling.remedies + 1):
        report("; ".join(remedies) or "sampling", 0, sampling.chains)
        runs = each(cores, partial(_run, density, sampling, thinning, cores.stop), chains)
        points, heights, accepted = zip(*runs, strict=True)
        position = np.hstack(points)
        health = convergence.diagnose(density.values(position), sampling.chains)
        result = Chains(position, {"lp": np.concatenate(heights)}, health, density.tuning).with_health(
            figures={"accepted": f"{np.mean(accepted):.0%}", "steps a draw": str(thinning)},
            remedies=remedies,
            thinning=thinning,
        )
        result = _with_modes(result, found, regions)
        if result.health.reliable:
            break
        thinning *= GROWTH
        remedies = (f"more steps ({thinning} a draw)",)
    report("sampling", sampling.chains, sampling.chains)
    return density, result


def _started(found: Survey, count: int, rng: np.random.Generator) -> list[_Chain]:
    position, logp = found.position, found.logp
    starts = evenly_spaced(len(logp), count)
    roots = [found.shape.parts[owner].root for owner in found.shape.owners(position[:, starts])]
    return [
        _Chain(position[:, start], float(logp[start]), root, own)
        for start, root, own in zip(starts, roots, rng.spawn(count), strict=True)
    ]


def _run(
    density: Density, sampling: Sampling, thinning: int, stop: threading.Event, chain: _Chain
) -> tuple[Floats, Floats, float]:
    chain.warm_up(density, sampling.warmup, thinning, stop)
    return chain.run(density, sampling.draws, thinning, stop)


def _with_modes(chains: Chains, found: Survey, regions: Regions) -> Chains:
    """With a fault, unless the chains went often between all the modes that the particles are in."""
    if regions.count < 2:
        return chains if _covers(chains, found) else chains.with_health(faults=(_MISSED, *chains.health.faults))
    particles, held = regions.held(found.position), regions.held(chains.position).astype(float)
    often = ess_mean(held, chains.health.chains) >= min(MIN_ESS, held.shape[1] / 10)
    if (often & (held.mean(axis=1) > LEAST_SHARE * particles.mean(axis=1))).all():
        return chains
    return chains.with_health(
        faults=(f"the chains seldom or never move between {regions.count} modes", *chains.health.faults),
        unweighed_modes=regions.count,
        swapped=labels.swapped([found.density.values(found.position[:, own]) for own in particles]),
    )


def _covers(chains: Chains, found: Survey) -> bool:
    """Whether the draws reach every part of the particles, such as a spike that no valley sets apart from its slab."""
    shape, draws = found.shape, chains.position.shape[1]
    expected = draws * np.bincount(shape.owners(found.position), minlength=len(shape.parts)) / len(found.logp)
    seen = np.bincount(shape.owners(chains.position), minlength=len(shape.parts))
    return not ((expected > TELLING_DRAWS) & (seen < LEAST_SHARE**2 * expected)).any()


def findings(fit: Stored) -> list[Finding]:
    return []


def advice(health: Health) -> str | None:
    if _MISSED in health.faults:
        return "Use sampling.method: smc."
    if convergence.is_mixed(health):
        return None
    return "A random walk is slow here. Raise sampling.draws, or remove sampling.method to use gradients."
