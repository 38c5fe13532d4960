"""Which cell of the table each observed number stands for, and on what scale."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.core.table import Column, Table
from bayeswf.language.distributions import template
from bayeswf.language.syntax import Name, Number
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.leaves import straight_line
from bayeswf.models.pymc.outline import as_observed
from bayeswf.models.response import ResponseScale

RECOGNISED = ("y", "log(y)", "sqrt(y)", "log1p(y)", "logit(y)")  # each may then be shifted and scaled
PRECISION = 1e-6  # of the largest observed number, which may have passed through 32 bits...
SHARE_OF_RANGE = 1e-4  # ...and of their range, lest a large offset hide a curve


@record(eq=False)
class Observation:
    """The flat `elements` of an observed variable hold the response of these `rows`, on the scale `scale`.

    That is `curve`, shifted and scaled. The function takes them from the column `read`, which is another than the
    response where the file has, say, its logarithm ready.
    """

    variable: str
    elements: Ints
    rows: Ints
    curve: ResponseScale
    scale: ResponseScale
    read: str

    @property
    def response(self) -> str:
        return self.scale.column


def numbered(table: Table, responses: Sequence[str]) -> Table:
    """The table with the positions of labels in place of any responses that are text."""
    return table.with_columns({name: Column(as_observed(table.column(name))) for name in responses})


def observe(
    caller: Caller, graph: Graph, declared: ResponseScale | None, preferred: Sequence[str], optional: bool = False
) -> list[Observation]:
    """For each observed variable. If one is `optional`, it is left out unless it reads one of the `preferred`."""
    preferred = [declared.column] if declared else preferred
    found = []
    for name in graph.observed:
        finder = _Finder(caller, graph, name, declared)
        parts = [finder.as_preferred(part, preferred) for part in finder.parts(preferred)]
        is_wanted = any(part.response in preferred for part in parts)
        if (optional or declared) and not is_wanted and not any(map(finder.follows, preferred)):
            continue
        if sum(len(part.rows) for part in parts) < graph.observed[name].size:
            raise _unknown(caller, name, declared)
        found += parts
    if declared and graph.observed and not found:
        raise _unknown(caller, next(iter(graph.observed)), declared)
    for response in {each.response for each in found}:
        own = [each for each in found if each.response == response]
        if np.bincount(np.concatenate([each.rows for each in own])).max() > 1:
            names = listing(dict.fromkeys(each.variable for each in own))
            cause = f"Some cells of '{response}' are observed more than once, by {names}, so they would count twice."
            raise InputError(cause, caller.source.place, "Keep one likelihood for each response.")
    return found


def observe_again(caller: Caller, graph: Graph, earlier: Sequence[Observation]) -> list[Observation]:
    """On a table with more rows, which the function may put anywhere. Raises ValueError if it does something else.

    Their values alone show where they are if no two are equal.
    """
    found = []
    for each in earlier:
        finder = _Finder(caller, graph, each.variable, None)
        added = as_observed(caller.table.column(each.read))[each.rows.max() + 1 :]
        is_plain = graph.observed[each.variable].size == len(caller.order) and len(np.unique(added)) == len(added)
        layouts = chain([(np.arange(len(caller.order)), caller.order)] if is_plain else [], finder.traced(each.read))
        fitted = (finder.fitted(each.curve, *layout, each.read) for layout in layouts)
        if (observation := next(filter(None, fitted), None)) is None:
            raise ValueError(f"'{each.variable}' no longer observes '{each.response}'")
        found.append(observation)
    return found


def rescaled(caller: Caller, graph: Graph, earlier: Sequence[Observation]) -> list[Observation]:
    """On the same table, with other centres and scales. Raises ValueError if more than those have changed."""
    found = [
        _Finder(caller, graph, each.variable, None).fitted(each.curve, each.elements, each.rows, each.read)
        for each in earlier
    ]
    if None in found:
        raise ValueError("the response is observed in another way")
    return list(filter(None, found))


def _unknown(caller: Caller, variable: str, declared: ResponseScale | None) -> InputError:
    what = f"are not {declared.text}" if declared else f"match no column of {caller.table.files[0]}"
    return InputError(
        f"The observed values of '{variable}' {what}, row for row, so its scores could not be compared.",
        declared.place if declared else caller.source.place,
        "Observe a column, or a shift, multiple, log or root of one. Write any other scale under `response`, "
        "as in `response: log(y + 5)`; that also says which of several observed variables is scored.",
    )


@record(eq=False)
class _Finder:
    caller: Caller
    graph: Graph
    variable: str
    declared: ResponseScale | None

    @property
    def _values(self) -> Floats:
        return self.graph.observed[self.variable].ravel()

    def parts(self, preferred: Sequence[str]) -> list[Observation]:
        """One for each column that the variable holds."""
        order, size = self.caller.order, len(self._values)
        names = [name for name in dict.fromkeys([*preferred, self.variable, *self.caller.columns]) if self._reads(name)]
        if size == len(order):
            in_order = [found for name in names if (found := self._recognised(name, np.arange(size), order))]
            if in_order:
                return [min(in_order, key=lambda each: (each.response not in preferred, not each.scale.is_raw))]
        parts, left = [], np.ones(size, dtype=bool)
        for name in names:
            recognised = (self._recognised(name, *layout) for layout in self.traced(name))
            if (found := next(filter(None, recognised), None)) and left[found.elements].all():
                parts.append(found)
                left[found.elements] = False
            if not left.any():
                break
        return parts

    def as_preferred(self, part: Observation, preferred: Sequence[str]) -> Observation:
        """As an observation of the response that was asked for, if the column that it reads is a scale of that."""
        if part.response in preferred:
            return part
        others = (self._recognised(name, part.elements, part.rows) for name in preferred)
        return replace(next(filter(None, others), part), read=part.read)

    def _reads(self, name: str) -> bool:
        return name in self.caller.columns

    def _curves(self, name: str) -> list[ResponseScale]:
        if self.declared and self.declared.column == name and not self.declared.is_raw:
            return [self.declared]
        forms = RECOGNISED if self.graph.model[self.variable].dtype.startswith("float") else RECOGNISED[:1]
        return [ResponseScale(name, template(form, {"y": Name(name)}), self.caller.source.place) for form in forms]

    def _recognised(self, name: str, elements: Ints, rows: Ints) -> Observation | None:
        return next(filter(None, (self.fitted(curve, elements, rows, name) for curve in self._curves(name))), None)

    def fitted(self, curve: ResponseScale, elements: Ints, rows: Ints, read: str) -> Observation | None:
        """The observation, if the elements are a shift and a multiple of the rows' responses on this scale."""
        given, values = curve.scored(numbered(self.caller.table, [curve.column]), rows), self._values[elements]
        if np.array_equal(given, values):
            return Observation(self.variable, elements, rows, curve, curve, read)
        if not np.isfinite(given).all() or not np.ptp(given):
            return None
        shift, factor = straight_line(given, values)
        tolerance = min(PRECISION * np.abs(values).max(), SHARE_OF_RANGE * np.ptp(values))
        if not factor or not np.abs(shift + factor * given - values).max() <= tolerance:
            return None
        target = template("a + b * y", {"a": Number(shift), "b": Number(factor), "y": curve.target})
        return Observation(self.variable, elements, rows, curve, replace(curve, target=target), read)

    def follows(self, name: str) -> bool:
        """Whether the observed values change with this column."""
        with probing():
            return self._reads(name) and bool(self._answer(name, 0).any())
        return True

    def traced(self, name: str) -> Iterator[tuple[Ints, Ints]]:
        """The elements that come from this column, and their rows: if they rise with it, and then if they fall.

        Each row's number is spelt out in the column, one binary digit in each call, and read off the elements.
        """
        count, answers = len(self.caller.table), list[Floats]()
        with probing():
            for digit in range(max(1, (count - 1).bit_length())):
                answers.append(self._answer(name, digit))
                if not answers[0].any() or not np.array_equal(answers[0] != 0, answers[-1] != 0):
                    return
            elements = np.flatnonzero(answers[0])
            for sign in (1, -1):
                rows = 2 ** np.arange(len(answers)) @ (np.array(answers)[:, elements] == sign)
                if rows.max() < count:
                    yield elements, rows

    def _answer(self, name: str, digit: int) -> Floats:
        """For each element, the sign of its change as the rows with this digit go from low to high, and others back."""
        column = self.caller.table.column(name)
        values, rows = as_observed(column), np.arange(len(column.missing))
        low, high, is_set = np.nanargmin(values), np.nanargmax(values), (rows >> digit) % 2 == 1
        found = []
        for donors in (np.where(is_set, high, low), np.where(is_set, low, high)):
            graph = self.caller.graph({name: column.take(np.where(column.missing, rows, donors))})
            found.append(graph.observed[self.variable].reshape(len(self._values)))
        return np.sign(found[0] - found[1])
