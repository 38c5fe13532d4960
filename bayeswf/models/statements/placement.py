"""Where a model's vector, and what the kernel works out for it, lie in the buffer."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.fields.field import DISTANCE, ZERO, Field
from bayeswf.models.statements.values import Values
from bayeswf.models.statements.vector import WHOLE, Vector


@record(eq=False)
class Placement:
    """`levels` and `in_position` are a layout's, for all parameters. Its own cells follow that layout's `zero`."""

    vector: Vector
    fields: Mapping[str, Field]
    levels: Mapping[str, Ints]
    in_position: Mapping[str, slice]
    zero: int

    @cached_property
    def places(self) -> Ints:
        """Of the vector's coordinates, in a position and in the buffer."""
        return np.concatenate([np.arange(self.zero)[self.in_position[name]] for name in self.vector.names])

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each parameter's part of the vector."""
        ends = np.cumsum([len(self.levels[name]) for name in self.vector.names]).tolist()
        return {
            name: slice(end - len(self.levels[name]), end) for name, end in zip(self.vector.names, ends, strict=True)
        }

    @cached_property
    def in_vector(self) -> Ints:
        """For each offset up to `zero`, its place along the vector, or -1."""
        found = np.full(self.zero + 1, -1)
        found[self.places] = np.arange(len(self.places))
        return found

    @property
    def total(self) -> int:
        """The cell for the vector's part of the log density."""
        return self.zero + 1

    @cached_property
    def interpolated(self) -> dict[str, Ints]:
        """The cells of the levels that follow from a field's coordinates."""
        found, start = {}, self.total + 1
        for name, field in self.fields.items():
            if count := len(field.interpolation):
                found[name], start = start + np.arange(count), start + count
        return found

    @cached_property
    def starts(self) -> dict[tuple[str, Node], int]:
        """The first cell for each of the vector's arguments. One that is the same in every case has one cell."""
        found, start = {}, self.total + 1 + sum(map(len, self.interpolated.values()))
        for name, node in self.vector.arguments:
            found[name, node], start = start, start + len(self.cases(name, node)[0])
        return found

    @cached_property
    def cells(self) -> dict[tuple[str, Node], Ints]:
        return {key: start + np.arange(len(self.cases(*key)[0])) for key, start in self.starts.items()}

    @property
    def weights(self) -> Ints:
        """The cell of each of the vector's."""
        return np.concatenate([self.cells[WHOLE, node] for node in self.vector.weights])

    @property
    def end(self) -> int:
        return self.total + 1 + sum(map(len, [*self.interpolated.values(), *self.cells.values()]))

    def cases(self, name: str, node: Node) -> tuple[Ints, dict[Node, Floats]]:
        """The sites at which one of a parameter's graphs is worked out, and the leaves that it is given there."""
        if not node.varies:
            return np.zeros(1, dtype=np.int64), {}
        if name not in self.fields:
            return self.levels[name], {}
        sites, distances = self.fields[name].cases
        return sites, {DISTANCE: distances[:, None]}

    def cells_of(self, name: str) -> list[Ints]:
        """For each of a parameter's graphs, a cell for each case."""
        count = len(self.fields[name].cases[0] if name in self.fields else self.levels[name])
        return [np.broadcast_to(self.cells[name, node], count) for node in self.vector.graphs[name]]

    def arguments(self, sample: Values) -> list[Floats]:
        """What the kernel would put in the `cells`, by draws."""
        found = []
        for name, node in self.cells:
            sites, given = self.cases(name, node)
            found.append(sample.full(sample.compute([node], sites, given)[0], sites))
        return found

    def offsets(self, name: str, sites: Ints) -> Ints:
        """Where a field's values at these sites lie."""
        field, own = self.fields[name], np.arange(self.zero)[self.in_position[name]]
        places = field.places(field.levels_of(sites))
        cells = np.concatenate([own, self.interpolated.get(name, own[:0]), [self.zero]])
        return np.where(places == ZERO, self.zero, cells[places])
