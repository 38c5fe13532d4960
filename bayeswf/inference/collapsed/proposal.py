"""A mixture of Student's t that is fitted to a density by importance sampling (Cappé et al. 2008).

Points are coordinates by points.
"""

import math
from functools import cached_property, partial

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.records import record
from bayeswf.inference.collapsed.summit import LogDensity, Summit

FREEDOM = 6  # of each component. Its tails are then heavier than the exponential ones of the log of a scale
GUARD_SHARE, GUARD_WIDTH = 0.08, 2.5  # of a component that covers the rest widely, and so bounds the weights
FIRST_WIDTH = 1.3  # of the first proposal, in the SDs that it is given
MOST_COMPONENTS = 5
POINTS_A_NUMBER = 12  # effective points for each mean and covariance that is fitted
EM_STEPS = 6
PRIOR_POINTS = 8  # the worth of the overall covariance to that of each component, which few points cannot then shrink
MOST_ROUNDS = 6
GOOD = 0.7  # the effective share of the points, from which another round would gain little
NEAR_PERFECT = 0.75  # the same for the first proposal, which reaches it only if the density is nearly normal
LEAST_MODE_SHARE = 0.03  # so that a mode is still covered where Laplace's method has underrated it
BETTER = 1.15  # a round that raises that share by a smaller factor is the last


@record
class Proposal:
    """Components by coordinates: `roots` times its transpose is each one's matrix of scale."""

    shares: Floats
    centres: Floats
    roots: Floats

    @classmethod
    def around(cls, centre: Floats, root: Floats) -> "Proposal":
        return cls(np.ones(1), centre[None], root[None]).guarded(centre, root)

    def guarded(self, centre: Floats, root: Floats) -> "Proposal":
        return self.mixed(Proposal(np.ones(1), centre[None], GUARD_WIDTH * root[None]), GUARD_SHARE)

    def mixed(self, other: "Proposal", share: float) -> "Proposal":
        """With this share of the other."""
        shares = np.concatenate([(1 - share) * self.shares, share * other.shares])
        return Proposal(shares, np.vstack([self.centres, other.centres]), np.vstack([self.roots, other.roots]))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.shares)[:-1], rng.random(count))
        points = rng.standard_normal((self.centres.shape[1], count)) * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, count))
        for component, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            own = np.flatnonzero(chosen == component)
            points[:, own] = centre[:, None] + root @ points[:, own]
        return points

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant, which depends only on the number of coordinates."""
        return np.asarray(np.log(self.parts(points)[0].sum(axis=0)))

    @cached_property
    def _inverses(self) -> Floats:
        return np.linalg.inv(self.roots)

    @cached_property
    def _heights(self) -> Floats:
        return np.asarray(self.shares / np.abs(np.linalg.det(self.roots)))

    def parts(self, points: Floats) -> tuple[Floats, Floats]:
        """Components by points: each one's term of the density, and the precision by which it would weigh the point."""
        white = self._inverses @ (points - self.centres[:, :, None])
        precision = 1 / (1 + np.einsum("kip,kip->kp", white, white) / FREEDOM)
        terms, root = self._heights[:, None] * np.ones_like(precision), np.sqrt(precision)
        for _ in range(FREEDOM + len(points)):  # several times quicker than NumPy's power
            terms *= root
        return terms, precision * (1 + len(points) / FREEDOM)


def adapt(log_density: LogDensity, summit: Summit, count: int, rng: np.random.Generator) -> Proposal:
    """Each mode gets components of its own, which are fitted to the points that lie nearest to it."""
    if summit.is_alone:
        return _adapt(log_density, summit.point, summit.root, count, rng)
    modes = summit.modes
    shares = np.exp([mode.log_mass - summit.log_mass for mode in modes])
    shares = np.maximum(shares / shares.sum(), LEAST_MODE_SHARE)
    rough = Proposal(shares, np.array([mode.point for mode in modes]), np.array([mode.root for mode in modes]))

    def within(at: int, points: Floats) -> Floats:
        return np.where(rough.parts(points)[1].argmax(axis=0) == at, log_density(points), -np.inf)

    own = [_adapt(partial(within, at), mode.point, mode.root, count, rng) for at, mode in enumerate(modes)]
    whole = own[0]
    for at in range(1, len(own)):
        whole = whole.mixed(own[at], shares[at] / shares[: at + 1].sum())
    return whole


def _adapt(log_density: LogDensity, centre: Floats, root: Floats, count: int, rng: np.random.Generator) -> Proposal:
    """From a rough centre and root of the covariance, in rounds of `count` points."""
    proposal, best = Proposal.around(centre, FIRST_WIDTH * root), 0.0
    for round_ in range(MOST_ROUNDS if len(centre) else 0):
        points = proposal.draw(count, rng)
        log_ratios = log_density(points) - proposal.log_density(points)
        if not np.isfinite(log_ratios.max()):
            break
        weights = np.exp(log_ratios - log_ratios.max())
        share = weights.sum() ** 2 / (weights @ weights) / count
        if share > GOOD and round_:
            break
        proposal = fitted(points, weights, rng)
        if share > NEAR_PERFECT or (round_ > 1 and share < BETTER * best):
            break
        best = max(best, share)
    return proposal


def fitted(points: Floats, weights: Floats, rng: np.random.Generator, most: int = MOST_COMPONENTS) -> Proposal:
    """By EM. The largest weights are cut back, so that enough points are left to fit (Koblents and Míguez 2015)."""
    size, count = points.shape
    cap = np.sort(weights)[-min(count, max(2 * size + 2, math.isqrt(count) // 2))]
    weights = np.minimum(weights, cap) + np.finfo(float).tiny
    weights /= weights.sum()
    effective, centre = 1 / (weights @ weights), points @ weights
    centred = points - centre[:, None]
    covariance = (centred * weights) @ centred.T
    root = np.linalg.cholesky(covariance)
    components = int(np.clip(effective / (POINTS_A_NUMBER * size * (size + 3) / 2), 1, most))
    seeds = centre + centred[:, rng.choice(count, components, p=weights)].T / 2
    mixture = Proposal(np.full(components, 1 / components), seeds, np.tile(root, (components, 1, 1)))
    for _ in range(EM_STEPS):
        terms, precisions = mixture.parts(points)
        owned = terms * (weights / terms.sum(axis=0))
        shares, pulls = owned.sum(axis=1), owned * precisions
        centres = pulls @ points.T / pulls.sum(axis=1, keepdims=True)
        gaps = points - centres[:, :, None]
        scatter = effective * (gaps * pulls[:, None]) @ gaps.mT + PRIOR_POINTS * covariance / components
        roots = np.linalg.cholesky(scatter / (effective * shares + PRIOR_POINTS)[:, None, None])
        mixture = Proposal(shares / shares.sum(), centres, roots)
    return mixture.guarded(centre, root)
