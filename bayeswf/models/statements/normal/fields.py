"""A field's prior among the normal terms. It gives its precision whole, where the others give residuals."""

import math
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.fields.field import Field, Precision
from bayeswf.models.statements.normal.residuals import CrossProducts, Factors, Residuals

FIELD_WORK = 50  # multiplications in a gradient, for each item of a precision: it is assembled, factored and solved


@record(eq=False)
class FieldResiduals(Residuals):
    """The `precision` counts along the whole vector and among all the factors. The field's 0 lies at minus `origin`."""

    precision: Precision
    origin: Floats

    @classmethod
    def of_field(cls, field: Field, factors: Factors, coordinates: Ints) -> "FieldResiduals":
        """`coordinates` are as for `Residuals.of`."""
        start, own, size = factors.reserve(field.factor_count, field.factors), field.precision, int(coordinates[-1])
        places, (roots, weights) = coordinates[factors.layout.spans[field.name]], field.roots
        precision = Precision(places[own.one], places[own.other], own.weight, start + own.first, start + own.second)
        return cls((), start + roots, np.log(weights / math.sqrt(2 * math.pi)), size, precision, np.zeros(size))

    @property
    def work(self) -> int:
        return FIELD_WORK * len(self.precision.weight)

    def moved(self, origin: Floats) -> "FieldResiduals":
        return replace(self, origin=self.origin + origin)

    def cross_products(self) -> CrossProducts:
        one, other, weight, first, second = self.precision
        whole = CrossProducts(one, other, first, second, weight)
        if not self.origin.any():
            return whole
        last, mirrored = np.full(len(one), self.size), np.where(one == other, 0, weight)
        _, firsts, pair = np.unique(first + 1j * second, return_index=True, return_inverse=True)
        corner = np.bincount(pair, (weight + mirrored) * self.origin[one] * self.origin[other])
        return CrossProducts.join(
            [
                whole,
                CrossProducts(one, last, first, second, weight * self.origin[other]),
                CrossProducts(other, last, first, second, mirrored * self.origin[one]),
                CrossProducts(last[firsts], last[firsts], first[firsts], second[firsts], corner),
            ]
        )

    def at(self, factors: Floats, v: Floats) -> Floats:
        """One residual that has the squares of them all."""
        return np.sqrt(np.maximum(self.precision.squares(factors, v[:-1] + self.origin[:, None]), 0))[None]
