"""A field on a fit's training rows: a normal vector on an axis, whose precision is a few factors times fixed numbers.

That one description serves the kernel, the sampler that integrates the vector out, and the prior's density. Each kind
adds what only it knows: the distribution of some levels given the rest.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from bayeswf.compiler.graph import Depends, Node, leaf
from bayeswf.compiler.tape import Tape
from bayeswf.core.arrays import PANEL_CELLS, Bools, Floats, Ints, blocks
from bayeswf.core.records import record
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import Law
from bayeswf.models.statements.structure.structure import Parameter

DISTANCE = leaf("distance", depends=Depends.ROW)  # between two levels
ZERO = -1  # the place of a level that is fixed at 0


class Known(Protocol):
    """The values that some draws have for a parameter."""

    def find(self, wanted: Ints) -> Ints: ...

    def take(self, places: Ints) -> Floats: ...

    @property
    def dropped(self) -> Ints | None: ...


class Sample(Protocol):
    """Draws as a field reads them."""

    @property
    def size(self) -> int: ...

    @property
    def known(self) -> Mapping[str, Known]: ...

    def compute(
        self, roots: Sequence[Node], rows: Ints, given: Mapping[Node, Floats] | None = None
    ) -> list[Floats]: ...

    def select(self, draws: Ints) -> "Sample": ...

    def noise(self, name: str, levels: Ints) -> Floats:
        """Standard normal, levels by draws, and for each level the same in every call."""

    def remembered(self, key: object, make: Callable[[], Floats]) -> Floats: ...


class Precision(NamedTuple):
    """Each item adds `weight * factors[first] * factors[second]` to the entry (`one`, `other`) and its mirror image."""

    one: Ints
    other: Ints
    weight: Floats
    first: Ints
    second: Ints

    @classmethod
    def of(cls, one: Ints, other: Ints, weight: Floats | float, first: Ints | int, second: Ints | int) -> "Precision":
        return cls(*np.broadcast_arrays(one, other, weight, first, second))

    @classmethod
    def join(cls, parts: Sequence["Precision"]) -> "Precision":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def squares(self, factors: Floats, x: Floats) -> Floats:
        """x'Px for each draw."""
        weight, total = np.where(self.one == self.other, self.weight, 2 * self.weight), np.zeros(x.shape[1])
        for part in blocks(len(weight), x.shape[1]):
            entries = factors[self.first[part]] * factors[self.second[part]]
            total += weight[part] @ (entries * x[self.one[part]] * x[self.other[part]])
        return total


class Conditional(Protocol):
    """Some levels given all the others, as a function of as many standard normal coordinates."""

    @property
    def depends(self) -> Bools:
        """Levels by coordinates."""

    def values(self, z: Floats, draws: Ints) -> Floats:
        """Levels by draws, where `z` has a column for each of `draws`."""


@record(eq=False)
class Field(ABC):
    """`arguments` are the graphs of the law's arguments. `trained` has a site for each level of the training rows."""

    parameter: Parameter
    arguments: Sequence[Node]
    design: Design
    trained: Ints

    @property
    def name(self) -> str:
        return self.parameter.name

    def levels_of(self, sites: Ints) -> Ints:
        return self.design.cells(self.parameter.index, sites)

    @cached_property
    def everywhere(self) -> Ints:
        """A site for each level of the table, by level."""
        sites = self.design.in_each_view(self.parameter.index, np.arange(len(self.design.table))).ravel()
        found = np.zeros(self.design.level_count(self.parameter.index), dtype=np.int64)
        found[self.levels_of(sites)] = sites
        return found

    @cached_property
    def sites(self) -> Ints:
        """Those of the levels that have a coordinate, in order."""
        return self.trained

    @cached_property
    def levels(self) -> Ints:
        return self.levels_of(self.sites)

    @property
    def reported(self) -> Ints:
        """The sites of the levels that the results show."""
        return self.sites

    @cached_property
    def is_free(self) -> Bools:
        """By level: whether it has a value of its own, which could be integrated out without moving another level."""
        return np.ones(len(self.everywhere), dtype=bool)

    @cached_property
    def interpolation(self) -> Floats:
        """The training levels that follow from the coordinates, by those coordinates."""
        return np.empty((0, len(self.sites)))

    def places(self, levels: Ints) -> Ints:
        """Of training levels, among the coordinates and then the rows of `interpolation`; or ZERO."""
        return np.where(self.is_free[levels], np.searchsorted(self.levels, levels), ZERO)

    def loadings(self, levels: Ints) -> Floats:
        """Training levels by coordinates, where there is an `interpolation`."""
        return np.vstack([np.eye(len(self.sites)), self.interpolation])[self.places(levels)]

    @property
    @abstractmethod
    def content(self) -> tuple[object, ...]:
        """All that the density reads of the field, as the parts of a digest."""

    @staticmethod
    @abstractmethod
    def graphs(law: Law, arguments: Sequence[Node]) -> list[Node]:
        """What the kernel works out for `write` at each of the `cases`."""

    @property
    @abstractmethod
    def cases(self) -> tuple[Ints, Floats]:
        """A site for each, and a `DISTANCE`."""

    @abstractmethod
    def write(self, tape: Tape, cells: Sequence[Ints], total: int) -> Ints:
        """The cells of the factors, from those of the `graphs`. Adds the logs of the `roots` to the cell `total`."""

    @abstractmethod
    def factors(self, sample: Sample) -> Floats:
        """Factors by draws."""

    @property
    @abstractmethod
    def factor_count(self) -> int: ...

    @property
    @abstractmethod
    def precision(self) -> Precision: ...

    @property
    @abstractmethod
    def roots(self) -> tuple[Ints, Floats]:
        """A factor and a weight for each coordinate. The product of them all is the root of the determinant."""

    def rotation(self, information: Callable[[], Floats]) -> Floats | None:
        """Coordinates by new ones, in which the data's `information` is diagonal and the precision is factor 0 squared.

        Only a field whose precision is dense, and fixed but for its scale, has any.
        """
        return None

    @abstractmethod
    def conditional(self, sample: Sample, sites: Ints) -> Conditional:
        """These free levels, in order, given the draws of all the others that the sample knows."""

    @abstractmethod
    def unseen(self, sample: Sample, levels: Ints) -> Floats:
        """Draws of sorted levels that the sample lacks. All calls give parts of one joint draw."""

    @abstractmethod
    def coloured(self, sample: Sample, z: Floats) -> Floats:
        """Draws of the coordinates from their prior, given standard normal ones."""

    @np.errstate(all="ignore")
    def log_density(self, sample: Sample) -> Floats:
        """That of the prior, in each draw."""
        (numbers, weights), found = self.roots, []
        for part in blocks(sample.size, self.factor_count + len(self.sites), PANEL_CELLS):
            some = sample.select(np.arange(sample.size)[part])
            factors, known = self.factors(some), some.known[self.name]
            squares = self.precision.squares(factors, known.take(known.find(self.levels)))
            found.append(np.log(factors[numbers]).sum(axis=0) - squares / 2)
        return np.concatenate(found) + log_constant(weights)


def log_constant(weights: Floats) -> float:
    """The part of a field's log density that the weights of its `roots` give."""
    return float(np.log(weights / math.sqrt(2 * math.pi)).sum())
