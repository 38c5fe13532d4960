"""What is known of a field before sampling: where its levels lie, and whether its statement makes sense."""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing, nearest
from bayeswf.core.table import number_label
from bayeswf.language.syntax import Expr, Name, label
from bayeswf.models.statements.structure.axis import at_sites, rows_of
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import CHAINS
from bayeswf.models.statements.structure.structure import Parameter, Structure, columns_of, index_label

OFF_GRID = 0.15  # of a step, by which a time may miss a whole number of them: months and years differ in length
FIRST_KNOTS = 33  # for each input of a Gaussian process; on a line they halve its range five times


def learnt_key(name: str) -> str:
    """That of a field's numbers in `Encoding.learnt`."""
    return f"grid of {name}"


def positions(design: Design, item: Expr, sites: Ints) -> Floats:
    """The number that each site has in one item of an index."""
    if (key := ("positions", item)) not in design.remembered:
        rows = np.arange(len(design.table))
        design.remembered[key] = np.array([design.column(column, rows) for column in columns_of(item)])
    return at_sites(design.remembered[key], sites)


def learn(design: Design) -> dict[str, Sequence[float]]:
    """A chain's first time and its step, and the number of a Gaussian process's knots.

    The times are those of the whole table, so that the fits to all its parts are of one model.
    """
    learnt: dict[str, Sequence[float]] = {}
    for parameter in design.structure.fields.values():
        if parameter.law.name in CHAINS:
            sites = design.in_each_view(parameter.index, np.arange(len(design.table))).ravel()
            times = np.unique(positions(design, parameter.index[-1], sites))
            times = times[np.isfinite(times)]
            step = _step(times, parameter) if parameter.law.name == "ar1" else 1.0
            learnt[learnt_key(parameter.name)] = [float(times[0]), step]
        elif parameter.law.name == "gp":
            learnt[learnt_key(parameter.name)] = [float(FIRST_KNOTS * len(parameter.index))]
    return learnt


def _step(times: Floats, parameter: Parameter) -> float:
    """The usual gap between neighbours, or else the largest whole number that divides all the gaps."""
    gaps, since = np.diff(times), times - times[0]
    if not len(gaps):
        return 1.0
    usual = gaps[gaps <= (1 + OFF_GRID) * gaps.min()].mean()
    step = since[-1] / np.rint(gaps / usual).sum()
    misses = np.abs(since / step - np.rint(since / step))
    is_whole = bool((gaps == np.rint(gaps)).all())
    if misses.max() < OFF_GRID and (not is_whole or gaps.min() >= 1 / OFF_GRID or not misses.any()):
        return float(step)
    if is_whole:
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    raise InputError(
        f"ar1() moves in equal steps, and the values of {index_label(parameter.index[-1])} do not: neighbours lie "
        f"from {number_label(round(gaps.min(), 6))} to {number_label(round(gaps.max(), 6))} apart.",
        parameter.place,
        "Round them to whole steps, or use random_walk() or gp(), which take any gaps.",
    )


def check_inputs(design: Design) -> None:
    """A field lies along numbers, and no other field bears on its scales."""
    structure, table = design.structure, design.table
    for parameter in structure.fields.values():
        for column in (column for item in parameter.numeric_items for column in columns_of(item)):
            if isinstance(column, Name) and column.id in table and table.column(column.id).numbers is None:
                raise InputError(
                    f"{parameter.law.name}() needs to know how far apart the levels of '{parameter.name}' lie, "
                    f"and the column '{column.id}' holds labels.",
                    parameter.place,
                    "Index it by a column of numbers or dates.",
                )
        if others := ancestors(structure, parameter.name) & structure.fields.keys():
            cause = f"The prior of '{parameter.name}' depends on '{min(others)}', and both have linked levels."
            raise InputError(cause, parameter.place, "Combine the two in the likelihood.")


def ancestors(structure: Structure, name: str) -> set[str]:
    """The parameters that one's prior reads, directly or through others."""
    found, pending = set[str](), [name]
    while pending:
        parents = structure.facts(*structure.parameters[pending.pop()].law.expressions()).unknowns - found
        found |= parents
        pending += parents
    return found


def holds_a_chain(structure: Structure, name: str) -> bool:
    """Whether the levels of some chain are nested in this parameter's."""
    chains = (each for each in structure.fields.values() if each.law.name in CHAINS)
    return any(set(structure.index_of(name)) <= set(each.index) for each in chains)


def check_known_labels(design: Design, rows: Ints) -> None:
    """Every level of these rows is in its file of covariances. A saved run has none at hand, and was checked."""
    for parameter in design.structure.fields.values():
        if known := design.structure.covariances.get(parameter.law.option):
            sites = design.representatives(parameter.index, rows)
            labels = design.labels(parameter.index, sites)
            if len(lacking := np.flatnonzero(known.find(labels) < 0)):
                raise InputError(
                    f"{parameter.law.option} has no row for {listing([repr(labels[at]) for at in lacking])}.",
                    design.table.place(rows_of(sites)[lacking[0]], label(columns_of(parameter.index[0])[0])),
                    nearest(labels[lacking[0]], known.labels),
                )
