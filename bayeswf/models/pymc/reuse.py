"""How a user's function reads the responses, other than by observing them.

The function is called on tables with altered responses, and each model that it returns is evaluated at the real ones.
A term of the density that then changes has read a response a second time, whichever library did the reading.
"""

from collections.abc import Mapping
from dataclasses import replace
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
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.laws import given_values, laws_of
from bayeswf.models.pymc.outline import as_observed
from bayeswf.models.pymc.source import PythonSource
from bayeswf.models.pymc.summaries import Tape

SPREAD_ROWS = 12  # altered one at a time, at the cost of a call each, where the rows' terms read responses at all
UNALTERED_SHARE = 0.2  # of the rows: the earliest, whose terms are watched while the others' responses change
ROUNDING = 1e-8  # `cumsum(y) - y` moves a term by less than this share when its own y changes
_TRIALS_FIRST = ("binomial", "beta_binomial")  # the distributions whose first parameter is a number of trials

type Changes = dict[str, Bools]  # by variable: for each row if it has a term for each, else one truth value


@record
class Reuse:
    """`readers` names the variables and Potentials that read a response of another row, or a summary of them all.

    Those in `by_row` have a term for each row. With `only_earlier`, all read only earlier rows, up to `reach` back.
    With `own_row`, a row's law reads one of its own responses, as a predictor of another or as a censored row's bound.
    `failures` are the columns that add up with a response to a binomial's trials.
    """

    readers: tuple[str, ...]
    by_row: tuple[str, ...]
    only_earlier: bool
    reach: int
    own_row: bool
    failures: tuple[str, ...]


def find_reuse(built: Built, name: str) -> tuple[Reuse, Reuse]:
    """What reads the responses, and what still does once their summaries are fixed, as they are in a refit.

    A row that helps to predict itself is an InputError.
    """
    caller, kept = replace(built.caller, tape=Tape()), built.kept_summaries
    found = _find(built, caller, name)
    return found, _find(built, replace(caller, tape=kept), name) if found.readers and kept else found


def taught_by_responses(built: Built, tape: Tape) -> tuple[str, ...]:
    """The terms that later rows' responses move, with the summaries on `tape` fixed. A lag is not among them.

    Most rows are altered at once, since no one row need sway a choice, such as that of the best predictor.
    """
    found, rng = dict[str, None](), np.random.default_rng(0)
    for column, variable in {each.read: each.variable for each in built.likelihood.observations}.items():
        probe = _Probe(built, replace(built.caller, tape=tape), variable, column)
        is_later = probe.times > np.quantile(probe.times, UNALTERED_SHARE)
        later = np.flatnonzero(is_later)
        for donors in (rng.integers(len(is_later), size=len(later)), probe.opposites[later]):
            for reader, changed in (probe.changes(dict(zip(later, donors, strict=True))) or {}).items():
                if (changed[~is_later] if changed.ndim else changed).any():
                    found[reader] = None
    return tuple(found)


def _find(built: Built, caller: Caller, name: str) -> Reuse:
    graph, table, observations = built.graph, caller.table, built.likelihood.observations
    readers, only_earlier, reach, own_row, failures = dict[str, bool](), True, 0, False, list[str]()
    observed = {(each.variable, each.read) for each in observations}
    feeds = {column: set[str]() for _, column in observed}
    for variable, column in observed:
        feeds[column] |= _fed_by(variable, graph, observed - {(variable, each) for each in feeds}) - {column}
    turns = np.argsort(table.time_order)  # each row's place in its series, give or take the series' start
    for column, variable in {each.read: each.variable for each in observations}.items():
        probe = _Probe(built, caller, variable, column)
        failures += probe.failures
        own_row |= probe.moves_bounds()
        for row in probe.telling_rows():
            changes = probe.changes({row: probe.opposites[row]}) or {}
            for reader, changed in changes.items():
                fed = _fed_by(reader, graph, observed) if changed.ndim and changed[row] else set()
                if fed and probe.reads_own_row(reader, row, changed):
                    feeds[column] |= fed
                    _refuse_cycle(feeds, caller.source, name, reader, table.describe([row])[0])
                    changed[row] = False
                if changed.any():
                    readers[reader] = bool(changed.ndim)
                    only_earlier &= bool(changed.ndim and (probe.times[changed] > probe.times[row]).all())
                    if changed.ndim:
                        alike = changed & (table.series_codes == table.series_codes[row])
                        reach = max(reach, 1, int(turns[alike].max(initial=0) - turns[row]))
    names = tuple(each for each in graph.factors if each in readers)
    by_row = tuple(each for each in names if readers[each])
    return Reuse(names, by_row, only_earlier, reach, own_row or any(feeds.values()), tuple(failures))


def _fed_by(name: str, graph: Graph, observed: set[tuple[str, str]]) -> set[str]:
    """Of these variables with their columns, the columns whose variable is the one named or depends on it."""
    model = graph.model
    return {column for variable, column in observed if model[name] in ancestors([model[variable]])}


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


@record(eq=False)
class _Probe:
    """Alters one response, whose observed variable is `variable`."""

    built: Built
    caller: Caller
    variable: str
    column: str

    @property
    def table(self) -> Table:
        return self.caller.table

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
        unaltered = self._unaltered
        with probing():
            altered = self._terms(self._altered(donors))
            return {name: self._by_row(name, terms, altered[name]) for name, terms in unaltered.items()}
        return None

    def moves_bounds(self) -> bool:
        """Whether the bounds of a censored response are read from it."""
        if not isinstance(self.built.graph.model[self.variable].owner.op, CensoredRV):
            return False
        with probing():
            bounds = []
            for graph in (self.built.graph, self._altered(dict(enumerate(self.opposites)))):
                inputs = given_values(graph.model, graph.model[self.variable]).owner.inputs[1:3]
                bounds.append(graph.at(graph.flat(inputs), graph.start))
            return not all(map(np.array_equal, *bounds))
        return True

    def _altered(self, donors: Mapping[int, int]) -> Graph:
        rows = np.arange(len(self.table))
        rows[list(donors)] = list(donors.values())
        columns = {self.column: self.table.column(self.column).take(rows)}
        columns |= {name: Column(self.table.numbers(name) + self.values - self.values[rows]) for name in self.failures}
        return self.caller.graph(columns, twin=self.built.graph)

    @cached_property
    def _unaltered(self) -> dict[str, list[Floats]]:
        with self.caller.source.forming_density():
            return self._terms(self.built.graph)

    def _terms(self, graph: Graph) -> dict[str, list[Floats]]:
        """Each term of the density, at one point and at the real responses; one for each law of a response.

        A censored row's bound is its recorded value by right, so censoring is left out.
        """
        model, observed = graph.model, self.built.graph.observed
        real = {rv: _constant_like(rv, observed[rv.name]) for rv in model.observed_RVs}
        given = {"rvs_to_values": model.rvs_to_values | real, "rvs_to_transforms": model.rvs_to_transforms}
        whole = zip(model.basic_RVs, transformed_conditional_logp(model.basic_RVs, **given), strict=True)
        terms = {rv.name: [term] for rv, term in whole}
        others = {potential.name: [potential] for potential in model.potentials}
        for name in self.built.likelihood.variables:
            laws, values = laws_of(graph, name), observed[name].ravel()
            if isinstance(model[name].owner.op, CensoredRV):
                others[name] = [pm.logp(model[name].owner.inputs[0], real[model[name]])]
            elif not laws[0].is_whole:
                others[name] = [pm.logp(law.random, values[law.elements]) for law in laws]
        terms |= {name: replace_rvs_by_values(parts, **given) for name, parts in others.items()}
        flat = graph.log_densities([part for parts in terms.values() for part in parts])
        found = iter(graph.at(flat, self.built.graph.trial_point))
        return {name: [next(found) for _ in parts] for name, parts in terms.items()}

    def _by_row(self, name: str, before: list[Floats], after: list[Floats]) -> Bools:
        """Which rows' terms have moved or, if the terms do not belong to rows, whether any has."""
        pairs = zip(before, after, strict=True)
        moved = [~np.isclose(old, new, rtol=ROUNDING, atol=ROUNDING, equal_nan=True) for old, new in pairs]
        likelihood, rows = self.built.likelihood, len(self.table)
        if name not in likelihood.variables:
            return moved[0].reshape(rows, -1).any(axis=1) if moved[0].shape[:1] == (rows,) else np.array(moved[0].any())
        found = np.zeros(rows, dtype=bool)
        for law, own in zip((law for law in likelihood.laws if law.variable == name), moved, strict=True):
            if (layouts := likelihood.places_of_terms(law, own.shape)) is None:
                return np.array(any(each.any() for each in moved))
            for places in layouts:
                found |= (places >= 0) & own.ravel()[places]
        return found

    @cached_property
    def failures(self) -> list[str]:
        """The columns that add up with the response to a binomial's trials, which are to stay as they are."""
        graph, model = self.built.graph, self.built.graph.model
        nodes = (each.owner for each in ancestors([model[self.variable]], blockers=model.free_RVs) if each.owner)
        counts = [node.op.dist_params(node)[0] for node in nodes if getattr(node.op, "name", "") in _TRIALS_FIRST]
        if not counts:
            return []
        (trials,) = graph.at(graph.flat(model.replace_rvs_by_values(counts[:1])), graph.start)
        if np.size(trials) not in (1, len(self.table)):
            return []
        others = (name for name in self.caller.columns if name != self.column)
        return [
            name for name in others if np.all(as_observed(self.table.column(name)) + self.values == np.ravel(trials))
        ]


def _constant_like(rv: Variable, values: Floats) -> Variable:
    constant = pt.constant(values.astype(rv.dtype))
    return rv.type.filter_variable(constant) if hasattr(rv.type, "dims") else constant
