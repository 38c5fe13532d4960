"""What NUTS itself says of its draws, and in what words: divergences, tree depth and energy (Betancourt 2017)."""

from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health, Marks
from bayeswf.core.text import counted, fixed
from bayeswf.inference import convergence
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Audit, Density
from bayeswf.inference.nuts.chain import MAX_DEPTH, Trace
from bayeswf.stats.diagnostics import ebfmi
from bayeswf.stats.thresholds import stray_divergences

MIN_EBFMI = 0.3  # Stan's and ArviZ's bound
DEEP_SHARE = 0.01  # of the draws: fewer at the greatest depth cost too little time to mention
LEAST_LOCATED = 3  # fewer divergences show no place
TELLING_RANK = 0.2  # how far from the middle, 0.5, the divergences' mean rank must be to name a parameter
TELLING_ERRORS = 2.5  # ...and by how many of its standard errors, were they anywhere
STRANDED_DEPTH = 20  # in log density, besides the best chain's own spread: odds of one in 500 million


def diagnose(
    density: Density, position: Floats, stats: Mapping[str, Floats], traces: Sequence[Trace], audit: Audit | None
) -> Health:
    """`position` and `stats` hold all the draws, and `traces` are the chains that have just made the last of them."""
    values = density.values(position)
    shared = convergence.diagnose(values, len(traces))
    faults = [audit.fault, *shared.faults] if audit else list(shared.faults)
    divergences, draws = int(stats["diverging"].sum()), position.shape[1]
    if divergences > stray_divergences(draws):
        faults.append(f"{divergences} of {draws} draws diverged" + _where(density, values, traces))
    depth_hits, min_ebfmi = _depth_hits(stats), _min_ebfmi(stats, len(traces))
    marks = Marks(
        stat="diverging",
        count=divergences,
        noun="divergence",
        meaning="where they gather, the sampler could not explore",
        all_clear="No draw diverged.",
    )
    remarks = {"tree depth": f"{counted(depth_hits, 'draw')} reached the limit"} if depth_hits else {}
    own = {
        "faults": tuple(faults),
        "failed_solves": sum(trace.failed_solves for trace in traces),
        "marks": marks,
        "figures": {"divergent": str(divergences), "E-BFMI": fixed(min_ebfmi, 2)},
        "remarks": shared.remarks | remarks,
        "divergences": divergences,
        "max_depth_hits": depth_hits,
        "min_ebfmi": min_ebfmi,
    }
    return shared.model_copy(update=own)


def _depth_hits(stats: Mapping[str, Floats]) -> int:
    return int(np.count_nonzero(stats["n_steps"] >= 2**MAX_DEPTH - 1))


def _min_ebfmi(stats: Mapping[str, Floats], chains: int) -> float:
    return float(ebfmi(stats["energy"], chains).min())


def _where(density: Density, values: Mapping[str, Floats], traces: Sequence[Trace]) -> str:
    """The parameters whose mean rank at the divergences is far from the middle."""
    points = np.hstack([trace.diverged_from for trace in traces])
    count = points.shape[1]
    if count < LEAST_LOCATED:
        return ""
    there, offsets = density.values(points), {}
    for name, draws in values.items():
        offsets[name] = np.searchsorted(np.sort(draws), there[name]).mean() / len(draws) - 0.5
    limit = max(TELLING_RANK, TELLING_ERRORS / np.sqrt(12 * count))  # a uniform rank has a variance of 1/12
    far = sorted((name for name in offsets if abs(offsets[name]) > limit), key=lambda name: -abs(offsets[name]))
    places = [f"{name} is {'large' if offsets[name] > 0 else 'small'}" for name in far[: convergence.MOST_NAMED]]
    return f", mostly where {' and '.join(places)}" if places else ""


def stranded_chains(chains: Chains) -> Bools:
    """The chains that dwelt where the density is so far below the best chain's that no volume could give it mass."""
    lp = chains.stats["lp"].reshape(chains.health.chains, -1)
    low, high = np.quantile(chains.position.reshape(len(chains.position), *lp.shape), [0.25, 0.75], axis=2)
    log_volume = np.log(high - low + 1e-300).sum(axis=0)  # a chain that never moved has no width
    floor = np.quantile(lp, 0.02, axis=1)  # low, so as to catch a chain that was stranded for part of its time
    best = floor.argmax()
    allowance = STRANDED_DEPTH + 3 * lp[best].std() + np.maximum(log_volume - log_volume[best], 0)
    return floor[best] - floor > allowance


def findings(fit: Stored) -> list[Finding]:
    name, found = fit.model.name, []
    depth_hits, min_ebfmi = _depth_hits(fit.sample_stats), _min_ebfmi(fit.sample_stats, fit.health.chains)
    if depth_hits > DEEP_SHARE * fit.size:
        message = f"{depth_hits:,} draws reached the greatest tree depth, which costs time but not accuracy."
        remedy = "Tighter priors, or fewer redundant parameters, would speed the fit."
        found.append(Finding(code="tree-depth", severity="note", model=name, message=message, advice=remedy))
    if min_ebfmi < MIN_EBFMI:
        message = (
            f"E-BFMI is {min_ebfmi:.2f}, under {MIN_EBFMI}: the chains may not have reached the posterior's tails."
        )
        remedy = "Give scale parameters priors with lighter tails."
        found.append(Finding(code="low-ebfmi", severity="warning", model=name, message=message, advice=remedy))
    return found


def advice(health: Health) -> str | None:
    if health.marked > 1:
        return "Give the parameters involved priors that keep them from extreme values, or simplify the model."
    return None
