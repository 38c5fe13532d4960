"""What the chains say about how far they can be trusted."""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.results import Health
from bayeswf.inference.nuts import MAX_DEPTH, Chain
from bayeswf.inference.problem import Fit, Problem
from bayeswf.stats.diagnostics import convergence, ebfmi
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS


def stray(draws: int) -> int:
    """How many divergences are no fault."""
    return max(1, draws // 2000)


def _where(problem: Problem, values: dict[str, Floats], chains: Sequence[Chain]) -> str:
    """The parameters whose mean rank at the divergences is far from the middle."""
    brinks = np.hstack([chain.brinks for chain in chains])
    if (count := brinks.shape[1]) < 3:
        return ""
    at = problem.monitored(brinks)
    offsets = {name: np.searchsorted(np.sort(x), at[name]).mean() / len(x) - 0.5 for name, x in values.items()}
    limit = max(0.2, 2.5 / np.sqrt(12 * count))
    far = sorted((name for name in offsets if abs(offsets[name]) > limit), key=lambda name: -abs(offsets[name]))
    places = [f"{name} is {'large' if offsets[name] > 0 else 'small'}" for name in far[:3]]
    return f", mostly where {' and '.join(places)}" if places else ""


def diagnose(
    problem: Problem, position: Floats, stats: dict[str, Floats], chains: Sequence[Chain], faults: list[str]
) -> Health:
    values = problem.monitored(position)
    names, count = np.array(list(values)), len(chains)
    summary = convergence(np.array(list(values.values())), count)
    rhat = np.nan_to_num(summary["rhat"], nan=np.inf, posinf=np.inf)  # NaN: no chain ever moved
    bulk, tail = (np.nan_to_num(summary[key]) for key in ("ess_bulk", "ess_tail"))
    least, divergences = np.minimum(bulk, tail), int(stats["diverging"].sum())
    if (poor := np.count_nonzero(rhat > MAX_RHAT)) > 0:
        faults.append(f"R-hat is up to {rhat.max():.3f}, for {listing(names[np.argsort(-rhat)[:poor]], 3)}")
    if (poor := np.count_nonzero(least < MIN_ESS)) > 0:
        faults.append(f"ESS is down to {int(least.min())}, for {listing(names[np.argsort(least)[:poor]], 3)}")
    if divergences > stray(len(stats["lp"])):
        faults.append(f"{divergences} of {len(stats['lp'])} draws diverged" + _where(problem, values, chains))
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


def stranded_chains(fit: Fit) -> np.ndarray:
    """The chains that dwelt where the density is so far below the best chain's that no volume could give it mass."""
    lp = fit.stats["lp"].reshape(fit.health.chains, -1)
    low, high = np.quantile(fit.position.reshape(len(fit.position), *lp.shape), [0.25, 0.75], axis=2)
    volume, floor = np.log(high - low + 1e-300).sum(axis=0), np.quantile(lp, 0.02, axis=1)
    best = floor.argmax()
    return floor[best] - floor > 20 + 3 * lp[best].std() + np.maximum(volume - volume[best], 0)
