"""The terms on one set of training rows, as arrays: each residual over its SD, as a sum of a few products."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bayeswf.compiler.graph import Node, frontier, in_order
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.layout import Layout
from bayeswf.models.statements.normal.linear import ONE
from bayeswf.models.statements.normal.terms import Term
from bayeswf.models.statements.values import Values

_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, the usual multiplier of a hash


@dataclass(eq=False)
class Factors:
    """A numbering of all the factors that the scales give. Rows that must have the same value of one share it."""

    layout: Layout
    count: int = 0
    _common: dict[Node, int] = field(default_factory=dict)
    _by_class: list[tuple[int, list[Node], Ints]] = field(default_factory=list)
    _reserved: list[tuple[slice, Callable[[Values], Floats]]] = field(default_factory=list)

    def reserve(self, count: int, factors: Callable[[Values], Floats]) -> int:
        """The first number of so many factors, which this function works out for any draws."""
        self._reserved.append((slice(self.count, self.count + count), factors))
        self.count += count
        return self.count - count

    def number(self, nodes: Sequence[Node], sites: Ints) -> dict[Node, Ints]:
        """Each graph's number at each site, or one number if it is the same at all."""
        numbers, varying = {}, [node for node in nodes if node.varies]
        for node in nodes:
            if not node.varies:
                if node not in self._common:
                    self._common[node] = self.count
                    self.count += 1
                numbers[node] = np.array([self._common[node]])
        if varying:
            firsts, classes = self._classes(varying, sites)
            self._by_class.append((self.count, varying, sites[firsts]))
            for node in varying:
                numbers[node] = self.count + classes
                self.count += len(firsts)
        return numbers

    def _classes(self, nodes: Sequence[Node], sites: Ints) -> tuple[Ints, Ints]:
        """The sites that read the same data and the same levels: one of each class, and the class of each."""
        leaves = [node for node in in_order(nodes) if node.unknown and node.varies and not node.args]
        if any(node.op != "value" for node in leaves):
            return np.arange(len(sites)), np.arange(len(sites))
        data = [node for node in frontier(nodes, lambda node: not node.unknown) if node.varies]
        columns = [np.broadcast_to(each[:, 0], len(sites)) for each in self.layout.empty.compute(data, sites)]
        whole = np.column_stack([*columns, *(self.layout.reference(node, sites) for node in leaves)])
        as_bytes = whole.view(f"V{whole.shape[1] * whole.itemsize}")[:, 0]
        _, firsts, classes = np.unique(as_bytes, return_index=True, return_inverse=True)
        return firsts, classes

    def at(self, sample: Values, mixings: Mapping[Node, Floats]) -> Floats:
        """Factors by draws."""
        values = np.empty((self.count, sample.size))
        common = sample.compute(list(self._common), self.layout.rows[:1], mixings)
        for number, value in zip(self._common.values(), common, strict=True):
            values[number] = value[0]
        for first, nodes, sites in self._by_class:
            for at, value in enumerate(sample.compute(nodes, sites, mixings)):
                values[first + at * len(sites) :][: len(sites)] = value
        for span, factors in self._reserved:
            values[span] = factors(sample)
        return values


@record(eq=False)
class Product:
    """`values * factors[factor] * v[coordinate]` in each row, where v is the vector with a 1 appended.

    `factor` and `coordinate` have one item if it serves all rows.
    """

    values: Floats
    factor: Ints
    coordinate: Ints

    @property
    def is_steady(self) -> bool:
        return len(self.factor) == len(self.coordinate) == 1

    def take(self, rows: Ints) -> "Product":
        return Product(self.values[rows], take(self.factor, rows), take(self.coordinate, rows))


def take(items: Ints, rows: Ints) -> Ints:
    return items if len(items) == 1 else items[rows]


@record(eq=False)
class CrossProducts:
    """A sum of squared residuals is v'Mv. Each item adds `values * factors[first] * factors[second]` to an entry of M.

    That entry is (`one`, `other`), and its mirror image gets the same.
    """

    one: Ints
    other: Ints
    first: Ints
    second: Ints
    values: Floats

    @classmethod
    def join(cls, parts: Sequence["CrossProducts"]) -> "CrossProducts":
        return cls(*(np.concatenate(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))


@record(eq=False)
class Residuals:
    """A term's residual over its SD is the sum of the `products`, and `size` is the length of the vector.

    A row's log density is `constant + log(factors[root]) - residual^2 / 2`.
    """

    products: Sequence[Product]
    root: Ints
    constant: Floats
    size: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, term: Term, sites: Ints, factors: Factors, coordinates: Ints) -> "Residuals":
        """`coordinates` takes an offset in the layout's buffer to the vector, and all else to the appended 1."""
        layout, size = factors.layout, int(coordinates[-1])
        whitened = {part.factor: part.factor / term.scale for part in term.residual} | {ONE: ONE / term.scale}
        numbers = factors.number(list(dict.fromkeys(whitened.values())), sites)
        spread, log_jacobian, *data = (
            np.broadcast_to(each[:, 0], len(sites))
            for each in layout.empty.compute([term.spread, term.log_jacobian, *term.residual.values()], sites)
        )
        products = []
        for part, values in zip(term.residual, data, strict=True):
            factor = numbers[whitened[part.factor]]
            if part.leaf is None:
                products.append(Product(values / spread, factor, np.array([size])))
                continue
            for weights, places in layout.terms_of(part.leaf, sites):
                is_zero = coordinates[places] == size  # as a reference level is
                products.append(Product(np.where(is_zero, 0, values * weights) / spread, factor, coordinates[places]))
        return cls(products, numbers[whitened[ONE]], log_jacobian - np.log(spread * math.sqrt(2 * math.pi)), size)

    def __len__(self) -> int:
        return len(self.constant)

    @property
    def work(self) -> int:
        """The multiplications in a gradient of the term."""
        return len(self) * len(self.products)

    def take(self, rows: Ints) -> "Residuals":
        return Residuals(
            [each.take(rows) for each in self.products], take(self.root, rows), self.constant[rows], self.size
        )

    def moved(self, origin: Floats) -> "Residuals":
        """In terms of the vector's distance from `origin`. Near the data, cross-products then keep their digits."""
        v, last = np.append(origin, 0), np.array([self.size])
        products, constants = [], dict[bytes, Product]()
        for each in self.products:
            is_constant = np.array_equal(each.coordinate, last)
            values = each.values if is_constant else each.values * v[each.coordinate]
            if earlier := constants.get(each.factor.tobytes()):
                values = values + earlier.values
            constants[each.factor.tobytes()] = Product(values, each.factor, last)
            if not is_constant:
                products.append(each)
        return replace(self, products=[*products, *constants.values()])

    @cached_property
    def steady(self) -> tuple[Floats, Ints, Ints]:
        """Of the products that differ by row only in their values: those as rows by products, and the other two."""
        steady = [each for each in self.products if each.is_steady]
        values = np.array([each.values for each in steady]).reshape(len(steady), len(self)).T
        factor = np.array([each.factor[0] for each in steady], dtype=np.int64)
        return values, factor, np.array([each.coordinate[0] for each in steady], dtype=np.int64)

    @cached_property
    def unsteady(self) -> list[Product]:
        return [each for each in self.products if not each.is_steady]

    def cross_products(self) -> CrossProducts:
        """The rows are summed in an order that owes nothing to the file's, so that even the rounding is the same."""
        keys = np.zeros(len(self), dtype=np.uint64)
        for each in self.products:
            for items in (each.values, each.factor, each.coordinate):
                keys = (keys ^ (keys >> 29) ^ items.view(np.uint64)) * _SCRAMBLER
        return self.take(np.argsort(keys))._summed()

    def _summed(self) -> CrossProducts:
        values, factor, coordinate = self.steady
        i, j = np.triu_indices(len(factor))
        twice = (coordinate[i] == coordinate[j]) & (i != j)  # two products meet on the diagonal from both sides
        sums = (values.T @ values)[i, j] * (1 + twice)
        parts = [CrossProducts(coordinate[i], coordinate[j], factor[i], factor[j], sums)]
        kinds = [_Kinds.of(each, self.size) for each in self.unsteady]
        for each in kinds:
            parts += [each.cross(_Kinds.of(other, self.size)) for other in self.products if other.is_steady]
        parts += [one.cross(other) for one, other in combinations_with_replacement(kinds, 2)]
        return CrossProducts.join(parts)

    def at(self, factors: Floats, v: Floats) -> Floats:
        """The residuals over their SDs, as rows by draws. `v` has the 1 appended."""
        values, factor, coordinate = self.steady
        total = values @ (factors[factor] * v[coordinate])
        for each in self.unsteady:
            total += each.values[:, None] * factors[each.factor] * v[each.coordinate]
        return total


@record(eq=False)
class _Kinds:
    """A product's distinct pairs of a factor and a coordinate, and the pair of each row."""

    values: Floats
    factor: Ints
    coordinate: Ints
    codes: Ints

    @classmethod
    def of(cls, product: Product, size: int) -> "_Kinds":
        keys, codes = np.unique(product.factor * (size + 1) + product.coordinate, return_inverse=True)
        return cls(product.values, *np.divmod(keys, size + 1), np.broadcast_to(codes, len(product.values)))

    def cross(self, other: "_Kinds") -> CrossProducts:
        own, others = np.arange(len(self.factor)), np.zeros(len(self.factor), dtype=np.int64)
        others[self.codes] = other.codes
        codes = self.codes
        if not np.array_equal(others[codes], other.codes):  # the other is not nested in this one
            keys, codes = np.unique(self.codes * len(other.factor) + other.codes, return_inverse=True)
            own, others = np.divmod(keys, len(other.factor))
        twice = (self.coordinate[own] == other.coordinate[others]) & (other is not self)
        sums = np.bincount(codes, self.values * other.values, len(own)) * (1 + twice)
        return CrossProducts(
            self.coordinate[own], other.coordinate[others], self.factor[own], other.factor[others], sums
        )
