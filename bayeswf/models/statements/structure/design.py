"""A structure on a table: the values of its expressions at any rows, and the level that each row belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.language.evaluate import evaluate, reduce_rows
from bayeswf.language.functions import is_reduction
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, listed, unparse, walk
from bayeswf.models.statements.structure.axis import Axis, Gather, apart, at_sites, rows_of, sites_of, views_of
from bayeswf.models.statements.structure.bases import BASES, read_basis
from bayeswf.models.statements.structure.structure import (
    ENTRY,
    FOLLOWS,
    RECORDED,
    ROWS,
    Index,
    Structure,
    columns_of,
    entry_parts,
    is_read_through,
    lag_parts,
    without_contrast,
)

REFERENCE = -1  # the level of a row whose effect is fixed at 0
NEW = "new"
_HERE = Place("bayeswf")


class Unknowns(Protocol):
    """Where a frame gets what the data do not hold."""

    def value(self, name: str, rows: Ints) -> Floats:
        """A parameter or state at these rows: rows by draws, or one row for a scalar."""

    def novel(self) -> "Unknowns":
        """The same, but every row belongs to levels never seen."""

    @property
    def rows(self) -> Ints: ...


@record(eq=False)
class Design:
    """The caches depend on the table alone, so copies with another encoding share them."""

    structure: Structure
    table: Table
    encoding: Encoding = field(default_factory=Encoding)
    _axes: dict[Expr, Axis] = field(default_factory=dict)
    _arrays: dict[object, np.ndarray] = field(default_factory=dict)

    @cached_property
    def remembered(self) -> dict[object, Any]:
        """For what others work out from this design and its encoding."""
        return {}

    def encoded(self, encoding: Encoding) -> "Design":
        return replace(self, encoding=encoding)

    def at(self, rows: Ints, unknowns: Unknowns | None = None, simulated: "Simulated | None" = None) -> "Frame":
        return Frame(self, rows, unknowns, simulated)

    def column(self, expr: Expr, rows: Ints) -> Floats:
        """An expression of the data alone, with a value for each row."""
        return np.broadcast_to(self.at(rows).value(expr)[:, 0], len(rows))

    def is_recorded(self, rows: Ints, *expressions: Expr) -> Bools:
        """For each row, whether it has all the imputed columns that these read."""
        recorded = np.ones(len(rows), dtype=bool)
        for name in self.structure.imputed & self.structure.facts(*expressions).columns:
            recorded &= ~self.table.column(name).missing[rows]
        return recorded

    def learn(self, rows: Ints) -> Encoding:
        learnt: dict[str, Sequence[float]] = {}
        design = self.encoded(Encoding(learnt))
        for expr, place in self.structure.expressions():
            for node in reversed([node for node in walk(expr) if self._is_learnt(node)]):
                assert isinstance(node, Call)
                if node.function in BASES and (basis := read_basis(node, _HERE)).key not in learnt:
                    learnt[basis.key] = basis.learn([design.column(each, rows) for each in basis.inputs])
                elif is_reduction(node) and unparse(node) not in learnt:
                    arguments = node.args if node.function == "spread" else node.args[:1]
                    recorded = rows[self.is_recorded(rows, *arguments)]
                    if not len(recorded):
                        raise InputError(f"No training row has a value for '{unparse(node.args[0])}'.", place)
                    first, *others = map(design.at(recorded).value, arguments)
                    learnt[unparse(node)] = [float(reduce_rows(node, first, len(recorded), *others)[0, 0])]
        references = {unparse(item): level for item, level in self.references(rows).items()}
        return Encoding(learnt, dict(sorted(references.items())))

    def references(self, rows: Ints) -> dict[Expr, str]:
        """For each contrast, the first of the levels that these rows have."""
        found = {}
        for item in dict.fromkeys(item for owner in self.structure.named_quantities for item in owner.index):
            if item is not without_contrast(item):
                axis = self.axis(item)
                found[item] = str(axis.labels[axis.positions[:, rows].min()])
        return found

    def _is_learnt(self, node: Expr) -> bool:
        wanted = is_reduction(node) or (isinstance(node, Call) and node.function in BASES)
        return wanted and not self.structure.facts(node).unknowns

    def earlier(self, rows: Ints, steps: int) -> Ints:
        """The rows that many steps back, or -1."""
        if steps not in self._arrays:
            self._arrays[steps] = self.table.lagged(steps)
        return self._arrays[steps][rows_of(rows)]

    @property
    def unbroken(self) -> Ints:
        """For each row, how many come before it in its series with none dropped in between. A dose alone has -1."""
        if FOLLOWS not in self._arrays:
            order = self.table.time_order[~self.table.dose_only[self.table.time_order]]
            steps, counts = np.arange(len(order)), np.full(len(self.table), -1)
            counts[order] = steps - np.maximum.accumulate(np.where(self.earlier(order, 1) < 0, steps, 0))
            self._arrays[FOLLOWS] = counts
        return self._arrays[FOLLOWS]

    def with_past(self, rows: Ints) -> Ints:
        """The rows on which a recursion makes these depend: they and all before them in their series."""
        if not self.structure.carried:
            return rows
        order, series = self.table.time_order, self.table.series_codes
        wanted, last = np.flatnonzero(np.isin(order, rows_of(rows))), np.full(series.max() + 1, -1)
        np.maximum.at(last, series[order[wanted]], wanted)
        return order[np.arange(len(order)) <= last[series[order]]]

    def is_carried(self, index: Index) -> bool:
        """Whether a recursion takes a level of this index on to later rows that have other levels."""
        read = {name for each in self.structure.carried.values() for name in each.facts.unknowns}
        if index not in map(self.structure.index_of, read):
            return False
        cells = self._cells(index)
        order, series = self.table.time_order, self.table.series_codes
        return bool((np.diff(cells[:, order]).any(axis=0) & (np.diff(series[order]) == 0)).any())

    def shift(self, rows: Ints, steps: int) -> Ints:
        """As `earlier`, but a row with too short a history stands in for itself."""
        rows = rows_of(rows)
        return np.where((before := self.earlier(rows, steps)) < 0, rows, before) if steps else rows

    def gather(self, sites: Ints, gather: Gather) -> Ints:
        """The sites at which these read a parameter."""
        return sites_of(self.shift(sites, gather.lag), gather.view or views_of(sites))

    def numbers(self, name: str) -> Floats:
        """A column's numbers; for a text response, the positions of its labels."""
        if name not in self.structure.categories:
            return self.table.numbers(name)
        if name not in self._arrays:
            levels, codes = self.table.column(name).factor
            known = {text: float(k) for k, text in enumerate(self.structure.categories[name])}
            self._arrays[name] = np.array([known.get(text, np.nan) for text in levels])[codes]
        return self._arrays[name]

    def axis(self, item: Expr) -> Axis:
        """The labels of one item of an index."""
        if item not in self._axes:
            self._axes[item] = Axis.of([self._labelling(column) for column in columns_of(item)])
        return self._axes[item]

    def _labelling(self, expr: Expr) -> Column:
        if isinstance(expr, Name) and expr.id not in self.structure.definitions:
            return self.table.column(expr.id)
        return Column(self.column(expr, np.arange(len(self.table))))

    def _cells(self, index: Index) -> Ints:
        """Views by rows."""
        if index not in self._arrays:
            cells = self.axis(index[0]).positions if index else np.zeros((1, len(self.table)), dtype=np.int64)
            for axis in map(self.axis, index[1:]):
                combined = cells * len(axis.labels) + axis.positions
                cells = np.unique(combined, return_inverse=True)[1].reshape(combined.shape)
            self._arrays[index] = cells
        return self._arrays[index]

    def cells(self, index: Index, sites: Ints) -> Ints:
        """A number for each site's combination of labels, in their sorted order."""
        return at_sites(self._cells(index), sites)

    def level_count(self, index: Index) -> int:
        """Of the whole table."""
        return int(self._cells(index).max()) + 1

    def levels(self, index: Index, sites: Ints) -> Ints:
        """As `cells`, but REFERENCE where a site has the reference level of a contrast, or is outside its `rows`."""
        cells = self.cells(index, sites)
        for item in index:
            if isinstance(item, Call) and item.function == ROWS:
                cells = np.where(self._holds(item.args[1])[rows_of(sites)], cells, REFERENCE)
            if item is not without_contrast(item):
                is_reference = self.axis(item).labels_at(sites) == self.encoding.references[unparse(item)]
                cells = np.where(is_reference, REFERENCE, cells)
        return cells

    def _holds(self, condition: Expr) -> Bools:
        if condition not in self._arrays:
            self._arrays[condition] = self.column(condition, np.arange(len(self.table))) != 0
        return self._arrays[condition]

    def labels(self, index: Index, sites: Ints) -> list[str]:
        parts = [self.axis(item).labels_at(sites) for item in index]
        return [",".join(texts) for texts in zip(*parts, strict=True)]

    def reported_names(self, name: str, sites: Ints) -> list[str]:
        index = self.structure.index_of(name)
        return [f"{name}[{text}]" for text in self.labels(index, sites)] if index else [name]

    def in_each_view(self, index: Index, rows: Ints) -> Ints:
        """The sites of these rows, as views by rows."""
        return sites_of(rows, np.arange(len(self._cells(index)))[:, None])

    def reached(self, rows: Ints, index: Index = ()) -> Ints:
        """The sites at which these rows may read what has this index, as gathers by rows."""
        lags = sorted(self.structure.overall.lags | {0})
        return np.vstack([self.in_each_view(index, self.shift(rows, lag)) for lag in lags])

    def representatives(self, index: Index, rows: Ints) -> Ints:
        """One site for each level that these rows use, in the levels' order."""
        if not index:
            return rows[:1]
        sites = self.reached(self.with_past(rows) if self.is_carried(index) else rows, index).ravel()
        levels, first = np.unique(self.levels(index, sites), return_index=True)
        return sites[first[levels != REFERENCE]]

    def sites_by_label(self, index: Index) -> dict[str, int]:
        everywhere = self.in_each_view(index, np.arange(len(self.table))).ravel()
        sites = everywhere[np.unique(self.cells(index, everywhere), return_index=True)[1]]
        return dict(zip(self.labels(index, sites), sites.tolist(), strict=True))

    def plates(self, index: Index, rows: Ints) -> list[Ints]:
        """Positions among the `representatives`, in sets of which no row uses two levels."""
        known = self.levels(index, self.representatives(index, rows))
        used = self.levels(index, self.reached(rows, index)).T
        return apart(np.where(used == REFERENCE, -1, np.searchsorted(known, used)), len(known))


@record
class Simulated:
    """Responses that stand in for the observed ones: `slots` gives each table row's place in `values`, or -1.

    `traces` keeps, by block, how far each recursion has come along them.
    """

    slots: Ints
    values: Mapping[str, Floats]
    feedback: bool
    traces: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Frame:
    """Evaluates expressions at some rows, or sites. Values are rows by draws, and either axis may have length 1."""

    design: Design
    rows: Ints
    unknowns: Unknowns | None = None
    simulated: Simulated | None = None
    _summaries: dict[tuple[Expr, bool], Floats] = field(default_factory=dict)  # shared with the frames made for them
    _novel: bool = False
    _named: dict[tuple[str, int], Floats] = field(default_factory=dict, init=False)
    _bases: dict[tuple[str, int], Floats] = field(default_factory=dict, init=False)

    def value(self, expr: Expr, lag: int = 0) -> Floats:
        return evaluate(expr, lambda node: self._node(node, lag))

    def _node(self, node: Expr, lag: int) -> Floats:
        design = self.design
        match node:
            case Name(_, (Text(),)):
                return self._summary(node)
            case Name(name) if is_read_through(node):
                sites = design.gather(self.rows, Gather(view=design.structure.views[node]))
                return replace(self, rows=sites).value(Name(name), lag)
            case Name(name):
                if (name, lag) not in self._named:
                    self._named[name, lag] = self._name(name, lag)
                return self._named[name, lag]
            case Call("is", (Name(column), Text(text))):
                return (design.table.column(column).labels[design.shift(self.rows, lag), None] == text).astype(float)
            case Call(function, (recorded,)) if function in ("trials", RECORDED):
                return Frame(design, self.rows).value(recorded, lag)
            case Call(function) if function == ROWS:
                return (design.shift(self.rows, lag)[:, None] + 1).astype(float)
            case Call("exists", (Number(depth),)):
                return (design.earlier(self.rows, lag + int(depth)) >= 0)[:, None].astype(float)
            case Call(function, (Name(carried), Number(back))) if function == FOLLOWS:
                needed = back + design.structure.carried[carried].history
                return (design.unbroken[design.shift(self.rows, lag), None] >= needed).astype(float)
            case Call("lag"):
                inner, steps, fill = lag_parts(node)
                exists = design.earlier(self.rows, lag + steps + design.structure.facts(inner).history) >= 0
                otherwise = self.value(fill, lag) if fill else np.nan
                return np.where(exists[:, None], self.value(inner, lag + steps), otherwise)
            case Call(function) if function == ENTRY:
                array, position = entry_parts(node)
                return self.value(array, lag)[position]
            case Call(function) if function in BASES:
                return self._basis_column(node, lag)
        assert isinstance(node, Call)
        if design.structure.facts(node).unknowns:
            return self._summary(node)
        return np.full((1, 1), design.encoding.learnt[unparse(node)][0])

    def _basis_column(self, node: Call, lag: int) -> Floats:
        basis = read_basis(node, _HERE)
        assert basis.column is not None
        if (key := (basis.key, lag)) not in self._bases:
            inputs = [self.value(each, lag) for each in basis.inputs]
            self._bases[key] = basis.apply(inputs, self.design.encoding.learnt[basis.key])
        return self._bases[key][basis.column - 1]

    def _name(self, name: str, lag: int) -> Floats:
        structure, rows = self.design.structure, self.design.shift(self.rows, lag)
        if definition := structure.definitions.get(name):
            if not definition.function:
                return self.value(definition.value, lag)
            arguments = [self.value(each, lag) for each in listed(definition.value)]
            return definition.function.compute(np.array(np.broadcast_arrays(*arguments)))
        if name in structure.parameters or name in structure.states or name in structure.carried:
            assert self.unknowns is not None
            return self.unknowns.value(name, self.design.gather(self.rows, Gather(lag)))
        observed = self.design.numbers(name)[rows, None]
        if self.simulated and name in self.simulated.values and (self.simulated.feedback or not lag):
            slots = self.simulated.slots[rows]
            return np.where(slots[:, None] >= 0, self.simulated.values[name][slots], observed)
        return observed

    def _summary(self, node: Name | Call) -> Floats:
        if (key := (node, self._novel)) not in self._summaries:
            self._summaries[key] = self._level(node) if isinstance(node, Name) else self._reduce(node)
        return self._summaries[key]

    def _level(self, name: Name) -> Floats:
        level = name.index[0]
        assert self.unknowns is not None and isinstance(level, Text)
        site = self.design.sites_by_label(self.design.structure.index_of(name.id)).get(level.value)
        if site is None:
            frame = replace(self, rows=self.rows[:1], unknowns=self.unknowns.novel(), simulated=None, _novel=True)
            return frame.value(Name(name.id))
        return replace(self, rows=np.array([site]), simulated=None).value(Name(name.id))

    def _reduce(self, node: Call) -> Floats:
        """A reduction of parameters runs over their levels, or over the training rows if it reads a column too."""
        assert self.unknowns is not None
        structure, rows = self.design.structure, self.unknowns.rows
        facts, first = structure.facts(node.args[0]), node.args[0]
        if isinstance(first, Name) and structure.index_of(first.id):
            rows = self.design.representatives(structure.index_of(first.id), rows)
            first = Name(first.id) if is_read_through(first) else first
        elif not facts.columns and facts.unknowns <= structure.parameters.keys():
            index = tuple(item for name in sorted(facts.unknowns) for item in structure.index_of(name))
            rows = self.design.representatives(index, rows)
        return reduce_rows(node, replace(self, rows=rows, simulated=None).value(first), len(rows))
