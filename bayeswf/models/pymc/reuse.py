"""How a user's function reads the responses, other than by observing them.

The function is called on tables with altered responses, and each model that it returns is evaluated at the real ones.
A term of the density that then changes has read a response a second time, whichever library did the reading.
"""

import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayeswf.core.arrays import Bools, Floats, Ints, evenly_spaced
from bayeswf.core.errors import InputError, listing
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.outline import as_observed
from bayeswf.models.pymc.rows import checked_by_row
from bayeswf.models.pymc.source import PythonSource
from bayeswf.workflow.tables.data import as_frame

SPREAD_ROWS = 12  # altered one at a time, at the cost of a call each, where the rows' terms read responses at all
ROUNDING = 1e-8  # `cumsum(y) - y` moves a term by less than this share when its own y changes
_TRIALS_FIRST = ("binomial", "beta_binomial")  # the distributions whose first parameter is a number of trials

type Changes = dict[str, Bools]  # by variable: for each row if it has a term for each, else one truth value


@dataclass(frozen=True)
class Reuse:
    """`readers` names the variables and Potentials that read a response of another row, or a summary of them all."""

    readers: tuple[str, ...]
    only_earlier: bool


def find_reuse(source: PythonSource, table: Table, graph: Graph, responses: Mapping[str, str], name: str) -> Reuse:
    """`responses` gives each observed variable's column. A row that helps to predict itself is an InputError."""
    readers, only_earlier = set[str](), table.time is not None
    feeds = {column: _fed_by(variable, graph, responses) - {column} for variable, column in responses.items()}
    for variable, column in responses.items():
        probe = _Probe(source, table, graph, variable, column)
        for row in probe.telling_rows():
            changes = probe.changes({row: probe.opposites[row]}) or {}
            for reader, changed in changes.items():
                if changed.ndim and changed[row] and probe.reads_own_row(reader, row, changed):
                    feeds[column] |= _fed_by(reader, graph, responses)
                    _refuse_cycle(feeds, source, name, reader, table.describe([row])[0])
                    changed[row] = False
                if changed.any():
                    readers.add(reader)
                    only_earlier &= bool(changed.ndim and (probe.times[changed] > probe.times[row]).all())
    return Reuse(tuple(each for each in graph.factors if each in readers), only_earlier)


def _fed_by(name: str, graph: Graph, responses: Mapping[str, str]) -> set[str]:
    """The responses that this variable observes, or whose distribution depends on it."""
    model = graph.model
    return {column for observed, column in responses.items() if model[name] in ancestors([model[observed]])}


def _refuse_cycle(feeds: Mapping[str, set[str]], source: PythonSource, name: str, reader: str, row: str) -> None:
    """One response may predict another of its row, as long as none comes back to itself."""
    try:
        TopologicalSorter(feeds).prepare()
    except CycleError as error:
        columns = listing(dict.fromkeys(error.args[1]))
        raise InputError(
            f"In the model '{name}', a row's own {columns} helps to predict that row: it reaches the distribution of "
            f"'{reader}' at {row}. No score of such a model is a prediction.",
            source.place,
            "Let each row read earlier responses only: shift before you roll, as in y.shift(1).rolling(3).mean(), "
            "and fill the first rows with a number.",
        ) from None


@dataclass(frozen=True, eq=False)
class _Probe:
    """Alters one response, whose observed variable is `variable`."""

    source: PythonSource
    table: Table
    graph: Graph
    variable: str
    column: str

    @cached_property
    def values(self) -> Floats:
        return as_observed(self.table.column(self.column))

    @cached_property
    def times(self) -> Floats:
        return self.table.numbers(self.table.time) if self.table.time else np.arange(float(len(self.table)))

    @cached_property
    def opposites(self) -> Ints:
        """For each row, the row that holds the extreme farther from its value."""
        is_low = self.values - self.values.min() < self.values.max() - self.values
        return np.where(is_low, self.values.argmax(), self.values.argmin())

    def telling_rows(self) -> list[int]:
        """The extremes, which move any summary. If rows' terms move with all responses, rows spread over those too."""
        rows = [int(self.values.argmax()), int(self.values.argmin())]
        changes = self.changes(dict(enumerate(self.opposites)))
        suspect = np.full(len(self.table), changes is None)  # where the function cannot cope, any row might tell
        for changed in (changes or {}).values():
            if changed.ndim:
                suspect |= changed
        order = np.argsort(self.times, kind="stable")
        suspects = order[suspect[order]]
        if len(suspects):
            spread = evenly_spaced(len(suspects), SPREAD_ROWS)
            rows += [*suspects[spread].tolist(), int(order[0]), int(order[-1])]
        return list(dict.fromkeys(rows))

    def reads_own_row(self, reader: str, row: int, changed: Bools) -> bool:
        """Whether a term that moves with its row's response reads more than a summary of the column, like its mean.

        A swap leaves every such summary as it was. The partner is a later row, which an honest lag does not read.
        """
        if np.count_nonzero(changed) == 1 and self.times[row] > self.times.min():
            return True
        gaps = np.where(self.times > self.times[row], np.abs(self.values - self.values[row]), 0)
        if not gaps.any():
            return False
        partner = int(gaps.argmax())
        swapped = self.changes({row: partner, partner: row})
        return swapped is None or bool(swapped[reader][row])

    def changes(self, donors: Mapping[int, int]) -> Changes | None:
        """The terms that move when these rows take the responses of others; None if the function cannot cope."""
        rows = np.arange(len(self.table))
        rows[list(donors)] = list(donors.values())
        columns = {self.column: self.table.column(self.column).take(rows)}
        columns |= {name: Column(self.table.numbers(name) + self.values - self.values[rows]) for name in self._failures}
        unaltered = self._unaltered
        with warnings.catch_warnings(action="ignore"):
            try:
                model = self.source.call(as_frame(self.table.with_columns(columns)), io.StringIO())
                with self.source.running(""):
                    return _compared(unaltered, self._terms(Graph(model, len(rows))), len(rows))
            except InputError:
                return None

    @cached_property
    def _unaltered(self) -> dict[str, Floats]:
        with self.source.forming_density():
            return self._terms(self.graph)

    def _terms(self, graph: Graph) -> dict[str, Floats]:
        """Each term of the density, at one point and at the real responses.

        A censored row's bound is its recorded value by right, so censoring is left out.
        """
        model = graph.model
        real = {rv: _constant_like(rv, self.graph.observed[rv.name]) for rv in model.observed_RVs}
        given = {"rvs_to_values": model.rvs_to_values | real, "rvs_to_transforms": model.rvs_to_transforms}
        terms = dict(zip(model.basic_RVs, transformed_conditional_logp(model.basic_RVs, **given), strict=True))
        others = {rv: pm.logp(rv.owner.inputs[0], real[rv]) for rv in real if isinstance(rv.owner.op, CensoredRV)}
        others |= {potential: potential for potential in model.potentials}
        terms |= zip(others, replace_rvs_by_values(list(others.values()), **given), strict=True)
        start = self.graph.start
        point = start + np.random.default_rng(0).uniform(-0.1, 0.1, len(start))
        found = graph.at([checked_by_row(term, graph.has_rows) for term in graph.flat(list(terms.values()))], point)
        return {variable.name: values for variable, values in zip(terms, found, strict=True)}

    @cached_property
    def _failures(self) -> list[str]:
        """The columns that add up with the response to a binomial's trials, which are to stay as they are."""
        model, graph = self.graph.model, self.graph
        nodes = (each.owner for each in ancestors([model[self.variable]], blockers=model.free_RVs) if each.owner)
        counts = [node.op.dist_params(node)[0] for node in nodes if getattr(node.op, "name", "") in _TRIALS_FIRST]
        if not counts:
            return []
        trials = graph.at(graph.flat(model.replace_rvs_by_values(counts[:1]))[0], graph.start)
        others = {name: column for name, column in self.table.columns.items() if name != self.column}
        return [name for name, column in others.items() if np.all(as_observed(column) + self.values == trials)]


def _compared(before: Mapping[str, Floats], after: Mapping[str, Floats], rows: int) -> Changes:
    changes = {}
    for name, terms in before.items():
        moved = ~np.isclose(terms, after[name], rtol=ROUNDING, atol=ROUNDING, equal_nan=True)
        by_row = moved.shape[:1] == (rows,)
        changes[name] = np.asarray(moved.reshape(rows, -1).any(axis=1) if by_row else moved.any())
    return changes


def _constant_like(rv: Variable, values: Floats) -> Variable:
    constant = pt.constant(values.astype(rv.dtype))
    return rv.type.filter_variable(constant) if hasattr(rv.type, "dims") else constant
