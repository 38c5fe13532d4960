"""One set of training rows as the arrays that a compiled density reads. What goes into them is checked here."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayeswf.compiler.chunks import chunk_count, chunked
from bayeswf.compiler.entry import Entry, Slots, offsets
from bayeswf.compiler.graph import Node
from bayeswf.compiler.tape import Tape
from bayeswf.compiler.tape import routines as tape_routines
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.inference.sparsity import Sparsity
from bayeswf.models.statements.blocks import Batch, Memory, Routine
from bayeswf.models.statements.compiled import CompiledModel
from bayeswf.models.statements.discrete.sums import Sums
from bayeswf.models.statements.draws import StatementDraws
from bayeswf.models.statements.fields.field import Field
from bayeswf.models.statements.kernel import Kernel
from bayeswf.models.statements.links import sparsity_of
from bayeswf.models.statements.nesting import nesting_of
from bayeswf.models.statements.placement import Placement
from bayeswf.models.statements.prior import Prior
from bayeswf.models.statements.stages import (
    WEIGHT,
    BlockCall,
    CallSlot,
    KernelSlot,
    Loop,
    LoopSlot,
    RoutineSlot,
    SummedLoop,
    VectorLoop,
)
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.design import REFERENCE, Design
from bayeswf.models.statements.structure.structure import Index
from bayeswf.models.statements.summation import SUMMED
from bayeswf.models.statements.values import Levels
from bayeswf.models.statements.vector import WHOLE

type Item = int | float | np.ndarray  # the content of one slot


@record(eq=False)
class Region:
    """A block's part of the buffer: where each computed argument starts, then all its arguments, then its outputs."""

    batch: Batch | Sums
    computed: Mapping[Node, int]
    arguments: slice
    outputs: slice


@record(eq=False)
class Layout:
    """Where everything lies in the buffer: the parameters, a zero for reference levels, a vector's cells, the blocks.

    `levels` holds a site for each of a parameter's levels. Levels that no training row uses have no coordinate.
    """

    model: CompiledModel
    design: Design
    rows: Ints
    levels: Mapping[str, Ints]

    @classmethod
    def of(cls, model: CompiledModel, design: Design, rows: Ints) -> "Layout":
        sites, discrete = StatementDraws(model, design, rows, 1, {}).sites(), design.structure.discrete
        return cls(model, design, rows, {name: own for name, own in sites.items() if name not in discrete})

    @cached_property
    def kernel(self) -> Kernel:
        return self.model.compiled.kernel(nesting_of(self.model.program, self.design, self.rows))

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """As the kernel has them, each after those that it reads."""
        return self.kernel.stages.priors

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([len(rows) for rows in self.levels.values()], dtype=np.int64).tolist()
        return {name: slice(end - len(self.levels[name]), end) for name, end in zip(self.levels, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.levels.values()))

    @cached_property
    def empty(self) -> StatementDraws:
        return StatementDraws(self.model, self.design, self.rows, 1, {})

    @cached_property
    def fields(self) -> dict[str, Field]:
        return self.empty.fields

    @cached_property
    def placement(self) -> Placement:
        """Only a model with fields has one."""
        assert self.model.compiled.vector
        return Placement(self.model.compiled.vector, self.fields, self.levels, self.spans, self.size)

    @cached_property
    def sums(self) -> Sums:
        """Only a model with discrete parameters has them."""
        return Sums.of(self.empty, self.kernel.stages.summed)

    @property
    def _first_region(self) -> int:
        return self.placement.end if self.model.compiled.vector else self.size + 1

    @cached_property
    def regions(self) -> dict[str, Region]:
        regions, end = dict[str, Region](), self._first_region
        for call in self.kernel.stages.calls:
            if call.block == WHOLE:
                continue
            if call.block == SUMMED:  # it comes last
                outputs = slice(end, end + self.sums.point_count)
                return regions | {SUMMED: Region(self.sums, {}, slice(end, end), outputs)}
            block = self.model.program.blocks[call.block]
            batch = block.batch(self.design, self.design.reached(self.design.with_past(self.rows)).ravel())
            computed = {}
            for node in call.loops:
                computed[node] = end
                end += len(_rows_of(node, batch))
            arguments = slice(end, end + len(block.arguments) * len(batch.case_rows))
            end = arguments.stop + block.output_count * batch.point_count
            regions[call.block] = Region(batch, computed, arguments, slice(arguments.stop, end))
        return regions

    @cached_property
    def buffer_size(self) -> int:
        return max((region.outputs.stop for region in self.regions.values()), default=self._first_region)

    def items(self, tuning: Callable[[str], Mapping[Node, Floats]]) -> list[Item]:
        """The slots of all the stages. `tuning` gives the values of a parameter's tuning leaves."""
        items: list[Item] = []
        for stage in self.kernel.stages.before:
            if isinstance(stage, BlockCall):
                items += self._call_items[stage.block]
            elif isinstance(stage, VectorLoop):
                items += self._vector_items(stage)
            elif isinstance(stage, SummedLoop):
                items += self._summed_items[stage.loop]
            else:
                name = stage.prior.name
                items += self._storing_items(stage.loop, self.levels[name], self.spans[name].start, tuning(name))
        return items + self._likelihood_items

    def entry(self, items: Sequence[Item], tolerance: float, tape: Tape | None = None) -> Entry:
        """The kernel with working space of its own. The `tape` is that of the vector, whose cells end the buffer."""
        size = tape.size if tape else self.buffer_size
        values, adjoints, failures = np.zeros(size), np.zeros(size), np.zeros(1, dtype=np.int64)
        routines = []
        for call in self.kernel.stages.calls:
            if tape and call.block == WHOLE:
                own = tape.slots(values, adjoints)
                routines.append(_routine_slots(*(Routine(address, own) for address in tape_routines())))
            else:
                routines.append(_routines(self.regions[call.block], values, adjoints, failures, tolerance))
        function, argument = chunked(self._chunks, self.buffer_size) if len(self._chunks) > 1 else (0, 0)
        slots = Slots.named(
            {
                KernelSlot.VALUES: values,
                KernelSlot.ADJOINTS: adjoints,
                KernelSlot.BUFFER_SIZE: size,
                KernelSlot.ROUTINES: Slots(routines),
                KernelSlot.CHUNKED: function,
                KernelSlot.CHUNKED_SLOTS: argument,
                **dict(enumerate(items, len(KernelSlot))),
            }
        )
        return Entry(self.size, self.kernel.address, slots.address, slots, failures)

    @cached_property
    def _plates(self) -> dict[Index, list[Ints]]:
        indices = dict.fromkeys(map(self.design.structure.index_of, self.levels))
        return {index: self.design.plates(index, self.rows) if index else [np.zeros(1, np.int64)] for index in indices}

    def plates(self, index: Index) -> list[Ints]:
        """Positions within the span of a parameter with this index, in sets of which no row uses two."""
        return self._plates[index]

    @cached_property
    def sparsity(self) -> Sparsity:
        return sparsity_of(self.design, self.rows, self.spans)

    def reference(self, node: Node, rows: Ints) -> Item:
        """Where a value lies in the buffer: one offset, or one for each row."""
        if node.op == "output":
            return self._output_reference(node, rows)
        (name, gather), design = node.tag, self.design
        if not node.varies:
            return self.spans[name].start
        rows = design.gather(rows, gather)
        if name in self.fields:
            return offsets(self.placement.offsets(name, rows), self.buffer_size)
        index = design.structure.index_of(name)
        known = Levels(design.levels(index, self.levels[name]), np.empty((0, 0)))
        wanted = design.levels(index, rows)
        found = np.where((place := known.find(wanted)) < 0, -1, self.spans[name].start + place)
        return offsets(np.where(wanted == REFERENCE, self.size, found), self.buffer_size)

    def terms_of(self, node: Node, rows: Ints) -> list[tuple[Floats, Ints]]:
        """A parameter at these rows as a sum of weights times coordinates. Either has one item if it serves all rows.

        The coordinate of a level that is fixed at 0 is `size`.
        """
        name, gather = node.tag
        if name not in self.fields or not len(self.fields[name].interpolation):
            return [(np.ones(1), np.atleast_1d(self.reference(node, rows)).astype(np.int64))]
        field = self.fields[name]
        loadings = field.loadings(field.levels_of(self.design.gather(rows, gather))).T
        return [(weights, np.array([place])) for place, weights in enumerate(loadings, self.spans[name].start)]

    def _vector_items(self, stage: VectorLoop) -> list[Item]:
        if node := stage.loop.output:
            sites, given = self.placement.cases(stage.name, node)
            return self._storing_items(stage.loop, sites, self.placement.starts[stage.name, node], given)
        return self._storing_items(stage.loop, self.levels.get(stage.name, self.rows[:1]), 0, {})

    @cached_property
    def _summed_items(self) -> dict[Loop, list[Item]]:
        *storing, total = (stage.loop for stage in self.kernel.stages.before if isinstance(stage, SummedLoop))
        items = {total: self._storing_items(total, self.rows[:1], 0, {})}
        for loop, entries in zip(storing, self.sums.entries, strict=True):
            columns, others = self._inputs(loop, entries.sites, entries.given)
            start = self.regions[SUMMED].outputs.start + entries.start
            items[loop] = _loop_items(start, _by_step(columns, loop.lanes), others)
        return items

    def _output_reference(self, node: Node, rows: Ints) -> Item:
        if node.tag.block == WHOLE:
            return self.placement.total
        region = self.regions[node.tag.block]
        first: int = region.outputs.start + node.tag.position * region.batch.point_count
        if not node.varies:
            return first
        assert not isinstance(region.batch, Sums)
        sites = self.design.gather(rows, Gather(node.tag.lag))
        return offsets(first + region.batch.points(sites), self.buffer_size)

    def _inputs(self, loop: Loop, rows: Ints, given: Mapping[Node, Floats]) -> tuple[Floats, list[Item]]:
        """A loop's columns, as rows by columns; and its numbers and references, in the order of their slots."""
        values = dict(zip(loop.inputs, self.empty.compute(loop.inputs, rows, given), strict=True))
        columns = np.empty((len(rows), len(loop.columns)))
        for k, node in enumerate(loop.columns):
            columns[:, k] = values[node][:, 0]
        numbers = [float(values[node][0, 0]) for node in loop.numbers]
        return columns, [*numbers, *(self.reference(node, rows) for node in loop.references)]

    def _storing_items(self, loop: Loop, rows: Ints, output: int, given: Mapping[Node, Floats]) -> list[Item]:
        return _loop_items(output, *self._inputs(loop, rows, given))

    @cached_property
    def _likelihood_items(self) -> list[Item]:
        """Equal rows become one with a weight, in an order that owes nothing to the file's.

        Copies of the last row, with no weight, fill the lanes of the last step.
        """
        loop = self.kernel.stages.likelihood
        columns, others = self._inputs(loop, self.rows, {WEIGHT: np.ones((1, 1))})
        whole = np.column_stack([columns, *(item for item in others if isinstance(item, np.ndarray))])
        as_bytes = whole.view(f"V{whole.shape[1] * whole.itemsize}")[:, 0]
        _, distinct, counts = np.unique(as_bytes, return_index=True, return_counts=True)
        padding = (0, -len(distinct) % loop.lanes)
        chosen = np.pad(distinct, padding, "edge")
        columns = columns[chosen]
        columns[:, loop.columns.index(WEIGHT)] = np.pad(counts, padding)
        by_step = _by_step(columns, loop.lanes)
        return _loop_items(0, by_step, [item[chosen] if isinstance(item, np.ndarray) else item for item in others])

    @cached_property
    def _chunks(self) -> list[Slots]:
        """The likelihood's slots for each stretch of its steps."""
        items, lanes = self._likelihood_items, self.kernel.stages.likelihood.lanes
        by_step, others = np.asarray(items[LoopSlot.COLUMNS]), items[len(LoopSlot) :]
        count, chunks = chunk_count(lanes * len(by_step), self.buffer_size), []
        for start, stop in pairwise(np.arange(count + 1) * len(by_step) // count):
            own = [item[lanes * start : lanes * stop] if isinstance(item, np.ndarray) else item for item in others]
            chunks.append(Slots(_loop_items(0, by_step[start:stop], own)))
        return chunks

    @cached_property
    def _call_items(self) -> dict[str, list[Item]]:
        return {call.block: self._items_of_call(call) for call in self.kernel.stages.calls}

    def _items_of_call(self, call: BlockCall) -> list[Item]:
        if call.block in (WHOLE, SUMMED):  # these read their arguments where they lie
            return [0] * len(CallSlot)
        region, arguments = self.regions[call.block], self.model.program.blocks[call.block].arguments
        assert not isinstance(region.batch, Sums)
        items: list[Item] = []
        for node, loop in call.loops.items():
            items += self._storing_items(loop, _rows_of(node, region.batch), region.computed[node], {})
        sources = np.empty((len(arguments), len(region.batch.case_rows)), dtype=np.int64)
        for k, node in enumerate(arguments):
            if node in region.computed:
                sources[k] = region.computed[node] + np.arange(len(_rows_of(node, region.batch)))
            else:
                sources[k] = self.reference(node, region.batch.case_rows)
        gather: dict[CallSlot, Item] = {
            CallSlot.COUNT: sources.size,
            CallSlot.SOURCES: offsets(sources.ravel(), self.buffer_size),
            CallSlot.TARGET: region.arguments.start,
        }
        return items + [gather[slot] for slot in CallSlot]


def _rows_of(argument: Node, batch: Batch) -> Ints:
    """An argument that is the same in every case is worked out once."""
    return batch.case_rows if argument.varies else batch.case_rows[:1]


def _by_step(columns: Floats, lanes: int) -> Floats:
    return np.ascontiguousarray(columns.reshape(len(columns) // lanes, lanes, columns.shape[1]).mT)


def _loop_items(output: int, columns: Floats, others: Sequence[Item]) -> list[Item]:
    first: dict[LoopSlot, Item] = {LoopSlot.STEPS: len(columns), LoopSlot.OUTPUT: output, LoopSlot.COLUMNS: columns}
    return [*(first[slot] for slot in LoopSlot), *others]


def _routines(region: Region, values: Floats, adjoints: Floats, failures: Ints, tolerance: float) -> Slots:
    arguments, outputs = region.arguments, region.outputs
    memory = Memory(values[arguments], values[outputs], adjoints[arguments], adjoints[outputs], failures)
    return _routine_slots(*region.batch.routines(memory, tolerance))


def _routine_slots(forward: Routine, adjoint: Routine) -> Slots:
    return Slots.named(
        {
            RoutineSlot.FORWARD: forward.address,
            RoutineSlot.FORWARD_SLOTS: forward.slots,
            RoutineSlot.ADJOINT: adjoint.address,
            RoutineSlot.ADJOINT_SLOTS: adjoint.slots,
        }
    )
