"""What can be refused only once the values of the discrete parameters are known."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.language.syntax import Expr, unparse
from bayeswf.models.statements.discrete.grid import Grid
from bayeswf.models.statements.structure.vectors import Vector
from bayeswf.models.statements.values import Values


def check_values(empty: Values, picks: Mapping[tuple[Vector, Expr], Place]) -> None:
    """There must be few enough, and each position in `picks` must lie in its vector at every one of them."""
    structure, rows = empty.design.structure, empty.rows
    sample = empty
    if structure.discrete:
        grid = Grid.of(empty)
        sample, sites = replace(empty, size=grid.count), empty.design.representatives(grid.summation.index, rows)
        sample = sample.with_levels({name: sample.levels_at(name, sites, each) for name, each in grid.values.items()})
    for (vector, position), place in picks.items():
        subject = f"'{unparse(position)}' picks from the vector '{vector.name}'"
        if others := structure.facts(position).unknowns - structure.discrete.keys():
            cause = f"{subject}, and '{min(others)}' is not discrete."
            raise InputError(cause, place, "Give it a prior such as categorical(w).")
        values = np.unique(empty.design.at(rows, sample).value(position))
        if len(outside := np.setdiff1d(values, np.arange(1, vector.size + 1))):
            cause = f"{subject}, whose positions are 1 to {vector.size}, and it can be {outside[0]:g}."
            raise InputError(cause, place, "Shift it, as in mu[z + 1], or change the vector's length.")
