"""The health that the draws of every method have: R-hat and the effective sample size (Vehtari et al. 2021)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Bools, Floats, Ints, blocks, members
from bayeswf.core.errors import listing
from bayeswf.core.results import Health
from bayeswf.stats.diagnostics import convergence
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS, STRAY_ESS, STRAY_SHARE, leeway, rhat_limit

MOST_NAMED = 3  # parameters in one fault, the worst first
BATCHES = 40  # at an ESS of 100 each holds under three effective draws, so their means differ plainly


def diagnose(values: Mapping[str, Floats], chains: int, min_ess: int | None = None) -> Health:
    """From each scalar's draws, chain after chain. A sampler adds its own faults and figures to this."""
    names, draws = np.array(list(values)), list(values.values())
    parts = [convergence(np.array(draws[block]), chains) for block in blocks(len(draws), len(draws[0]))]
    summary = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return judge(names, summary, chains, len(draws[0]) // chains, min_ess or MIN_ESS)


def judge(names: NDArray[np.str_], summary: Mapping[str, Floats], chains: int, length: int, min_ess: int) -> Health:
    """From each scalar's R-hat and ESS, in chains of this `length`."""
    max_rhat = rhat_limit(len(names), chains, length)
    rhat = np.nan_to_num(summary["rhat"], nan=np.inf, posinf=np.inf)  # NaN: no chain ever moved
    bulk, tail = np.nan_to_num(summary["ess_bulk"]), np.nan_to_num(summary["ess_tail"])
    ess = np.minimum(bulk, tail)
    with np.errstate(divide="ignore"):
        excused = _by_chance(names, np.maximum((rhat - 1) / (max_rhat - 1), min_ess / ess))
    excused &= ess >= STRAY_ESS * min_ess
    faults = []
    if len(worst := _worst_first(rhat, (rhat > max_rhat) & ~excused)):
        faults.append(f"R-hat is up to {rhat[worst[0]]:.3f}, for {listing(names[worst], MOST_NAMED)}")
    if len(worst := _worst_first(-ess, (ess < min_ess) & ~excused)):
        faults.append(f"ESS is down to {int(ess[worst[0]])}, for {listing(names[worst], MOST_NAMED)}")
    strays = 0 if faults else int(np.count_nonzero((rhat > MAX_RHAT) | (ess < min_ess)))
    remark = f"{strays:,} of {len(names):,} parameters missed a limit, but by no more than chance explains"
    return Health(
        chains=chains,
        draws=length,
        max_rhat=rhat.max(),
        min_ess_bulk=bulk.min(),
        min_ess_tail=tail.min(),
        strays=strays,
        faults=tuple(faults),
        remarks={"R-hat and ESS": remark} if strays else {},
    )


@np.errstate(all="ignore")
def worst_mixed(values: Floats, most: int) -> Ints:
    """So many of these quantities by draws, in their order: those likeliest to fail, found in one cheap pass.

    Draws that drift, or a chain that is astray, give batches of unlike means. A chain that is stuck in the middle, or
    too narrow, gives them unlike spreads.
    """
    unlike, length = np.empty(len(values)), max(values.shape[1] // BATCHES, 1)
    for block in blocks(len(values), values.shape[1]):
        batched = values[block, : values.shape[1] // length * length].reshape(len(values[block]), -1, length)
        centred = batched - batched.mean(axis=(1, 2), keepdims=True)
        variance = np.vecdot(centred, centred).mean(axis=1) / length
        means, spreads = centred.mean(axis=2), np.abs(centred, out=centred).mean(axis=2)
        of_sizes = variance - spreads.mean(axis=1) ** 2
        unlike[block] = np.maximum(means.var(axis=1) / variance, spreads.var(axis=1) / of_sizes)
    return np.sort(np.argsort(-np.nan_to_num(unlike, nan=np.inf))[:most])


def is_mixed(health: Health) -> bool:
    """Whether R-hat and ESS are no fault of this fit."""
    return health.strays > 0 or (health.max_rhat <= MAX_RHAT and health.min_ess >= MIN_ESS)


def _by_chance(names: NDArray[np.str_], shortfall: Floats) -> Bools:
    """The levels with a `shortfall` over 1, where few of their parameter's have one and none has much more."""
    excused = np.zeros(len(names), dtype=bool)
    for levels in members(np.array([name.partition("[")[0] for name in names.tolist()])):
        missed = levels[shortfall[levels] > 1]
        if len(missed) <= STRAY_SHARE * len(levels) and shortfall[levels].max() <= leeway(len(levels)):
            excused[missed] = True
    return excused


def _worst_first(badness: Floats, chosen: Bools) -> Ints:
    positions = np.flatnonzero(chosen)
    return positions[np.argsort(-badness[positions], kind="stable")]
