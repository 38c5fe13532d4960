"""Rules that integrate around Laplace fits, and the order in which to try them."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.stats.elpd import log_mean_exp
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.laplace import Laplace


@record(eq=False)
class ProductRule:
    """A product rule in whitened coordinates. `weights` sum to 1 and stand for the density `exp(log_density)`."""

    nodes: Floats
    weights: Floats
    log_density: Floats

    def size(self, width: int) -> int:
        return int(len(self.nodes) ** width)

    def points(self, integrand: Integrand, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Coordinates by points by 1, and parts by points by 1: the log factors that make the integral a mean."""
        index = np.indices((len(self.nodes),) * integrand.width).reshape(integrand.width, -1, 1)
        slot = np.empty(integrand.size, dtype=np.int64)
        for part in integrand.parts:
            slot[part] = np.arange(len(part))
        log_weights = np.log(self.weights * len(self.nodes))[index].sum(axis=0)
        return self.nodes[index[slot]], log_weights - integrand.by_part(self.log_density[index[slot]])


@record
class SamplingRule:
    """Importance sampling from antithetic Student-t points, fresh for each draw so that their errors average out.

    The weights are scaled to integrate the normal approximation exactly, so only the departure from that is noisy.
    That leaves a bias of about 0.001 with 16 points, and too much with fewer.
    """

    count: int

    def size(self, width: int) -> int:
        return self.count

    def points(self, integrand: Integrand, draws: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        nu = 4 + integrand.width
        half = rng.standard_t(nu, (integrand.size, self.count // 2, draws))
        factors = integrand.by_part((nu + 1) / 2 * np.log1p(half**2 / nu))
        normal = -integrand.by_part(half**2 + math.log(2 * math.pi)) / 2
        factors -= log_mean_exp((factors + normal).swapaxes(1, 2))[:, None]
        return np.concatenate([half, -half], axis=1), np.concatenate([factors, factors], axis=1)


type IntegrationRule = ProductRule | SamplingRule


@cache
def gauss_hermite(count: int) -> ProductRule:
    """Exact for a normal density times a polynomial. With one node it is the Laplace approximation."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return ProductRule(nodes, weights / weights.sum(), -(nodes**2 + math.log(2 * math.pi)) / 2)


@cache
def sinh_grid(spacing: float, reach: float) -> ProductRule:
    """The trapezoid rule after z = sinh(t): fine at the mode, and long enough for skewed or heavy tails."""
    t = np.linspace(-reach, reach, 2 * round(reach / spacing) + 1)
    weights = 1 / np.cosh(t) / (1 / np.cosh(t)).sum()
    return ProductRule(np.sinh(t), weights, np.log(weights / ((t[1] - t[0]) * np.cosh(t))))


@record
class Ladder:
    """`rules` from the cheapest up, a `reference` to hold them against, and a coarser one that shows its own error."""

    rules: Sequence[IntegrationRule]
    reference: IntegrationRule
    coarser: IntegrationRule


def ladder(width: int) -> Ladder:
    """The rules for integrals of up to `width` dimensions."""
    gaussian = [gauss_hermite(count) for count in (1, 3, 5, 9)]
    if width == 1:
        robust = [sinh_grid(spacing, 8) for spacing in (0.4, 0.2, 0.1)]
        return Ladder([*gaussian, *robust], sinh_grid(0.05, 8), robust[-1])
    if width == 2:
        return Ladder([*gaussian, sinh_grid(0.5, 5)], sinh_grid(0.25, 5), sinh_grid(0.5, 5))
    if width == 3:
        return Ladder([*gaussian[:3], SamplingRule(256)], sinh_grid(0.4, 4), sinh_grid(0.57, 4))
    return Ladder([SamplingRule(count) for count in (16, 64, 256)], SamplingRule(1024), SamplingRule(1024))


def apply(
    rule: IntegrationRule, integrand: Integrand, fits: Sequence[Laplace], draws: Ints, rng: np.random.Generator
) -> Floats:
    """Parts by draws: the log integrals. Each of `fits` serves the region around its own mode."""

    def around(fit: Laplace, others: list[Laplace], block: Ints) -> Floats:
        white, log_factors = rule.points(integrand, len(block), rng)
        z = fit.mode[:, None] + integrand.pattern.colour(fit.lower, white)
        values = integrand.log_value(z, block) + log_factors + _log_share(integrand, fit, others, z)
        return log_mean_exp(values.swapaxes(1, 2)) + fit.log_volume(integrand)

    def in_block(block: slice) -> Floats:
        local = [fit.take(block) for fit in fits]
        regions = [around(fit, [other for other in local if other is not fit], draws[block]) for fit in local]
        return np.logaddexp.reduce(regions)

    cells = integrand.size * rule.size(integrand.width)
    return np.concatenate([in_block(block) for block in blocks(len(draws), cells)], axis=1)


def _log_share(integrand: Integrand, fit: Laplace, others: list[Laplace], z: Floats) -> Floats | float:
    """A smooth partition of unity among the modes: the power heuristic (Veach and Guibas 1995) on Cauchy kernels."""

    if not others:
        return 0.0

    def claim(fit: Laplace) -> Floats:
        white = integrand.pattern.whiten(fit.lower, z - fit.mode[:, None])
        return -2 * (integrand.by_part(np.log1p(white**2)) + fit.log_volume(integrand)[:, None])

    return claim(fit) - np.logaddexp.reduce([claim(each) for each in (fit, *others)])
