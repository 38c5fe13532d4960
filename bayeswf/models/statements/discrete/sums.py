"""The kernel's sum over discrete values on some training rows. Equal entries or groups are worked out once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from bayeswf.compiler import enumeration
from bayeswf.compiler.entry import Slots, offsets
from bayeswf.compiler.enumeration import SumSlot
from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.blocks import Memory, Routine
from bayeswf.models.statements.discrete.grid import Grid
from bayeswf.models.statements.stages import Loop
from bayeswf.models.statements.values import Values
from bayeswf.store.cache import digest


@record(eq=False)
class Entries:
    """What one loop stores, from `start` on: its term at these sites, with the discrete parameters as `given`."""

    start: int
    sites: Ints
    given: Mapping[Node, Floats]


@record(eq=False)
class Sums:
    """The outputs are the total and then the entries. Entry `sources[k]` goes `counts[k]` times to `cells[k]`."""

    grid: Grid
    entries: Sequence[Entries]
    group_weights: Floats
    cells: Ints
    sources: Ints
    counts: Floats

    @classmethod
    def of(cls, sample: Values, loops: Sequence[Loop]) -> Self:
        """`loops` has one for each term of the summation."""
        grid, rows = Grid.of(sample), sample.rows
        _, firsts, groups = np.unique(sample.design.cells(grid.summation.index, rows), True, True)
        places = (rows[firsts], np.arange(len(firsts))), (rows, groups)
        entries, uses, start = [], [], 1
        for term, loop, (sites, owners) in zip(grid.summation.terms, loops, places, strict=True):
            runs = grid.runs(sample, term, sites)
            at, values = np.nonzero(runs.used)[0], runs.first[runs.used]
            distinct, sources = _distinct(sample, loop, sites[at], grid.given(values[:, None]))
            chosen = np.pad(distinct, (0, -len(distinct) % loop.lanes), "edge")
            entries.append(Entries(start, sites[at[chosen]], grid.given(values[chosen, None])))
            uses.append([owners[at], (runs.plane * grid.count + runs.place)[runs.used], start + sources])
            start += len(chosen)
        shape = len(firsts), grid.planes * grid.count, start
        keys, counts = np.unique(np.ravel_multi_index(tuple(np.hstack(uses)), shape), return_counts=True)
        owners, cells, sources = np.unravel_index(keys, shape)
        return cls(grid, entries, *_merged(grid, owners, cells, sources, counts))

    @property
    def point_count(self) -> int:
        return self.entries[-1].start + len(self.entries[-1].sites)

    @property
    def key(self) -> str:
        return digest(self.grid.count, self.group_weights, self.cells, self.sources, self.counts)

    def routines(self, memory: Memory, tolerance: float) -> tuple[Routine, Routine]:
        space = np.zeros(self.grid.planes * len(self.group_weights) * self.grid.count)
        cells, sources = offsets(self.cells, len(space)), offsets(self.sources, len(memory.outputs))
        slots = Slots.named(
            {
                SumSlot.OUTPUTS: memory.outputs,
                SumSlot.ADJOINTS: memory.output_adjoints,
                SumSlot.GROUPS: len(self.group_weights),
                SumSlot.GROUP_WEIGHTS: self.group_weights,
                SumSlot.VALUES: self.grid.count,
                SumSlot.PLANES: self.grid.planes,
                SumSlot.CELLS: space,
                **dict(enumerate([len(cells), cells, sources, self.counts], SumSlot.INTO_CELLS)),
                **dict(enumerate([len(cells), sources, cells, self.counts], SumSlot.INTO_ENTRIES)),
            }
        )
        forward, adjoint = enumeration.routines()
        return Routine(forward, slots), Routine(adjoint, slots)


def _distinct(sample: Values, loop: Loop, sites: Ints, given: Mapping[Node, Floats]) -> tuple[Ints, Ints]:
    """One of each set of sites at which the loop reads the same, and the set that each is in."""
    design = sample.design
    read: list[np.ndarray] = [np.zeros(len(sites))]
    read += [np.broadcast_to(column[:, 0], len(sites)) for column in sample.compute(loop.columns, sites, given)]
    for node in loop.references:
        if node.varies and node.op == "value":
            name, gather = node.tag
            read.append(design.cells(design.structure.index_of(name), design.gather(sites, gather)))
        elif node.varies:
            read.append(sites)
    whole = np.column_stack(read)
    _, distinct, sets = np.unique(whole.view(f"V{whole.shape[1] * whole.itemsize}")[:, 0], True, True)
    return distinct, sets


def _merged(grid: Grid, groups: Ints, places: Ints, sources: Ints, counts: Ints) -> tuple[Floats, Ints, Ints, Floats]:
    """Uses of entries, sorted by group, with one group kept of each kind: those groups' weights, and their uses."""
    uses = np.split(np.column_stack([places, sources, counts]), np.flatnonzero(np.diff(groups)) + 1)
    kinds = Counter(each.tobytes() for each in uses)
    kept = [np.frombuffer(kind, dtype=np.int64).reshape(-1, 3) for kind in kinds]
    groups = np.repeat(np.arange(len(kept)), [len(each) for each in kept])
    places, sources, counts = np.vstack(kept).T
    planes, places = np.divmod(places, grid.count)
    cells = (planes * len(kept) + groups) * grid.count + places
    return np.array(list(kinds.values()), dtype=float), cells, sources, counts.astype(float)
