"""The parameters' values in some draws, and any graph of the program worked out from them in NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from bayeswf.compiler import sweep
from bayeswf.compiler.graph import Node
from bayeswf.compiler.interpret import run
from bayeswf.core.arrays import MEMO_CELLS, Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.statements.blocks import TOLERANCE
from bayeswf.models.statements.compiled import CompiledModel
from bayeswf.models.statements.densities.random import draw, draw_rows
from bayeswf.models.statements.fields.field import Field
from bayeswf.models.statements.fields.kinds import field_of
from bayeswf.models.statements.lowering import value_leaf
from bayeswf.models.statements.recursion.scan import Scan
from bayeswf.models.statements.recursion.trace import Trace
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.design import REFERENCE, Design, Simulated
from bayeswf.store.cache import digest

_NOVEL = -2  # the level of every row in `Values.novel`


@record(eq=False)
class Levels:
    """A parameter's values, levels by draws. `picks` selects draws and `dropped` hides levels, without copying.

    Very many values may be held in single precision. `take` gives doubles.
    """

    levels: Ints
    values: Floats
    picks: Ints | None = None
    dropped: Ints | None = None

    @cached_property
    def _sorter(self) -> Ints:
        return np.argsort(self.levels)

    def find(self, wanted: Ints) -> Ints:
        """The position of each wanted level, or -1."""
        if not len(self.levels):
            return np.full(len(wanted), -1)
        place = self._sorter[np.searchsorted(self.levels, wanted, sorter=self._sorter).clip(max=len(self.levels) - 1)]
        found = self.levels[place] == wanted
        return np.where(found if self.dropped is None else found & ~np.isin(wanted, self.dropped), place, -1)

    def take(self, places: Ints) -> Floats:
        if self.picks is None:
            return np.asarray(self.values[places], dtype=np.float64)
        distinct, repeats = np.unique(places, return_inverse=True)  # copying a row is far quicker than picking from it
        return np.asarray(self.values[distinct[:, None], self.picks], dtype=np.float64)[repeats]

    def joined(self, other: "Levels") -> "Levels":
        if not len(other.levels):
            return self
        values = [each.take(np.arange(len(each.levels))) for each in (self, other)]
        return Levels(np.concatenate([self.levels, other.levels]), np.concatenate(values))


@record(eq=False)
class Values:
    """`size` draws of the parameters in `known`, which were fitted to `rows`."""

    model: CompiledModel
    design: Design
    rows: Ints
    size: int
    known: Mapping[str, Levels]
    seed: int = 0
    tolerance: float = TOLERANCE
    is_novel: bool = False
    _memo: dict[object, Floats] = field(default_factory=dict, init=False)
    _traces: dict[str, Trace] = field(default_factory=dict, init=False)

    def _changed(self, known: Mapping[str, Levels], size: int | None = None, novel: bool = False) -> "Values":
        size = self.size if size is None else size
        return Values(self.model, self.design, self.rows, size, known, self.seed, self.tolerance, novel)

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding

    @cached_property
    def fields(self) -> dict[str, Field]:
        arguments = self.model.program.field_arguments if self.design.structure.fields else {}
        return {name: field_of(self.design, name, each, self.rows) for name, each in arguments.items()}

    def sites(self) -> dict[str, Ints]:
        """For each parameter, a site for each of the levels that a fit to the training rows samples."""
        parameters = self.design.structure.parameters
        indices = dict.fromkeys(each.index for name, each in parameters.items() if name not in self.fields)
        firsts = {index: self.design.representatives(index, self.rows) for index in indices}
        return {
            name: self.fields[name].sites if name in self.fields else firsts[each.index]
            for name, each in parameters.items()
        }

    def log_prior(self) -> dict[str, Floats]:
        densities, priors = {}, self.model.program.priors
        for name, rows in self.sites().items():
            if name in self.fields:
                densities[name] = self.fields[name].log_density(self)
            else:
                densities[name] = self.full(self.compute([priors[name].log_prior], rows)[0], rows).sum(axis=0)
        return densities

    def compute(
        self,
        roots: Sequence[Node],
        rows: Ints,
        given: Mapping[Node, Floats] | None = None,
        simulated: Simulated | None = None,
    ) -> list[Floats]:
        """Graphs of the program at these rows; an axis along which one does not vary has length 1."""
        frame, data = self.design.at(rows, simulated=simulated), self.model.program.data
        outputs: dict[tuple[str, int], Floats] = {}

        def leaf(node: Node) -> Floats:
            if node.op == "data":
                return frame.value(*data[node.tag])
            if node.op == "output":
                block, position, lag = node.tag
                if (block, lag) not in outputs:
                    outputs[block, lag] = self._block_at(node, rows, simulated)
                return outputs[block, lag][position]
            name, gather = node.tag
            return self.value(name, self.design.gather(rows, gather))

        return run(roots, leaf, given)

    def matrix(self, root: Node, rows: Ints) -> Floats:
        """A graph at these rows, rows by draws. Where the fit is large, a block of them takes one compiled pass."""
        if not sweep.repays(len(self.rows) * self.size, len(rows), self.size):
            return self.full(self.compute([root], rows)[0], rows)

        def inputs(nodes: Sequence[Node]) -> list[Floats | sweep.Gathered]:
            found: dict[Node, Floats | sweep.Gathered] = {}
            for node in nodes:
                if gathered := self._in_place(node, rows):
                    found[node] = gathered
            others = [node for node in nodes if node not in found]
            found.update(zip(others, self.compute(others, rows), strict=True))
            return [found[node] for node in nodes]

        return sweep.run([root], inputs, len(rows), self.size)[0]

    def _in_place(self, node: Node, rows: Ints) -> sweep.Gathered | None:
        """An indexed parameter at these rows without a copy, if all their levels are at hand."""
        if node.op != "value" or not node.varies or self.is_novel:
            return None
        name, gather = node.tag
        if name not in self.design.structure.parameters or (known := self.known[name]).picks is not None:
            return None
        places = known.find(self.design.levels(self.design.structure.index_of(name), self.design.gather(rows, gather)))
        return sweep.Gathered(known.values, places) if (places >= 0).all() else None

    def full(self, values: Floats, rows: Ints) -> Floats:
        return (
            values if values.shape == (len(rows), self.size) else np.broadcast_to(values, (len(rows), self.size)).copy()
        )

    def levels_at(self, name: str, rows: Ints, values: Floats) -> Levels:
        return Levels(self.design.levels(self.design.structure.index_of(name), rows), self.full(values, rows))

    def value(self, name: str, rows: Ints) -> Floats:
        structure = self.design.structure
        if name not in structure.parameters:  # a block gives it
            return self.compute([value_leaf(structure, name, Gather())], rows)[0]
        known, index = self.known[name], structure.index_of(name)
        if not index:
            return known.values if known.picks is None else known.values[:, known.picks]
        wanted = np.full(len(rows), _NOVEL) if self.is_novel else self.design.levels(index, rows)
        places = known.find(wanted)
        if (places >= 0).all():
            return known.take(places)
        values = np.zeros((len(rows), self.size))
        values[places >= 0] = known.take(places[places >= 0])
        if (unseen := (places < 0) & (wanted != REFERENCE)).any():
            levels, first, inverse = np.unique(wanted[unseen], return_index=True, return_inverse=True)
            values[unseen] = self._unseen(name, levels, rows[unseen][first])[inverse]
        return values

    def _unseen(self, name: str, levels: Ints, rows: Ints) -> Floats:
        """Draws from the conditional prior. Each depends on its level alone, so it can be forgotten and made again."""

        def drawn() -> Floats:
            if name in self.fields:
                return self.fields[name].unseen(self, levels)
            dist, generators = self.model.program.priors[name].dist, self._generators(name, levels)
            return draw_rows(dist, self.compute(list(dist.nodes()), rows), (len(rows), self.size), generators)

        return self.remembered((name, levels.tobytes()), drawn)

    def _generators(self, name: str, levels: Ints) -> Iterator[np.random.Generator]:
        seed = int(digest(self.seed, name), 16)
        return (np.random.default_rng([seed, level - _NOVEL]) for level in levels.tolist())

    def noise(self, name: str, levels: Ints) -> Floats:
        """Standard normal, levels by draws, and for each level the same in every call."""
        drawn = [rng.standard_normal(self.size) for rng in self._generators(name, levels)]
        return np.array(drawn).reshape(len(levels), self.size)

    def remembered(self, key: object, make: Callable[[], Floats]) -> Floats:
        if (values := self._memo.get(key)) is None:
            values = make()
            if len(self._memo) * values.size > MEMO_CELLS:
                self._memo.clear()
            self._memo[key] = values
        return values

    def draw_prior(self, name: str, rows: Ints, rng: np.random.Generator) -> Floats:
        if name in self.fields:  # the rows are its sites
            return self.fields[name].coloured(self, rng.standard_normal((len(rows), self.size)))
        dist = self.model.program.priors[name].dist
        return draw(dist, self.compute(list(dist.nodes()), rows), (len(rows), self.size), rng)

    def _block_at(self, output: Node, rows: Ints, simulated: Simulated | None) -> Floats:
        """All the outputs of the block that gives this one, at its lag: outputs by rows by draws."""
        name, _, lag = output.tag
        if isinstance(scan := self.model.program.blocks[name], Scan):
            return self._scanned(scan, self.design.earlier(rows, lag), simulated)
        return (
            self._outputs(name, self.design.gather(rows, Gather(lag))) if output.varies else self._fixed_outputs(name)
        )

    def _scanned(self, scan: Scan, rows: Ints, simulated: Simulated | None) -> Floats:
        """A recursion is read only through lags, so it follows simulated responses only where they are fed back."""
        path = simulated if simulated and simulated.feedback else None
        traces = path.traces if path else self._traces
        if scan.name not in traces:
            traces.setdefault(scan.name, Trace(scan, self.design, self.size))
        return traces[scan.name].at(rows, lambda own: self.compute(scan.arguments, own, simulated=path))

    def _outputs(self, name: str, rows: Ints) -> Floats:
        """A block's outputs by rows by draws."""
        block = self.model.program.blocks[name]
        batch = block.batch(self.design, rows)
        arguments = np.empty((len(block.arguments), len(batch.case_rows), self.size))
        for argument, values in zip(arguments, self.compute(block.arguments, batch.case_rows), strict=True):
            argument[:] = values
        return batch.compute(arguments, self.tolerance)[:, batch.points(rows)]

    def _fixed_outputs(self, name: str) -> Floats:
        """Those of a block that is the same for all rows, which many statements may read."""
        return self.remembered(name, lambda: self._outputs(name, self.rows[:1]))

    def on(self, table: Table) -> "Values":
        """The same draws and encoding on their table with rows appended, where the levels have other numbers."""
        known: dict[str, Levels] = {}
        design = Design(self.design.structure, table, self.encoding)
        moved = Values(self.model, design, self.rows, self.size, known, self.seed, self.tolerance)
        for name, rows in self.sites().items():
            own, index = self.known[name], self.design.structure.index_of(name)
            if (
                not self.is_novel
                and np.array_equal(own.levels, self.design.levels(index, rows))
                and own.dropped is None
            ):
                known[name] = replace(own, levels=design.levels(index, rows))  # which spares a copy of the draws
            else:
                known[name] = moved.levels_at(name, rows, self.value(name, rows))
        return moved

    def novel(self) -> "Values":
        return self._changed(self.known, novel=True)

    def select(self, draws: Ints) -> "Values":
        """Levels that no training row has are drawn afresh for each selection, so that no two share their noise."""
        draws = np.asarray(draws, dtype=np.int64)
        picked = {n: replace(k, picks=draws if k.picks is None else k.picks[draws]) for n, k in self.known.items()}
        return replace(self._changed(picked, len(draws), self.is_novel), seed=int(digest(self.seed, draws), 16))

    def with_levels(self, levels: Mapping[str, Levels]) -> "Values":
        return self._changed({**self.known, **levels})
