"""Sequential Monte Carlo, for posteriors with modes, walls or jumps. This module is a `samplers.Sampler`.

Each chain is one run of `particles.survey`, and its draws are the run's particles. Relatives lie side by side, so what
correlation is left between them lowers the ESS, and R-hat compares the runs.
"""

import math
from functools import partial

import numpy as np

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.protocols.fit import FitError, Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import convergence, labels
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Density
from bayeswf.inference.obstacles import has_jump, has_wall
from bayeswf.inference.particles.mixture import Mixture
from bayeswf.inference.particles.regions import Regions
from bayeswf.inference.particles.survey import Survey, audited, each, survey
from bayeswf.inference.particles.swarm import Swarm
from bayeswf.inference.threads import Cores, Report

CAUTION = "draws"
MOST_RESCUED = 30  # coordinates. With more, jumps are seldom accepted, and the attempt would be long and in vain
BRIDGE_STEPS, BRIDGE_PRECISION = 30, 1e-5  # of a fixed-point iteration that gains a digit in every step or two
DISCORD = 5  # times its own error, by which a run's normaliser may differ from the mean of all
MOST_LISTED = 6  # shares of modes
UNCOUNTED = "too many to count"


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains:
    """The draws depend on the density, the settings and the seed, and not on the number of threads."""
    attempt = partial(_attempt, sampling, np.random.default_rng(seed), cores, report, None)
    return audited(attempt, density, sampling.remedies)


def obstacle(density: Density, chains: Chains) -> str | None:
    """What kept another method's chains from being reliable, if it is something that this method can afford to mend."""
    if density.size > MOST_RESCUED:
        return None
    if chains.health.unweighed_modes > 1:
        return "several modes"
    entry = density.entry()
    if has_wall(entry, chains.position):
        return "a wall"
    return "a jump in the density" if has_jump(entry, chains.position) else None


def rescue(
    density: Density, leads: Floats, sampling: Sampling, rng: np.random.Generator, cores: Cores, report: Report
) -> Chains | None:
    """Reliable draws, or None. `leads` are points in the modes that are known.

    Modes that cannot be counted cannot be shown to be all there, so they do not overturn another method's doubt.
    """
    try:
        chains = audited(partial(_attempt, sampling, rng, cores, report, leads), density, sampling.remedies)
    except FitError:
        return None
    if not chains.health.reliable or chains.health.remarks.get("modes") == UNCOUNTED:
        return None
    return chains.with_health(method="smc")


def _attempt(
    sampling: Sampling, rng: np.random.Generator, cores: Cores, report: Report, leads: Floats | None, density: Density
) -> tuple[Density, Chains]:
    runs = sampling.chains
    report("tempering", 0, runs)
    found = survey(density, runs, sampling.draws, rng, cores, leads)
    count = len(found.swarms[0].logp)
    kept = (count * np.arange(runs)[:, None] + evenly_spaced(count, sampling.draws)).ravel()
    position = found.position[:, kept]
    health = convergence.diagnose(found.density.values(position), runs)
    estimates, errors = np.array(each(cores, partial(_log_normaliser, found.shape), found.swarms)).T
    faults = [found.fault] if found.fault else []
    if not np.isfinite(estimates + errors).all():
        faults.append("the runs give no finite marginal likelihood")
    elif not (np.abs(estimates - estimates.mean()) <= DISCORD * errors).all():
        faults.append(f"the runs' log marginal likelihoods differ by {np.ptp(estimates):.2g}")
    between = estimates.var(ddof=1) if runs > 1 else 0.0  # from a few runs it is often too small by chance
    stages = max(swarm.stages for swarm in found.swarms)
    remarks, swapped = _modes(found)
    chains = Chains(position, {"lp": found.logp[kept]}, health, found.density.tuning)
    report("tempering", runs, runs)
    return found.density, chains.with_health(
        faults=(*faults, *health.faults),
        figures={"stages": str(stages), "accepted": f"{found.jumped:.0%}"},
        remarks=health.remarks | remarks,
        stages=stages,
        moves=found.moves,
        swapped=swapped,
        log_normaliser=float(estimates.mean()),
        log_normaliser_mcse=math.sqrt(max(between, np.mean(errors**2)) / runs),
    )


def _modes(found: Survey) -> tuple[dict[str, str], list[str]]:
    """A remark on the modes, if there are several, and the parameters that only trade values between them."""
    regions, position = Regions.of(found), found.position
    if regions.count < 2:
        return {}, []
    held = regions.held(position)
    shares = ", ".join(f"{share:.1%}" for share in held.mean(axis=1)[:MOST_LISTED])
    more = " and less" if regions.count > MOST_LISTED else ""
    swapped = labels.swapped([found.density.values(position[:, own]) for own in held])
    if regions.blended:
        return {"modes": UNCOUNTED}, swapped
    return {"modes": f"{regions.count}, with {shares}{more} of the draws"}, swapped


@np.errstate(all="ignore")
def _log_normaliser(shape: Mixture, swarm: Swarm) -> tuple[float, float]:
    """The log of the density's integral and its error, by a bridge from the mixture to a run's particles.

    The bridge is Meng and Wong's (1996), and the error Frühwirth-Schnatter's (2004). The product of the stages' mean
    weights estimates the same, but is far noisier, and lacks any mode that the path missed.
    """
    drawn = shape.draw(swarm.rng, len(swarm.logp))
    at_drawn = swarm.evaluate(drawn) - shape.log_density(drawn)
    at_particles = swarm.logp - shape.log_density(swarm.position)
    estimate = float(np.median(at_particles))
    for _ in range(BRIDGE_STEPS):
        above, below = 1 / (1 + np.exp(estimate - at_drawn)), 1 / (1 + np.exp(at_particles - estimate))
        change = float(np.log(above.sum() / below.sum()))
        estimate += change
        if abs(change) < BRIDGE_PRECISION:
            break
    return estimate, float(np.sqrt((above.var() / above.mean() ** 2 + below.var() / below.mean() ** 2) / len(above)))


def own_normaliser(health: Health) -> tuple[float, float] | None:
    """The log of the integral of the density and its Monte Carlo error, if these are this method's draws."""
    own = health.model_extra or {}
    return (own["log_normaliser"], own["log_normaliser_mcse"]) if own.get("log_normaliser") is not None else None


def findings(fit: Stored) -> list[Finding]:
    name, modes = fit.model.name, fit.health.remarks.get("modes")
    if not modes or not fit.health.reliable:
        return []
    if swapped := labels.swapped_in(fit.health):
        message = (
            f"The posterior's modes only swap the labels of {', '.join(swapped)}. Predictions and scores are right, "
            "but each of these summaries blends the parts."
        )
        remedy = labels.SORT_THEM
        return [Finding(code="labels-swap", severity="warning", model=name, message=message, advice=remedy)]
    message = f"The posterior has several modes: {modes}. A mean or an interval may lie between them."
    remedy = "Read the plots of the posterior, or ask for a mode's probability under hypotheses."
    return [Finding(code="several-modes", severity="note", model=name, message=message, advice=remedy)]


def advice(health: Health) -> str | None:
    return "Raise sampling.draws. For many parameters, or a funnel, remove sampling.method: gradients do far better."
