"""Normal approximations to an integrand at its modes, for many draws at once."""

import math

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.stats.integrand import Integrand

ITERATIONS = 60  # a step is cut to about a prior SD, so this reaches any mode that has mass
NEAR = 0.01  # the squared distance from the mode, in its SDs, from which one more Newton step is taken unchecked
FIRST_STEP = 0.03  # of the differences, in prior SDs, until the curvature is known
STEP_IN_SDS = 0.1  # from then on, in the mode's own SDs: long enough to drown rounding, and short enough to be local
LONGEST_STEP = 0.3  # in prior SDs, where the integrand is all but flat


@record
class Laplace:
    """For each draw: a mode, the Cholesky factor of the precision there, and each part's log value at the mode.

    Draws are on the last axis: `mode` is coordinates by draws, `lower` entries by draws, and `peak` parts by draws.
    """

    mode: Floats
    lower: Floats
    peak: Floats
    converged: Bools

    def take(self, draws: Ints | slice) -> "Laplace":
        return Laplace(*(values[..., draws] for values in vars(self).values()))

    @classmethod
    def join(cls, fits: list["Laplace"]) -> "Laplace":
        columns = zip(*(vars(fit).values() for fit in fits), strict=True)
        return cls(*(np.concatenate(values, axis=-1) for values in columns))

    def log_volume(self, integrand: Integrand) -> Floats:
        """Parts by draws: the log Jacobian from whitened coordinates."""
        return -integrand.by_part(np.log(self.lower[: integrand.size]))

    def log_mass(self, integrand: Integrand) -> Floats:
        """Parts by draws: the Laplace approximation to the log integral."""
        sizes = np.bincount(integrand.part_of)[:, None]
        return self.peak + self.log_volume(integrand) + sizes * math.log(2 * math.pi) / 2


def fit_quadratic(integrand: Integrand, draws: Ints) -> Laplace:
    """One Newton step from the origin, which is exact where the log integrand is quadratic."""

    def fit(block: Ints) -> Laplace:
        origin = np.zeros((integrand.size, len(block)))
        return _newton(integrand, origin, *integrand.derivatives(origin, origin + 1, block))[0]

    return Laplace.join([fit(draws[block]) for block in blocks(len(draws), 4 * len(integrand.touches))])


def fit_modes(integrand: Integrand, start: Floats, draws: Ints, rng: np.random.Generator) -> Laplace:
    """Climb from `start` (coordinates by draws, or by 1) by damped Newton steps with finite differences."""
    start = np.broadcast_to(start, (integrand.size, len(draws)))
    pieces = blocks(len(draws), len(integrand.touches))
    return Laplace.join([_climb(integrand, start[:, piece].copy(), draws[piece], rng) for piece in pieces])


def _climb(integrand: Integrand, z: Floats, draws: Ints, rng: np.random.Generator) -> Laplace:
    """Each draw leaves the loop as it arrives. One that never does keeps the prior's scale, and is not converged."""
    result = Laplace(
        mode=np.zeros_like(z),
        lower=np.eye(integrand.pattern.entries, integrand.size).sum(axis=1, keepdims=True).repeat(len(draws), axis=1),
        peak=np.full((len(integrand.parts), len(draws)), -np.inf),
        converged=np.zeros(len(draws), dtype=bool),
    )
    active, step = np.arange(len(draws)), np.full_like(z, FIRST_STEP)
    for _ in range(ITERATIONS):
        value, gradient, curvature = integrand.derivatives(z, step, draws[active])
        fit, distance = _newton(integrand, z, value, gradient, curvature)
        fitting_step = np.fmin(STEP_IN_SDS / np.sqrt(np.abs(curvature[: len(z)])), LONGEST_STEP)
        wanted = np.where(np.isfinite(fit.mode), fitting_step, step / 8)
        scaled = fit.converged & (step < 4 * wanted).all(axis=0)
        moved = _search(integrand, z, fit.mode - z, np.where(distance < NEAR, np.nan, value), draws[active])
        done = scaled & (moved == z).all(axis=0)
        arrived = Laplace(np.where((distance < NEAR)[integrand.part_of], fit.mode, z), fit.lower, value, done)
        for kept, found in zip(vars(result).values(), vars(arrived).values(), strict=True):
            kept[..., active[done]] = found[..., done]
        if (lost := np.isneginf(value)[integrand.part_of]).any():
            moved[lost], wanted[lost] = rng.standard_normal(lost.sum()), FIRST_STEP
        active, z, step = active[~done], moved[:, ~done], wanted[:, ~done]
        if not len(active):
            break
    return result


def _newton(
    integrand: Integrand, z: Floats, value: Floats, gradient: Floats, curvature: Floats
) -> tuple[Laplace, Floats]:
    """The top of the quadratic with these derivatives at `z`, and each part's squared distance from it."""
    lower = integrand.pattern.factor(curvature)
    white = integrand.pattern.solve(lower, gradient)
    distance, mode = integrand.by_part(white**2), z + integrand.pattern.colour(lower, white)
    return Laplace(mode, lower, value + distance / 2, np.isfinite(np.vstack([mode, lower])).all(axis=0)), distance


def _search(integrand: Integrand, z: Floats, direction: Floats, value: Floats, draws: Ints) -> Floats:
    """Move each part whose `value` is finite along `direction`, or a fraction of it, if that goes uphill.

    No step is much longer than the prior's SD, so that it does not leap over a narrow mode.
    """
    reach = np.sqrt(integrand.by_part(np.square(direction / np.maximum(1, np.abs(z) / 4))))
    reach /= np.sqrt(np.bincount(integrand.part_of))[:, None]
    direction = direction / np.maximum(1, reach)[integrand.part_of]
    moved, waiting = z.copy(), np.isfinite(value) & np.isfinite(reach)
    for fraction in 0.3 ** np.arange(8):
        at = np.flatnonzero(waiting.any(axis=0))
        if not len(at):
            break
        trial = z[:, at] + fraction * np.nan_to_num(direction[:, at])
        better = waiting[:, at] & (integrand.log_value(trial[:, None], draws[at])[:, 0] > value[:, at])
        moved[:, at] = np.where(better[integrand.part_of], trial, moved[:, at])
        waiting[:, at] &= ~better
    return moved
