"""A compiled density bound to one set of training rows. This step owns the buffers, and checks what goes into them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayeswf.arrays import Floats, Ints
from bayeswf.engine.draws import Levels, Sample
from bayeswf.engine.entry import Entry, Slots, offsets
from bayeswf.engine.geometry import Curvature
from bayeswf.engine.graph import Node
from bayeswf.engine.kernel import SOLVER_SLOTS, WEIGHT, Block
from bayeswf.engine.ode import TOLERANCE, Grid
from bayeswf.engine.posterior import Fitted
from bayeswf.engine.problem import Fit
from bayeswf.model.design import REFERENCE, Design
from bayeswf.store.cache import Arrays, digest

if TYPE_CHECKING:
    from bayeswf.engine.statement_model import StatementModel

type Item = int | float | np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """Where everything lies in the buffer: the parameters, a zero for reference levels, ODE arguments, then states.

    `levels` holds a row for each of a parameter's levels. Levels that no training row uses have no coordinate.
    """

    model: "StatementModel"
    design: Design
    rows: Ints
    levels: Mapping[str, Ints]

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = np.cumsum([len(rows) for rows in self.levels.values()]).tolist()
        return {name: slice(end - len(self.levels[name]), end) for name, end in zip(self.levels, ends, strict=True)}

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.levels.values()))

    @cached_property
    def empty(self) -> Sample:
        return Sample(self.model, self.design, self.rows, 1, {})

    @cached_property
    def grid(self) -> Grid | None:
        return Grid.of(self.design, self.design.reached(self.rows).ravel()) if self.model.system else None

    @cached_property
    def states_start(self) -> int:
        system = self.model.system
        return self.size + 1 + (len(system.arguments) * len(self.grid.series) if system and self.grid else 0)

    @property
    def buffer_size(self) -> int:
        return self.states_start + (len(self.design.structure.states) * len(self.grid.times) if self.grid else 0)

    def reference(self, node: Node, rows: Ints) -> Item:
        (name, lag), design = node.tag, self.design
        if not node.varies:
            return self.spans[name].start
        rows = design.shift(rows, lag)
        if self.grid and name in design.structure.states:
            first = self.states_start + list(design.structure.states).index(name) * len(self.grid.times)
            return offsets(first + self.grid.points(rows), self.buffer_size)
        index = design.structure.index_of(name)
        known = Levels(design.levels(index, self.levels[name]), np.empty((0, 0)))
        wanted = design.levels(index, rows)
        found = np.where((place := known.find(wanted)) < 0, -1, self.spans[name].start + place)
        return offsets(np.where(wanted == REFERENCE, self.size, found), self.buffer_size)

    def items(self, block: Block, rows: Ints, given: Mapping[Node, Floats]) -> list[Item]:
        """A block's inputs and references, in the order of its slots."""
        values = zip(block.inputs, self.empty.compute(block.inputs, rows, given), strict=True)
        inputs = [np.broadcast_to(v[:, 0], len(rows)).astype(float) if n.varies else float(v[0, 0]) for n, v in values]
        return [*inputs, *(self.reference(node, rows) for node in block.references)]

    @cached_property
    def likelihood(self) -> list[Item]:
        """Equal rows become one with a weight, in an order that owes nothing to the file's."""
        block = self.model.plan.likelihood
        items = self.items(block, self.rows, {WEIGHT: np.ones((1, 1))})
        matrix = np.column_stack([item for item in items if isinstance(item, np.ndarray)])
        keys = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * 8}")[:, 0]
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        items = [item[first] if isinstance(item, np.ndarray) else item for item in items]
        items[block.inputs.index(WEIGHT)] = counts.astype(float)
        return [len(first), *items]

    @cached_property
    def solver(self) -> list[Item]:
        block = self.model.plan.solver
        if not (block and self.grid):
            return []
        count = len(self.grid.series)
        outputs = (self.size + 1 + k * count for k in range(len(block.outputs)))
        return [count, *outputs, *self.items(block, self.grid.series, {})]


@dataclass(frozen=True, eq=False)
class Bound:
    """`tuning` holds each coordinate's information and pull (see `program.Prior`), and the ODE tolerance."""

    layout: Layout
    tuning: Arrays

    @classmethod
    def untuned(cls, layout: Layout) -> "Bound":
        zeros = np.zeros(layout.size)
        return cls(layout, {"information": zeros, "pull": zeros, "tolerance": np.array(TOLERANCE)})

    def _given(self, name: str) -> dict[Node, Floats]:
        leaves = zip(self.layout.model.program.priors[name].tuning, ("information", "pull"), strict=True)
        return {node: self.tuning[key][self.layout.spans[name], None] for node, key in leaves}

    @cached_property
    def _items(self) -> list[Item]:
        layout, items = self.layout, list[Item]()
        for (name, rows), block in zip(layout.levels.items(), layout.model.plan.priors, strict=True):
            items += [len(rows), layout.spans[name].start, *layout.items(block, rows, self._given(name))]
        return items + layout.solver + layout.likelihood

    @cached_property
    def key(self) -> str:
        layout = self.layout
        labels = [layout.design.reported_names(name, rows) for name, rows in layout.levels.items()]
        ode = (layout.model.system.key, *layout.grid.arrays) if layout.model.system and layout.grid else ()
        return digest(layout.model.plan.key, labels, *self._items, *ode)

    @cached_property
    def plates(self) -> Sequence[Ints]:
        layout, by_index = self.layout, dict[object, list[Ints]]()
        for name, span in layout.spans.items():
            if index := layout.design.structure.index_of(name):
                by_index.setdefault(index, []).append(np.arange(span.start, span.stop))
        return [np.column_stack(spans) for spans in by_index.values()]

    def entry(self) -> Entry:
        layout, system = self.layout, self.layout.model.system
        stored, failures = np.zeros(layout.buffer_size), np.zeros(1, dtype=np.int64)
        solver: Sequence[Item | Slots] = [0] * SOLVER_SLOTS
        if system and layout.grid:
            tolerance = float(self.tuning["tolerance"])
            solver = system.kernel_slots(layout.grid, stored, layout.size + 1, layout.states_start, tolerance, failures)
        slots = Slots([stored, np.zeros_like(stored), len(stored), *solver, *self._items])
        return Entry(layout.size, layout.model.plan.address, slots.address, slots, failures)

    def unfold(self, position: Floats, seed: int = 0) -> Sample:
        """The parameters' values at these coordinates."""
        layout = self.layout
        known: dict[str, Levels] = {}
        sample = replace(layout.empty, size=position.shape[1], known=known, seed=seed)
        sample = replace(sample, tolerance=float(self.tuning["tolerance"]))
        for name, prior in layout.model.program.priors.items():
            known[name] = sample.levels_at(
                name, layout.levels[name], *self._parts(name, [prior.value], sample, position)
            )
        return sample

    def _parts(self, name: str, nodes: Sequence[Node], sample: Sample, position: Floats) -> list[Floats]:
        free = position[self.layout.spans[name]]
        given = self._given(name) | {self.layout.model.program.priors[name].free: free}
        return [np.broadcast_to(part, free.shape) for part in sample.compute(nodes, self.layout.levels[name], given)]

    @cached_property
    def _home(self) -> tuple[Floats, Floats]:
        """Near the middle of each prior, on the side of 0 on the real line; and a step that is short on both scales."""
        position, step = np.zeros((self.layout.size, 1)), np.zeros(self.layout.size)
        known: dict[str, Levels] = {}
        sample = replace(self.layout.empty, known=known)
        for name, prior in self.layout.model.program.priors.items():
            span = self.layout.spans[name]
            shift, stretch, location, scale = self._parts(name, prior.placement, sample, position)
            with np.errstate(all="ignore"):
                position[span] = np.nan_to_num(
                    (np.clip(0, location - scale / 2, location + scale / 2) - shift) / stretch
                )
                step[span] = np.nan_to_num(np.minimum(scale, 2) / stretch, nan=1)[:, 0]
            known[name] = sample.levels_at(
                name, self.layout.levels[name], *self._parts(name, [prior.value], sample, position)
            )
        return position[:, 0], step

    def start(self, rng: np.random.Generator, spread: float) -> Floats:
        home, step = self._home
        return home + spread * step * rng.uniform(-1, 1, len(home))

    def retuned(self, position: Floats) -> tuple["Bound", Floats]:
        """Match each effect's information and pull to the curvature and slope that the rest of the model gives it.

        Children go first, since how they are centred decides how much their parents hear from the data.
        """
        bound, sample, position = self, self.unfold(position), position.copy()
        for name, prior in reversed(self.layout.model.program.priors.items()):
            span = self.layout.spans[name]
            if not prior.adaptive or span.start == span.stop:
                continue
            x, _, stretch, location, scale = bound._parts(name, [prior.unbounded, *prior.placement], sample, position)
            curvature = Curvature(bound.entry(), position)
            total = curvature.blocks(np.arange(span.start, span.stop)[:, None])[:, 0, 0]
            with np.errstate(all="ignore"):
                weights = stretch**2 / (stretch**2).sum(axis=1, keepdims=True)
                information = np.maximum(total - ((stretch / scale) ** 2).mean(axis=1), 0) / (stretch**2).mean(axis=1)
                slope = curvature.gradient[span] / stretch + (x - location) / scale**2
                pull = (weights * (information[:, None] * x + slope)).sum(axis=1)
            bound = bound._with(span, information, pull)
            shift, stretch = bound._parts(name, [prior.shift, prior.stretch], sample, position)
            position[span] = (x - shift) / stretch
        return bound, position

    def _with(self, span: slice, information: Floats, pull: Floats) -> "Bound":
        usable = np.isfinite(information) & np.isfinite(pull) & (information > 0)
        tuning = {key: values.copy() for key, values in self.tuning.items()}
        tuning["information"][span], tuning["pull"][span] = np.where(usable, information, 0), np.where(usable, pull, 0)
        return Bound(self.layout, tuning)

    def audit(self, position: Floats) -> tuple[str, "Bound | None"] | None:
        """Solve the equations again, far more tightly, at some draws: would that reweight the posterior?"""
        if not self.layout.model.system:
            return None
        tolerance = float(self.tuning["tolerance"])
        points = position[:, np.linspace(0, position.shape[1] - 1, 40).astype(int)]
        tighter = Bound(self.layout, {**self.tuning, "tolerance": np.array(max(tolerance / 1000, 1e-13))})
        change = np.abs(tighter.entry().evaluate(points)[0] - self.entry().evaluate(points)[0]).max()
        if change <= 0.05:
            return None
        fault = f"a tighter ODE tolerance moves the log density by up to {change:.2g}"
        return fault, tighter if tolerance > 1e-11 else None

    def monitored(self, position: Floats) -> dict[str, Floats]:
        return self.unfold(position).parameters(defined=False)

    def posterior(self, fit: Fit) -> Fitted:
        bound = Bound(self.layout, fit.tuning)
        sample = bound.unfold(fit.position, int(digest(fit.position[:, 0]), 16))
        return Fitted(
            sample.model,
            sample.design,
            sample.rows,
            sample.size,
            sample.known,
            sample.seed,
            sample.tolerance,
            bound=bound,
            fit=fit,
        )
