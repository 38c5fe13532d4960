"""Which peaks of a density are modes with mass, and whether the chains have weighed those modes against each other.

Masses are rough: they may be off by a factor of two in a small model, and of ten in a large one. They tell a mode that
matters from one that does not, and no more.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeswf.compiler.affine import Affine
from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains, spaced_draws
from bayeswf.inference.convergence import is_mixed
from bayeswf.inference.density import Density
from bayeswf.inference.geometry import precondition
from bayeswf.inference.nuts.chain import ChainSettings, run_chain
from bayeswf.inference.peaks import GLANCE, THOROUGH, Peak, Search
from bayeswf.stats.diagnostics import ess_mean
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS

NEGLIGIBLE = 1e-3  # of the heaviest mode's mass: it would hold 4 of 4,000 draws
WIDTH_ERROR = 0.15  # three SDs of the error in the log of one coordinate's width
LAPLACE_ERROR = 8.0  # how far the normal approximation at a peak may understate its log mass
MOST_PROBED = 6  # two modes are enough for the verdict, and a few more describe the posterior
PROBES = 3  # the chains that sample round each peak
PROBE = ChainSettings(40, 40, max_depth=6)  # short chains, so that some stay behind a low barrier
LEAST_DRAWS = 15  # fewer distinct draws than this measure no width
OVERLAP = 0.25  # a mode with this share of its draws in the territory of another is part of that one...
SPIKE = 30  # ...unless it is so many times narrower in some coordinate, since chains then step over it
VISITED = 0.1  # of the time that a mode's mass asks for; less is a stray excursion
LEAST_VISITS = 25  # effective draws in each mode, to know its mass to a fifth. A few short visits have a high ESS too
FRINGE = 0.25  # of a mode's draws, at each end. Another mode's tail may reach so far, so visits must go further in
SAME_VALUE = 0.2  # in posterior SDs: two peaks this near in every parameter...
SAME_HEIGHT = 0.1  # ...and this near in log density are one
TELLING_GAP = 2  # SDs between two modes, from which a parameter is worth naming
MOST_SHOWN = 4  # parameters that describe each mode
LEADS = 2  # the draws of each chain from which to climb


@record
class Mode:
    """A peak's neighbourhood: some draws from it (coordinates by draws), and a map that makes it round.

    Each row of `axes` is a direction that tells it from another peak. Its territory is where all of those
    projections lie within those of its draws.
    """

    draws: Floats
    affine: Affine
    axes: Floats
    log_mass: float

    def holds(self, position: Floats, trim: float = 0) -> Bools:
        """Whether each point is in the territory, less the share `trim` of its draws at each end of each axis."""
        own, other = self.axes @ self.draws, self.axes @ position
        low, high = np.quantile(own, [trim, 1 - trim], axis=1, keepdims=True)
        return ((low <= other) & (other <= high)).all(axis=0)


def shares(modes: Sequence[Mode]) -> Floats:
    masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    return masses / masses.sum()


@np.errstate(all="ignore")
def find_modes(
    density: Density,
    affine: Affine,
    chains: Chains,
    leads: Floats | None,
    rng: np.random.Generator,
    stop: threading.Event,
) -> tuple[Mode, ...]:
    """The modes with mass, heaviest first; none where the chains are all in the only one.

    `leads` are points at which the chains of an earlier attempt dwelt. The search is then not repeated in full.
    """
    draws = spaced_draws(chains.position, LEADS * chains.health.chains)
    draws = draws if leads is None else np.hstack([draws, leads])
    draws = np.column_stack([draws, *density.rivals(draws[:, 0])])
    effort = THOROUGH if leads is None and not density.is_regression else GLANCE
    peaks = Search(density, affine, rng, stop).run(draws, effort, budget=int(chains.stats["n_steps"].sum()))
    peaks = _distinct(density, peaks, chains)
    if len(peaks) == 1:
        return ()
    jitter = affine.linear().apply(0.01 * rng.normal(size=(len(draws), 2)))
    maps = [_round_at(density, peak, jitter, affine) for peak in peaks]
    laplace = np.array([peak.logp + own.log_volume for peak, own in zip(peaks, maps, strict=True)])
    laplace[~np.isfinite(laplace)] = -np.inf
    order = np.argsort(-laplace)
    contenders = order[laplace[order] > laplace.max() - _negligible(len(draws)) - LAPLACE_ERROR][:MOST_PROBED]
    drawn = [at for at, peak in enumerate(peaks) if peak.drawn]
    if len(contenders) == 1 and contenders.tolist() == drawn:
        return ()
    probed = [_probe(density, maps[at], maps[:at] + maps[at + 1 :], rng, stop) for at in contenders]
    modes = _heavy([mode for mode in probed if mode])
    if not modes:
        return ()
    by_chain = np.hsplit(chains.position, chains.health.chains)
    elsewhere = [by_chain[chain] for chain in np.flatnonzero(~visits(modes, chains).any(axis=0))]
    settled = [_settled(density, chain, [mode.affine for mode in modes]) for chain in elsewhere]
    modes = _heavy(modes + [mode for mode in settled if mode])
    return () if len(modes) == 1 and visits(modes, chains).all() else tuple(modes)


def _negligible(coordinates: int) -> float:
    """How far a mode's log mass must lie below the heaviest's, allowing for an error in each coordinate's width."""
    return float(WIDTH_ERROR * np.sqrt(coordinates) - np.log(NEGLIGIBLE))


def _heavy(found: list[Mode]) -> list[Mode]:
    """Heaviest first, without those that are negligible or are part of another."""
    modes: list[Mode] = []
    for mode in sorted(found, key=lambda mode: -mode.log_mass):
        negligible = modes and mode.log_mass < modes[0].log_mass - _negligible(len(mode.draws))
        if not negligible and not any(_is_part_of(other, mode) for other in modes):
            modes.append(mode)
    return modes


def _is_part_of(whole: Mode, mode: Mode) -> bool:
    is_spike = (SPIKE * mode.draws.std(axis=1) < whole.draws.std(axis=1)).any()
    return bool(whole.holds(mode.draws).mean() >= OVERLAP and not is_spike)


def _distinct(density: Density, peaks: list[Peak], chains: Chains) -> list[Peak]:
    """Without the peaks at which the parameters repeat their values, as an angle does after a full turn."""
    if len(peaks) == 1:
        return peaks
    values = _values(density, np.column_stack([peak.position for peak in peaks]))
    sd = _values(density, chains.position[:, : min(100, chains.health.draws)]).std(axis=1, keepdims=True)
    kept: list[int] = []
    for at, peak in enumerate(peaks):
        alike = (np.abs(values[:, kept] - values[:, [at]]) < SAME_VALUE * sd).all(axis=0)
        if not any(abs(peaks[other].logp - peak.logp) < SAME_HEIGHT for other in np.array(kept, dtype=int)[alike]):
            kept.append(at)
    return [peaks[at] for at in kept]


def _values(density: Density, position: Floats) -> Floats:
    return np.array(list(density.values(position).values()))


def _round_at(density: Density, peak: Peak, jitter: Floats, usual: Affine) -> Affine:
    """The normal approximation at a peak. Curvature is measured just beside it, where the slope gives a step size."""
    try:
        own = precondition(density.entry(), density.sparsity, peak.position[:, None] + jitter)
    except np.linalg.LinAlgError:  # the curvature overflows, as deep in a funnel
        own = usual
    return replace(own, centre=np.ascontiguousarray(peak.position))


def _towards(affine: Affine, offsets: Floats) -> Floats:
    """For each column, the projection that best tells a point so far off from the normal that `affine` describes."""
    return affine.transposed().undo(affine.linear().undo(offsets)).T


def _probe(
    density: Density, own: Affine, others: Sequence[Affine], rng: np.random.Generator, stop: threading.Event
) -> Mode | None:
    """Sample round a peak, on its side of the valleys. None if chains do not stay there."""
    entry, centre = density.entry(), own.centre[:, None]
    try:
        traces = [run_chain(own.wrap(entry), PROBE, int(rng.integers(2**63)), stop) for _ in range(PROBES)]
    except FitError:
        return None
    draws = np.hstack([trace.position for trace in traces])
    gaps = np.column_stack([other.centre for other in others]) - centre
    along = np.linspace(0, 1, 41)[1:]
    for axis, gap in zip(_towards(own, gaps), gaps.T, strict=True):
        valley = along[entry.evaluate(centre + gap[:, None] * along, gradients=False)[0].argmin()]
        draws = draws[:, axis @ (draws - centre) < valley * (axis @ gap)]
    return _weighed(density, draws, own, others)


def _settled(density: Density, chain: Floats, others: Sequence[Affine]) -> Mode | None:
    """Where a chain dwelt that is in none of the probed modes. It is given up only if it too has been weighed."""
    own = precondition(density.entry(), density.sparsity, spaced_draws(chain, 8))
    return _weighed(density, spaced_draws(chain, 200), own, others)


def _weighed(density: Density, draws: Floats, own: Affine, others: Sequence[Affine]) -> Mode | None:
    """The log mass, up to a constant, is a height plus a log width for each coordinate.

    Both use the gradients as control variates, so that for a normal mode they have no Monte Carlo error at all.
    """
    if np.unique(draws[0]).size < LEAST_DRAWS:
        return None
    logp, gradient = density.entry().evaluate(draws)
    height = np.mean(logp - ((draws - own.centre[:, None]) * gradient).sum(axis=0) / 2)
    widths = np.sqrt(own.undo(draws).std(axis=1) / own.transposed().apply(gradient).std(axis=1))
    log_mass = float(height + own.log_volume + np.log(widths).sum())
    gaps = np.column_stack([other.centre - own.centre for other in others])
    theirs = [_towards(other, gap[:, None]) for other, gap in zip(others, gaps.T, strict=True)]
    return Mode(draws, own, np.vstack([_towards(own, gaps), *theirs]), log_mass) if np.isfinite(log_mass) else None


def visits(modes: Sequence[Mode], chains: Chains) -> Bools:
    """Modes by chains: whether the chain spent more than a stray part of the time there that the mode's mass asks."""
    held = np.array([mode.holds(chains.position) for mode in modes])
    return held.reshape(len(modes), chains.health.chains, -1).mean(axis=2) > VISITED * shares(modes)[:, None]


def are_weighed(modes: Sequence[Mode], chains: Chains) -> bool:
    """Whether the chains went between the modes often enough for their shares of the draws to be right."""
    if len(modes) < 2:
        return bool(not modes or visits(modes, chains).all())
    held = np.array([mode.holds(chains.position) for mode in modes], dtype=float)
    share, ess = held.mean(axis=1), ess_mean(held, chains.health.chains)
    often = (ess >= MIN_ESS) & (ess * share >= LEAST_VISITS)
    in_core = np.array([mode.holds(chains.position, FRINGE).mean() for mode in modes])
    often &= in_core >= VISITED * shares(modes) * [mode.holds(mode.draws, FRINGE).mean() for mode in modes]
    agree = chains.health.max_rhat <= MAX_RHAT or is_mixed(chains.health)
    return agree and bool((often & (share > VISITED * shares(modes))).all())


def describe(density: Density, modes: Sequence[Mode]) -> str:
    """The fault of chains that have not weighed these modes, with the parameters that differ most between them."""
    values = [density.values(mode.draws) for mode in modes]
    names = list(values[0])
    middles = np.array([np.median(list(each.values()), axis=1) for each in values])
    spreads = np.array([np.std(list(each.values()), axis=1) for each in values])
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(middles - middles[0]) / np.hypot(spreads, spreads[0]))
    widest_gap = apart.max(axis=0)
    telling = list(apart[1:].argmax(axis=1))  # for each lighter mode, what best tells it from the heaviest
    telling += [at for at in np.argsort(-widest_gap)[: MOST_SHOWN - 1] if widest_gap[at] > TELLING_GAP]
    shown = sorted(list(dict.fromkeys(telling))[:MOST_SHOWN]) or [0]
    places = [", ".join(f"{names[at]} = {middle[at]:.3g}" for at in shown) for middle in middles]
    if len(modes) == 1:
        return f"chains stayed away from the mode that has the posterior's mass, near {places[0]}"
    parts = [f"near {place} ({_roughly(share)})" for place, share in zip(places, shares(modes), strict=True)]
    count = f"at least {len(modes)}" if len(modes) == MOST_PROBED else len(modes)
    return f"the chains seldom or never move between {count} modes, with the mass {' and '.join(parts)}"


def _roughly(share: float) -> str:
    if 0.01 <= share <= 0.99:
        return f"perhaps {share:.0%}"
    return "under 1%" if share < 0.5 else "over 99%"
