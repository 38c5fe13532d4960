"""The parameters' values in some draws, and any graph of the program worked out from them in NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.compiler.interpret import run
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.table import Table
from bayeswf.models.statements.compiled import CompiledModel
from bayeswf.models.statements.densities.random import draw, draw_rows
from bayeswf.models.statements.ode.system import TOLERANCE, Grid
from bayeswf.models.statements.structure.design import REFERENCE, Design, Simulated
from bayeswf.store.cache import digest

_NOVEL = -2  # the level of every row in `Values.novel`
_MEMO_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class Levels:
    """A parameter's values, levels by draws. `picks` selects draws and `dropped` hides levels, without copying."""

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
        return self.values[places] if self.picks is None else self.values[places[:, None], self.picks]

    def joined(self, other: "Levels") -> "Levels":
        if not len(other.levels):
            return self
        values = [each.take(np.arange(len(each.levels))) for each in (self, other)]
        return Levels(np.concatenate([self.levels, other.levels]), np.concatenate(values))


@dataclass(frozen=True, eq=False)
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

    def _changed(self, known: Mapping[str, Levels], size: int | None = None, novel: bool = False) -> "Values":
        size = self.size if size is None else size
        return Values(self.model, self.design, self.rows, size, known, self.seed, self.tolerance, novel)

    @property
    def encoding(self) -> Encoding:
        return self.design.encoding

    def compute(
        self,
        roots: Sequence[Node],
        rows: Ints,
        given: Mapping[Node, Floats] | None = None,
        simulated: Simulated | None = None,
    ) -> list[Floats]:
        """Graphs of the program at these rows; an axis along which one does not vary has length 1."""
        frame, data = self.design.at(rows, simulated=simulated), self.model.program.data
        solved: dict[int, Floats] = {}

        def leaf(node: Node) -> Floats:
            if node.op == "data":
                return frame.value(*data[node.tag])
            name, lag = node.tag
            if name not in (states := list(self.design.structure.states)):
                return self.value(name, self.design.shift(rows, lag))
            if lag not in solved:
                solved[lag] = self._states(self.design.shift(rows, lag))
            return solved[lag][states.index(name)]

        return run(roots, leaf, given)

    def full(self, values: Floats, rows: Ints) -> Floats:
        return (
            values if values.shape == (len(rows), self.size) else np.broadcast_to(values, (len(rows), self.size)).copy()
        )

    def levels_at(self, name: str, rows: Ints, values: Floats) -> Levels:
        return Levels(self.design.levels(self.design.structure.index_of(name), rows), self.full(values, rows))

    def value(self, name: str, rows: Ints) -> Floats:
        structure = self.design.structure
        if name in structure.states:
            return self._states(rows)[list(structure.states).index(name)]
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
        key = name, levels.tobytes()
        if (values := self._memo.get(key)) is None:
            dist, seed = self.model.program.priors[name].dist, int(digest(self.seed, name), 16)
            generators = (np.random.default_rng([seed, level - _NOVEL]) for level in levels.tolist())
            values = draw_rows(dist, self.compute(list(dist.nodes()), rows), (len(rows), self.size), generators)
            if len(self._memo) * values.size > _MEMO_CELLS:
                self._memo.clear()
            self._memo[key] = values
        return values

    def draw_prior(self, name: str, rows: Ints, rng: np.random.Generator) -> Floats:
        dist = self.model.program.priors[name].dist
        return draw(dist, self.compute(list(dist.nodes()), rows), (len(rows), self.size), rng)

    def _states(self, rows: Ints) -> Floats:
        """States by rows by draws."""
        system, grid = self.model.system, Grid.of(self.design, rows)
        assert system is not None
        arguments = np.array([self.full(each, grid.series) for each in self.compute(system.arguments, grid.series)])
        return system.solve(grid, arguments, self.tolerance)[:, grid.points(rows)]

    def on(self, table: Table) -> "Values":
        """The same draws and encoding on their table with rows appended, where the levels have other numbers."""
        known: dict[str, Levels] = {}
        design = Design(self.design.structure, table, self.encoding)
        moved = Values(self.model, design, self.rows, self.size, known, self.seed, self.tolerance)
        for name in self.known:
            rows = self.design.representatives(design.structure.index_of(name), self.rows)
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
