"""A model's normal vector on its training rows: its precision from cross-products, given any draws of the scales."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.compiler.normal_vectors import LAPACK_FROM, NormalVectors, WeightedSums
from bayeswf.compiler.pencil import Pencil
from bayeswf.core.arrays import MOST_FACTOR_CELLS, Floats, Ints, evenly_spaced
from bayeswf.core.records import record
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.normal.fields import FieldResiduals
from bayeswf.models.statements.normal.residuals import CrossProducts, Factors, Residuals
from bayeswf.models.statements.normal.terms import Term, Terms
from bayeswf.models.statements.values import Values
from bayeswf.stats.ordering import Ordering, TooFull

AUDITED_DRAWS = 4
AGREEMENT = 1e-3  # between two routes to the change in a log density; it would reweight no draw by more than 0.1%
SAFE_SQUARES = 1e8  # rounding leaves a sum of this size right to a millionth
LOST_SQUARES = 1e14  # and one of this size only to a tenth, so that it could make peaks where there are none
WEIGHT_WORK = 20  # in multiplications, for each factor or weight that NumPy works out


@record(eq=False)
class System:
    """`residuals` has an item for each of `terms.priors`, and then for each likelihood.

    `coordinates` are the vector's places in a position. The residuals are in terms of its distance from `origin`.
    """

    layout: Layout
    terms: Terms
    coordinates: Ints
    factors: Factors
    residuals: Sequence[Residuals]
    origin: Floats

    @classmethod
    def of(cls, layout: Layout, terms: Terms) -> "System | None":
        """None if the vector is empty, or the cross-products would outgrow the rows by far."""
        moved_together = layout.model.compiled.vector
        if moved_together and not set(moved_together.names).isdisjoint(terms.scales):
            return None  # such a scale has no coordinate of its own
        everything = np.arange(layout.size)
        coordinates = np.concatenate([everything[layout.spans[term.name]] for term in terms.priors])
        in_vector = np.full(layout.size + 1, len(coordinates))
        in_vector[coordinates] = np.arange(len(coordinates))
        factors = Factors(layout)
        sites = [layout.levels[term.name] for term in terms.priors] + [layout.rows] * len(terms.likelihoods)
        if not all(map(len, sites)):
            return None
        residuals: list[Residuals] = []
        for term, own in zip([*terms.priors, *terms.likelihoods], sites, strict=True):
            if term.name in layout.fields:
                residuals.append(FieldResiduals.of_field(layout.fields[term.name], factors, in_vector))
            else:
                residuals.append(Residuals.of(term, own, factors, in_vector))
        if sum(len(each) * len(each.unsteady) * len(each.products) for each in residuals) > MOST_FACTOR_CELLS * 8:
            return None
        return cls(layout, terms, coordinates, factors, residuals, np.zeros(len(coordinates)))

    @property
    def size(self) -> int:
        return len(self.coordinates)

    @property
    def has_all_levels(self) -> bool:
        """Whether every parameter on an axis is in the vector, and leaves no mixing precisions among the scales."""
        outside = [*self.terms.scales, *(term.name for term in self.mixed)]
        return not any(map(self.layout.design.structure.index_of, outside))

    @property
    def mixed(self) -> list[Term]:
        """The priors that are mixtures of normals."""
        return [term for term in self.terms.priors if term.mixing]

    @np.errstate(all="ignore")
    def centred(self, factors: Floats) -> "System":
        """If the squares about the origin are large enough to lose digits, it moves to the mean given these factors."""
        weights = self.weights(factors)
        if self.vectors is None or self._squares_at_origin(weights)[0] < SAFE_SQUARES:
            return self
        if not np.isfinite(mean := self.vectors.means(weights)[:, 0]).all():
            return self
        moved = replace(self, residuals=[each.moved(mean) for each in self.residuals], origin=self.origin + mean)
        moved._orderings.update(self._orderings)
        return moved

    def checked(self, sample: Values, rng: np.random.Generator) -> "System | None":
        """In a form that keeps its digits at these draws, unless it fails `is_faithful` even so."""
        few = sample.select(evenly_spaced(sample.size, AUDITED_DRAWS))
        mixings = self.mixings_given(few, rng)
        system = self.centred(self.factors.at(few, mixings)[:, :1])
        return system if system.is_faithful(few, mixings) else None

    def without(self, rows: Ints) -> "System":
        """With the same vector, whose levels that only these rows read are left to their priors."""
        kept, first = np.flatnonzero(~np.isin(self.layout.rows, rows)), len(self.terms.priors)
        rest = replace(self, residuals=[*self.residuals[:first], *(each.take(kept) for each in self.residuals[first:])])
        rest._orderings.update(self._orderings)
        return rest

    @np.errstate(all="ignore")
    def log_integral(self, factors: Floats) -> Floats:
        """For each draw, the log density of the responses with the vector integrated out; NaN if it is all rounding."""
        assert self.vectors
        weights = self.weights(factors)
        integral = self.log_constant(factors) + self.vectors.integrate(weights)[0]
        return np.where(self._squares_at_origin(weights) < LOST_SQUARES, integral, np.nan)

    @cached_property
    def _corner(self) -> Floats:
        cross = self.cross_products
        own = (cross.one == self.size) & (cross.other == self.size)
        return np.bincount(self.weight_of[own], np.abs(cross.values[own]), len(self._pairs[0])).astype(np.float64)

    def _squares_at_origin(self, weights: Floats) -> Floats:
        """The size of the sum from which the factorisation takes away what the vector explains."""
        return self._corner @ np.abs(weights)

    @cached_property
    def cross_products(self) -> CrossProducts:
        return CrossProducts.join([each.cross_products() for each in self.residuals])

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, Ints]:
        """The two factors of each weight, and the weight of each cross-product."""
        cross, count = self.cross_products, self.factors.count
        keys = np.minimum(cross.first, cross.second) * count + np.maximum(cross.first, cross.second)
        distinct, weight_of = np.unique(keys, return_inverse=True)
        return *np.divmod(distinct, count), weight_of

    @cached_property
    def _orderings(self) -> dict[bytes, Ordering | None]:
        return {}

    def vectors_of(self, block: Ints) -> NormalVectors | None:
        """These coordinates, where all others are at the origin. None if their factor would be too large."""
        cross, size = self.cross_products, len(block)
        own = np.full(self.size + 1, -1)
        own[block], own[-1] = np.arange(size), size
        inside = (own[cross.one] >= 0) & (own[cross.other] >= 0)
        one, other = own[cross.one[inside]], own[cross.other[inside]]
        if block.tobytes() not in self._orderings:
            links = np.append(one, np.arange(size)), np.append(other, np.full(size, size))
            try:
                ordering = Ordering.of(size + 1, *links, last=np.array([size]), most=MOST_FACTOR_CELLS)
            except TooFull:
                ordering = None
            self._orderings[block.tobytes()] = ordering
        if (ordering := self._orderings[block.tobytes()]) is None:
            return None
        first, _, weight_of = self._pairs
        places = ordering.places(one, other)
        entries = WeightedSums(len(ordering.rows), places, weight_of[inside], cross.values[inside], len(first))
        return NormalVectors(ordering, entries)

    @cached_property
    def vectors(self) -> NormalVectors | Pencil | None:
        return self._pencil() or self.vectors_of(np.arange(self.size))

    def _pencil(self) -> Pencil | None:
        """For a long vector of which each row reads most, all under one factor."""
        rows, cross = self.residuals[-1], self.cross_products
        _, factor, coordinate = rows.steady
        factors = factor[coordinate < self.size]
        if rows.unsteady or not LAPACK_FROM <= self.size <= 2 * len(factors) or np.ptp(factors):
            return None
        return Pencil.of(self.size, cross.one, cross.other, self.weight_of, cross.values)

    @property
    def weight_of(self) -> Ints:
        """For each of the cross-products."""
        return self._pairs[2]

    @property
    def weight_work(self) -> float:
        """The cost of the weights for one draw, in multiplications."""
        return WEIGHT_WORK * (self.factors.count + len(self._pairs[0]))

    @np.errstate(all="ignore")
    def weights(self, factors: Floats) -> Floats:
        first, second, _ = self._pairs
        return factors[first] * factors[second]

    @cached_property
    def _roots(self) -> tuple[Ints, Floats, float]:
        """The factors that are 1 over an SD, how many residuals have each, and the sum of all the constants."""
        roots = np.concatenate([np.broadcast_to(each.root, len(each)) for each in self.residuals])
        counts = np.bincount(roots).astype(np.float64)
        return (
            np.flatnonzero(counts),
            counts[counts > 0],
            sum(float(np.sort(each.constant).sum()) for each in self.residuals),
        )

    @np.errstate(all="ignore")
    def log_constant(self, factors: Floats) -> Floats:
        """For each draw, the log density of all the terms where every residual is 0."""
        roots, counts, constant = self._roots
        return constant + counts @ np.log(factors[roots])

    def appended(self, sample: Values) -> Floats:
        """The vector's distance from the origin, with a 1 appended, by draws."""
        parts = [sample.value(term.name, self.layout.levels[term.name]) for term in self.terms.priors]
        return np.vstack([np.vstack(parts) - self.origin[:, None], np.ones(sample.size)])

    def mixings_given(self, sample: Values, rng: np.random.Generator) -> dict[Node, Floats]:
        """A draw of each mixing precision given the parameters."""
        if not self.mixed:
            return {}
        ones = {term.mixing.leaf: np.ones((1, 1)) for term in self.mixed if term.mixing}
        factors, v, drawn = self.factors.at(sample, ones), self.appended(sample), {}
        for term, residuals in zip(self.terms.priors, self.residuals, strict=False):
            if term.mixing:
                (freedom,) = sample.compute([term.mixing.freedom], self.layout.levels[term.name])
                drawn[term.mixing.leaf] = rng.gamma((freedom + 1) / 2, 2 / (freedom + residuals.at(factors, v) ** 2))
        return drawn

    @np.errstate(all="ignore")
    def is_faithful(self, sample: Values, mixings: Mapping[Node, Floats]) -> bool:
        """Whether at these few draws the terms are the model's own likelihood, and rounding has spared the factor."""
        factors, v, rows = self.factors.at(sample, mixings), self.appended(sample), self.layout.rows
        own = sample.full(sample.compute([self.layout.model.program.log_lik], rows)[0], rows)
        for each in self.residuals[len(self.terms.priors) :]:
            own = own - (each.constant[:, None] + np.log(factors[each.root]) - each.at(factors, v) ** 2 / 2)
        by_rows = sum((each.at(factors, v) ** 2).sum(axis=0) for each in self.residuals)
        return bool(np.abs(own).max() < AGREEMENT and np.abs(by_rows - self.squares(factors, v)).max() < AGREEMENT)

    def squares(self, factors: Floats, v: Floats) -> Floats:
        """The sum of all squared residuals for each draw, from the cross-products."""
        cross = self.cross_products
        values = np.where(cross.one == cross.other, cross.values, 2 * cross.values)
        return values @ (self.weights(factors)[self.weight_of] * v[cross.one] * v[cross.other])
