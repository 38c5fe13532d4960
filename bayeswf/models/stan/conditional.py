"""The prior of some coordinates given all the others, in each draw: to draw a new level, or to integrate one out.

Only the prior's value and gradient are known. A normal one is recovered exactly from a few gradients. Any other is
standardised at its mode, normalised by quadrature, and drawn from by Metropolis steps.
"""

from functools import cached_property

import numpy as np

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Bools, Floats, Ints, blocks, members
from bayeswf.core.records import record
from bayeswf.stats.integrand import Integrand
from bayeswf.stats.integrate import integrate
from bayeswf.stats.laplace import fit_modes

LINEAR = 1e-5  # the error, in standard normal units, up to which a gradient counts as that of a normal density
FAR = 15.0  # a proper prior has another slope this far out on each side; a flat one, with its Jacobian, has not
MOST_DRAWN_TOGETHER = 4  # coordinates that are not normal; beyond it independent proposals are rarely accepted
STEPS, PROPOSAL_DF = 30, 2  # with a third of the proposals accepted, 30 steps leave 1e-5 of the draws at their start
NORMALISER_ERROR = 0.02  # in the log of the prior's integral; beyond it the prior is taken to have none


def _slopes_when_moved(prior: Entry, point: Floats, coordinates: Ints, values: Floats, read: Ints | None) -> Floats:
    """As each coordinate is set to its value in turn: its own slope, or else which of those at `read` change."""
    parts, before = [], prior.evaluate(point[:, None])[1]
    for block in blocks(len(coordinates), len(point)):
        moved, each = np.repeat(point[:, None], block.stop - block.start, axis=1), np.arange(block.stop - block.start)
        moved[coordinates[block], each] = values[block]
        slopes = prior.evaluate(moved)[1]
        parts.append(slopes[coordinates[block], each] if read is None else slopes[read] != before[read])
    return np.concatenate(parts, axis=-1)


def are_proper(prior: Entry, point: Floats, coordinates: Ints) -> Bools:
    if not len(coordinates):
        return np.zeros(0, dtype=bool)
    below, above = (_slopes_when_moved(prior, point, coordinates, point[coordinates] + by, None) for by in (-FAR, FAR))
    return ~np.isclose(below, above, rtol=1e-9, atol=0) | (below == 0) & _is_walled(prior, point, coordinates, below)


def _is_walled(prior: Entry, point: Floats, coordinates: Ints, slopes: Floats) -> Bools:
    """For those with no slope, whether the prior ends on both sides, as a uniform one does."""
    walled = np.zeros(len(coordinates), dtype=bool)
    for at in np.flatnonzero(slopes == 0):
        moved = np.repeat(point[:, None], 2, axis=1)
        moved[coordinates[at]] = -1e10, 1e10
        walled[at] = np.isneginf(prior.evaluate(moved, gradients=False)[0]).all()
    return walled


def linked_sets(prior: Entry, point: Floats, coordinates: Ints) -> list[Ints]:
    """The positions in `coordinates` of each set that the prior ties together, given all other coordinates."""
    if not len(coordinates):
        return []
    moves = _slopes_when_moved(prior, point, coordinates, point[coordinates] + 0.3, coordinates)
    one, other = np.nonzero(moves)
    labels, before = np.arange(len(coordinates)), np.empty(0, dtype=np.int64)
    while not np.array_equal(labels, before):
        before = labels.copy()
        np.minimum.at(labels, one, labels[other])
        np.minimum.at(labels, other, labels[one])
        labels = labels[labels]
    return members(labels)


@record
class _Map:
    """coordinates = centre + root z, with a root of draws by coordinates by coordinates for each linked set."""

    centre: Floats
    roots: list[Floats]


@record(eq=False)
class Conditional:
    """Of these `coordinates` of `position`, which is the `prior`'s coordinates by draws. `sets` are its linked sets.

    It is given in terms of z, whose law is standard normal if it `is_normal`, and else near that.
    """

    prior: Entry
    position: Floats
    coordinates: Ints
    sets: list[Ints]

    @property
    def is_normal(self) -> bool:
        return self._normal is not None

    @property
    def can_be_drawn(self) -> bool:
        return self.is_normal or max(map(len, self.sets)) <= MOST_DRAWN_TOGETHER

    def place(self, z: Floats, draws: Ints) -> Floats:
        return self._placed(self._normal or self._about_mode, z, draws)

    def log_terms(self, z: Floats, draws: Ints) -> Floats:
        """The log density of z, as a term for each coordinate if it is normal, and else for each set."""
        if self.is_normal:
            return -(z**2 + np.log(2 * np.pi)) / 2
        return self._by_set(self.place(z, draws), draws) - self._log_mass[:, draws]

    @property
    def term_moves(self) -> Bools:
        """Coordinates by those terms: which depend on which."""
        return np.eye(len(self.coordinates), dtype=bool) if self.is_normal else self._members

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator) -> Floats:
        """The coordinates by draws."""
        draws, shape = np.arange(self.position.shape[1]), (len(self.coordinates), self.position.shape[1])
        if self.is_normal:
            return self.place(rng.standard_normal(shape), draws)
        z, weight = np.zeros(shape), np.full((len(self.sets), shape[1]), -np.inf)
        for _ in range(STEPS * max(map(len, self.sets))):
            tried = rng.standard_t(PROPOSAL_DF, shape)
            log_proposal = self._members.T @ (-(PROPOSAL_DF + 1) / 2 * np.log1p(tried**2 / PROPOSAL_DF))
            tried_weight = self._by_set(self.place(tried, draws), draws) - log_proposal
            accepted = np.log(rng.random(weight.shape)) < tried_weight - weight
            z, weight = np.where(self._members @ accepted, tried, z), np.where(accepted, tried_weight, weight)
        return self.place(z, draws)

    @cached_property
    def log_integral(self) -> Floats:
        """For each draw, that of the prior over the coordinates. It is exact only if the prior is normal."""
        volume = np.sum([np.linalg.slogdet(root)[1] for root in (self._normal or self._about_mode).roots], axis=0)
        if not self._normal:
            return np.asarray(self._at_start + volume + self._log_mass.sum(axis=0))
        peak = self._evaluate(self._normal.centre)[0]
        return np.asarray(peak + volume + len(self.coordinates) * np.log(2 * np.pi) / 2)

    @cached_property
    def _members(self) -> Bools:
        return np.array([np.isin(np.arange(len(self.coordinates)), each) for each in self.sets]).T

    def _placed(self, mapping: _Map, z: Floats, draws: Ints) -> Floats:
        values = mapping.centre[:, draws]
        for each, root in zip(self.sets, mapping.roots, strict=True):
            values[each] += np.einsum("dij,jd->id", root[draws], z[each])
        return values

    def _evaluate(self, values: Floats) -> tuple[Floats, Floats]:
        moved = self.position.copy()
        moved[self.coordinates] = values
        logp, slopes = self.prior.evaluate(moved)
        return logp, slopes[self.coordinates]

    @cached_property
    @np.errstate(all="ignore")
    def _normal(self) -> _Map | None:
        """The gradient of a normal density is linear, so one step in each coordinate gives the curvature."""
        start, draws = self.position[self.coordinates], np.arange(self.position.shape[1])
        slope = self._evaluate(start)[1]
        curvatures = [np.empty((len(draws), len(each), len(each))) for each in self.sets]
        for column in range(max(map(len, self.sets))):
            wide = [at for at, each in enumerate(self.sets) if column < len(each)]
            moved = start.copy()
            moved[[self.sets[at][column] for at in wide]] += 1
            change = slope - self._evaluate(moved)[1]
            for at in wide:
                curvatures[at][:, column] = change[self.sets[at]].T
        try:
            roots = [np.linalg.inv(np.linalg.cholesky((each + each.mT) / 2)).mT for each in curvatures]
        except np.linalg.LinAlgError:
            return None
        mapping = _Map(self._placed(_Map(start, roots), self._whitened(roots, slope), draws), roots)
        z = 2 * np.random.default_rng(0).standard_normal(start.shape)
        found = self._whitened(roots, self._evaluate(self._placed(mapping, z, draws))[1])
        return mapping if np.allclose(found, -z, rtol=0, atol=LINEAR) else None

    def _whitened(self, roots: list[Floats], slope: Floats) -> Floats:
        found = np.empty_like(slope)
        for each, root in zip(self.sets, roots, strict=True):
            found[each] = np.einsum("dji,jd->id", root, slope[each])
        return found

    def _by_set(self, values: Floats, draws: Ints) -> Floats:
        """Sets by points: the log prior with that set alone at these values."""
        found = []
        for each in self.sets:
            moved = self.position[:, draws]
            moved[self.coordinates[each]] = values[each]
            found.append(self.prior.evaluate(moved, gradients=False)[0] - self._at_start[draws])
        return np.array(found)

    @cached_property
    def _at_start(self) -> Floats:
        return self.prior.evaluate(self.position, gradients=False)[0]

    @cached_property
    def _touches(self) -> Ints:
        width = max(map(len, self.sets))
        return np.array([np.pad(each, (0, width - len(each)), constant_values=-1) for each in self.sets])

    @cached_property
    @np.errstate(all="ignore")
    def _about_mode(self) -> _Map:
        start, count = self.position[self.coordinates], len(self.coordinates)
        near = Integrand(lambda z, draws: self._by_set(start[:, draws] + z, draws), self._touches, count)
        fit = fit_modes(near, np.zeros((count, 1)), np.arange(start.shape[1]), np.random.default_rng(0))
        scale = 1 / fit.lower[:count]
        return _Map(start + fit.mode, [scale[each].T[:, :, None] * np.eye(len(each)) for each in self.sets])

    @cached_property
    def _log_mass(self) -> Floats:
        """Sets by draws."""
        terms = Integrand(lambda z, at: self._by_set(self.place(z, at), at), self._touches, len(self.coordinates))
        mass = integrate(terms, self.position.shape[1], np.random.default_rng(0), apart=True)
        return mass.log_value if mass.error < NORMALISER_ERROR else np.full_like(mass.log_value, np.nan)
