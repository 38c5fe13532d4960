"""From the draws of any adapter to the one form in which they are stored."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.protocols.fit import Fit, Variable
from bayeswf.core.protocols.model import Stored
from bayeswf.store.cache import digest
from bayeswf.store.names import INDEXED


def fit_of(draws: Stored) -> Fit:
    """Everything that is reported, unless the draws say how they are to be saved."""
    saving, model = draws.offers.saving, draws.model
    if saving:
        found = [variable for names, values in saving.blocks() for variable in variables(names, values)]
    else:
        parameters = draws.parameters()
        found = variables(list(parameters), np.array(list(parameters.values())))
    return Fit(
        variables=found,
        health=draws.health,
        sample_stats=draws.sample_stats,
        rows=draws.rows,
        encoding=draws.encoding,
        responses=tuple(model.responses),
        discrete=model.discrete,
        parameter_info=tuple(model.parameter_info),
        notes=saving.notes() if saving else {},
        sources=draws.offers.sources,
    )


def variables(names: Sequence[str], values: Floats) -> list[Variable]:
    """From a reported name for each row of `values`, which are not copied. `b[x]` has the label `x` in `b`."""
    parts = [INDEXED.fullmatch(name) for name in names]
    owners = [(part[1], True) if part else (name, False) for name, part in zip(names, parts, strict=True)]
    found, start = [], 0
    for (name, is_indexed), members in groupby(owners):
        span = slice(start, start + len(list(members)))
        labels = tuple(part[2] for part in parts[span] if part) if is_indexed else None
        found.append(Variable(name, labels, values[span]))
        start = span.stop
    return found


@np.errstate(all="ignore")
def fit_digest(fit: Fit) -> str:
    """The values count by their sums along each axis, which are ten times as quick as a hash of them all."""
    sums = [each.values.sum(axis=axis, dtype=np.float64) for each in fit.variables for axis in (0, 1)]
    described = (
        fit.health.model_dump_json(),
        fit.encoding,
        fit.notes,
        fit.sources,
        [each.names for each in fit.variables],
    )
    return digest(described, fit.rows, *sums, *fit.sample_stats.values())
