"""Where each element of each parameter stands among an instance's coordinates, and so how two instances correspond."""

import math
import re
from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.records import record
from bayeswf.models.stan.runtime import Instance
from bayeswf.models.stan.syntax import Declaration

ELEMENTWISE = ("real", "vector", "row_vector", "matrix")  # the types in which each element has a coordinate of its own


@record
class Block:
    """One parameter's `coordinates`, in its shape. For each axis, the rows, levels or positions that it runs over."""

    coordinates: Ints
    labels: tuple[Ints, ...]


class Layout:
    """Stan keeps an array's last index together, and a matrix's first, whatever the order in which it names them."""

    def __init__(self, instance: Instance, parameters: Mapping[str, Declaration], axes: Mapping[str, Ints]) -> None:
        self.size, self.blocks = instance.size, dict[str, Block]()
        spans: dict[str, list[int]] = {}
        for at, name in enumerate(instance.coordinates):
            spans.setdefault(re.split(r"\W", name)[0], []).append(at)
        for name, span in spans.items():
            declared, index = parameters[name], instance.coordinates[span[-1]].partition("[")[2]
            shape = [int(size) for size in re.findall(r"\d+", index)]
            sizes = declared.dimensions if declared.kind in ELEMENTWISE else declared.array
            if math.prod(shape) != len(span) or len(shape) < len(sizes):
                shape, sizes = [len(span)], ()
            is_matrix = declared.kind == "matrix" and len(shape) > 1
            stored = [*shape[:-2], shape[-1], shape[-2]] if is_matrix else shape
            coordinates = np.array(span).reshape(stored)
            sizes += ("",) * (len(shape) - len(sizes))
            labels = tuple(axes.get(size, np.arange(length)) for size, length in zip(sizes, shape, strict=True))
            self.blocks[name] = Block(coordinates.mT if is_matrix else coordinates, labels)

    def within(self, other: "Layout") -> Ints:
        """For each coordinate, that of the same element in the other, or -1."""
        found = np.full(self.size, -1)
        for name, block in self.blocks.items():
            if (theirs := other.blocks.get(name)) and len(theirs.labels) == len(block.labels):
                places = [positions(own, among) for own, among in zip(block.labels, theirs.labels, strict=True)]
                padded = np.pad(theirs.coordinates, (0, 1), constant_values=-1) if places else theirs.coordinates
                found[block.coordinates] = padded[np.ix_(*places)]
        return found

    def label(self, coordinate: int) -> str:
        """As Stan names the element."""
        name, block = next((name, each) for name, each in self.blocks.items() if (each.coordinates == coordinate).any())
        index = np.argwhere(block.coordinates == coordinate)[0] + 1
        return f"{name}[{','.join(map(str, index))}]" if len(index) else name


def positions(wanted: Ints, among: Ints) -> Ints:
    """Where each of these whole numbers stands among the others, or -1."""
    places = np.full(max(wanted.max(initial=0), among.max(initial=0)) + 1, -1)
    places[among] = np.arange(len(among))
    return places[wanted]
