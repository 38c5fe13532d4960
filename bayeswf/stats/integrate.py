"""Integrating a unit's own effects out of its likelihood, for each posterior draw.

Normal models take one Newton step, which is exact. Otherwise every draw gets a Laplace fit, and then the cheapest
rule that agrees with a far finer one on a few draws that span the posterior.
"""

from collections.abc import Callable

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, thinned
from bayeswf.core.records import record
from bayeswf.stats import quadrature
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.laplace import Laplace, fit_modes, fit_quadratic

PILOT = 16  # draws on which the rules are tried; the finest costs as much for one as the cheapest for hundreds
TOLERANCE = 0.003  # in a unit's log score, which is about its Monte Carlo error from 4,000 draws
UNDEFINED_SHARE = 0.01  # of the prior's draws; where a term is NaN less often, it counts as 0 and moves a score by less
SCAN = np.linspace(-8, 8, 33)  # in prior SDs: where the integrand is searched for a second mode


@record
class Integral:
    """The log integral for each draw, and the error that the rule leaves in a score made from them.

    `undefined` lists the coordinates in whose prior range the integrand is NaN too often; `log_value` is then NaN.
    """

    log_value: Floats
    error: float = 0.0
    undefined: tuple[int, ...] = ()


@np.errstate(all="ignore")
def integrate(integrand: Integrand, size: int, rng: np.random.Generator, apart: bool = False) -> Integral:
    """The integral of the integrand over coordinates whose prior is near N(0, 1), for each of `size` draws.

    With `apart`, the log values are parts by draws, and the error is that of the worst part.
    """

    def gather(by_part: Floats) -> Floats:
        return by_part if apart else by_part.sum(axis=0)

    draws = np.arange(size)
    if undefined := _undefined(integrand, thinned(draws, 1000), rng):
        return Integral(gather(np.full((len(integrand.parts), size), np.nan)), undefined=undefined)
    pilot = thinned(draws, PILOT)
    if is_quadratic(integrand, pilot, rng):
        return Integral(gather(fit_quadratic(integrand, draws).log_mass(integrand)))
    fits = [fit_modes(integrand, start, draws, rng) for start in _starts(integrand, pilot, rng)]
    return _by_cheapest_rule(integrand, fits, draws, rng, gather)


def _undefined(integrand: Integrand, draws: Ints, rng: np.random.Generator) -> tuple[int, ...]:
    """The coordinates of the terms that are too often NaN at draws from the prior."""
    is_nan = np.hstack(
        [
            np.isnan(integrand.terms(rng.standard_normal((integrand.size, 1, len(block))), block)[:, 0])
            for block in np.array_split(draws, min(len(draws), 1 + len(integrand.touches) // 256))
        ]
    )
    coordinates = integrand.touches[is_nan.mean(axis=1) > UNDEFINED_SHARE]
    return tuple(np.unique(coordinates[coordinates >= 0]).tolist())


@np.errstate(all="ignore")
def is_quadratic(integrand: Integrand, draws: Ints, rng: np.random.Generator) -> bool:
    """Whether one quadratic predicts the log integrand both around its top and over the prior's range."""
    fit, noise = fit_quadratic(integrand, draws), 2 * rng.standard_normal((integrand.size, 4, len(draws)))
    z = np.concatenate([noise, fit.mode[:, None] + integrand.pattern.colour(fit.lower, noise)], axis=1)
    if not fit.converged.all():
        return False
    white = integrand.pattern.whiten(fit.lower, z - fit.mode[:, None])
    predicted = fit.peak[:, None] - integrand.by_part(white**2) / 2
    return np.allclose(integrand.log_value(z, draws), predicted, rtol=1e-8, atol=1e-5)


def _starts(integrand: Integrand, draws: Ints, rng: np.random.Generator) -> list[Floats]:
    """One starting point for each mode that holds mass in any of these draws, as coordinates by 1."""
    starts = [np.zeros(integrand.size)]
    if integrand.width <= 3 and not _is_concave(integrand, draws):
        starts += [reach * axis for axis in integrand.axes.T for reach in (-3, 3, SCAN[0], SCAN[-1])]
    together = fit_modes(integrand, np.repeat(starts, len(draws), axis=0).T, np.tile(draws, len(starts)), rng)
    fits = [together.take(piece) for piece in np.arange(len(starts) * len(draws)).reshape(len(starts), -1)]
    least = np.max([fit.log_mass(integrand) for fit in fits], axis=0) + np.log(TOLERANCE / 10)
    kept: list[int] = []
    for at, fit in enumerate(fits):
        is_new = fit.log_mass(integrand) >= least
        for seen in kept:
            is_new &= _apart(integrand, fit, fits[seen])
        if is_new.any():
            kept.append(at)
    if len(kept) == 1 and (len(starts) == 1 or kept == [0]):
        return [np.median(fits[0].mode, axis=1, keepdims=True)]
    return [starts[at][:, None] for at in kept or [0]]


def _is_concave(integrand: Integrand, draws: Ints) -> bool:
    """Whether the log integrand bends down along each parameter's axis, wherever it is finite."""
    z = (integrand.axes[:, :, None] * SCAN).reshape(integrand.size, -1, 1).repeat(len(draws), axis=2)
    values = integrand.log_value(z, draws).reshape(len(integrand.parts), -1, len(SCAN), len(draws))
    bends = np.diff(values, 2, axis=2)
    return not (bends[np.isfinite(bends)] > 1e-6).any()


def _apart(integrand: Integrand, one: Laplace, other: Laplace) -> Bools:
    """Parts by draws: whether the modes are more than an SD from each other."""
    gap = one.mode - other.mode
    distances = (integrand.by_part(integrand.pattern.whiten(fit.lower, gap) ** 2) for fit in (one, other))
    return np.maximum(*distances) > 1


def _by_cheapest_rule(
    integrand: Integrand, fits: list[Laplace], draws: Ints, rng: np.random.Generator, gather: Callable[[Floats], Floats]
) -> Integral:
    def apply(rule: quadrature.IntegrationRule, chosen: Ints) -> Floats:
        return gather(quadrature.apply(rule, integrand, [fit.take(chosen) for fit in fits], chosen, rng))

    ladder, pilot = quadrature.ladder(integrand.width), _spanning(integrand, fits[0])
    reference = apply(ladder.reference, pilot)
    for rule in ladder.rules:
        shift, error = _bias(rule, _gaps(apply(rule, pilot), reference))
        if error <= TOLERANCE:
            break
    values = apply(rule, draws) - shift
    if (stray := np.flatnonzero(~np.all([fit.converged for fit in fits], axis=0))).size:
        values[..., stray] = apply(ladder.rules[-1], stray)
    own_error = np.abs(_gaps(apply(ladder.coarser, pilot), reference)).mean(axis=-1).max()
    return Integral(values, float(np.hypot(error, own_error if isinstance(rule, quadrature.ProductRule) else 0)))


def _spanning(integrand: Integrand, fit: Laplace) -> Ints:
    """A few draws that run from the least integral to the greatest, and from the narrowest mode to the widest."""
    orders = (np.argsort(values.sum(axis=0)) for values in (fit.log_mass(integrand), fit.log_volume(integrand)))
    return np.unique([thinned(order, PILOT // 2) for order in orders])


def _gaps(values: Floats, reference: Floats) -> Floats:
    return np.where(values == reference, 0, values - reference)


def _bias(rule: quadrature.IntegrationRule, gaps: Floats) -> tuple[Floats | float, float]:
    """A rule's usual error, which can be taken off, and what is left of it.

    The noise of a sample averages out over the draws, but biases importance weights by its variance.
    """
    if not np.isfinite(gaps).all():
        return 0.0, np.inf
    if isinstance(rule, quadrature.SamplingRule):
        return 0.0, float(np.mean(gaps**2, axis=-1).max())
    shift = np.median(gaps, axis=-1, keepdims=True)
    return shift, float(np.sqrt(np.mean((gaps - shift) ** 2, axis=-1).max()))
