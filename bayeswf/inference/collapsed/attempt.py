"""The way to the draws: the vector whole if that is quick, and else in parts.

The method declines wherever it might be wrong or slow, and the general sampler then takes over.
"""

import numpy as np

from bayeswf.core.arrays import MOST_FIT_CELLS
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health
from bayeswf.inference import convergence
from bayeswf.inference.chains import Chains
from bayeswf.inference.collapsed import walks
from bayeswf.inference.collapsed.model import Collapsible
from bayeswf.inference.collapsed.sweeps import Sweeper
from bayeswf.inference.density import Density
from bayeswf.inference.nuts.attempts import MAX_GROWTH
from bayeswf.inference.nuts.remedies import Change, Remedy
from bayeswf.inference.threads import Cores, Report

CAUTION = "draws"
MOST_SCALES = 12  # with more, a fitted proposal is seldom accepted
DEARER = 3  # a point may cost this many times a draw of NUTS, which often needs far more gradients than it might
FOR_MODES = 10  # and so many times more where sweeps cannot cross between modes, since NUTS cannot either
SWEEP_OVERHEAD = 500_000  # multiplications, for which a sweep's calls from Python stand
SWEEP_COST = 3  # in the work of its parts: it takes two points, and mixes more slowly
MOST_DIAGNOSED = 100  # levels of a parameter in the vector, the slowest; each is drawn exactly given what it depends on
STICKY = 0.03  # effective draws for each draw, under which longer chains are not worth their cost
GROWTH = 3  # of the chains, in each remedy
# Scripts read these of any fit. With no trajectory, none diverges or grows too long, and there is no energy.
NO_TRAJECTORIES = {"divergences": 0, "max_depth_hits": 0, "min_ebfmi": None}


def sample(density: Density, sampling: Sampling, seed: int, cores: Cores, report: Report) -> Chains | None:
    """None if the method declines. The draws depend on the density, the settings and the seed alone."""
    rng, chains = np.random.default_rng(seed), sampling.chains
    if (method := cores.pool.submit(_prepare, density, chains, rng, cores).result()) is None:
        return None
    draws, remedies = sampling.draws, tuple[str, ...]()
    most = min(MAX_GROWTH * draws, MOST_FIT_CELLS // (chains * density.size))
    for _ in range(sampling.remedies + 1):
        doing = "; ".join(remedies) or "sampling"
        report(doing, 0, chains)
        found = _run(method, density.size, chains, draws, rng, cores)
        report(doing, chains, chains)
        if found is None:
            return None
        result = found.with_health(remedies=remedies)
        if result.health.reliable or draws >= most:
            break
        draws = min(most, GROWTH * draws)
        remedies = (str(Remedy(Change.MORE_DRAWS, draws)),)
    return result


def _run(
    method: walks.Walker | Sweeper, size: int, chains: int, draws: int, rng: np.random.Generator, cores: Cores
) -> Chains | None:
    run = method.run(size, chains, draws, rng, cores)
    if run is None or not method.model.is_faithful(run.position, rng):
        return None
    health = cores.pool.submit(convergence.diagnose, method.model.values(run.position, MOST_DIAGNOSED), chains).result()
    if not health.reliable and health.min_ess < STICKY * chains * draws:
        return None
    stats = {"lp": run.logp, "diverging": np.zeros(len(run.logp), dtype=bool)}
    found = Chains(run.position, stats, health, method.model.tuning)
    return found.with_health(figures={"accepted": f"{run.accepted:.0%}"}, **NO_TRAJECTORIES)


def findings(fit: Stored) -> list[Finding]:
    return []


def advice(health: Health) -> str | None:
    return None


def _prepare(density: Density, chains: int, rng: np.random.Generator, cores: Cores) -> walks.Walker | Sweeper | None:
    """Sweeps look only for the modes that conflicts make, so they serve only a regression."""
    model = density.collapsed if isinstance(density, Collapsible) else None
    if model is None or model.size > MOST_SCALES:
        return None
    affordable = max(walks.CHEAP, DEARER * model.rival_work)
    try:
        if model.work > SWEEP_OVERHEAD and density.is_regression and model.part_count:
            sweep = SWEEP_COST * (model.sweep_work + SWEEP_OVERHEAD)
            if sweep < min(model.work, affordable):
                if sweeper := Sweeper.warmed(model, chains, rng, cores.stop):
                    return sweeper
                affordable *= FOR_MODES
        return walks.prepare(model, density.is_regression, rng) if model.work <= affordable else None
    except np.linalg.LinAlgError:  # a proposal rests on too few points
        return None
