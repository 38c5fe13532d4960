"""A model's table with simulated responses in place of the real ones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.censoring import INTERVAL, LEFT, RIGHT, censored_kinds, censored_range
from bayeswf.core.protocols.model import Model
from bayeswf.core.table import Column
from bayeswf.language.syntax import Name
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.structure import Likelihood
from bayeswf.models.statements.structure.trials import failure_columns

FLAG_KINDS = (RIGHT, LEFT, INTERVAL)  # in the order of `Likelihood.flags`


def fake_columns(
    model: Model, design: Design, rows: Ints, values: Mapping[str, Floats]
) -> tuple[dict[str, Column], tuple[Likelihood, ...]]:
    """The columns that change, and the likelihoods, whose censoring now reads new columns of flags.

    A row that was censored stays so if its new value lies in the range that it stood for.
    """
    censored = censored_kinds(model, rows)
    columns: dict[str, Column] = {}
    likelihoods = []
    for likelihood in design.structure.likelihoods:
        name = likelihood.response
        numbers = design.numbers(name).copy()
        real = numbers[rows]
        fake = values.get(name, real)
        if name in censored:
            low, high = censored_range(model, rows, name)
            kinds = np.zeros(len(numbers), dtype=np.int64)
            kinds[rows] = np.where((low <= fake) & (fake <= high), censored[name], 0)
            fake = np.where(kinds[rows] != 0, real, fake)
            likelihood, flags = _censored_as(likelihood, kinds)
            columns |= flags
        if failed := failure_columns(likelihood):  # the trials stay as they were
            failures = design.numbers(failed[0]).copy()
            failures[rows] += real - fake
            columns[failed[0]] = Column(failures)
        numbers[rows] = fake
        columns[name] = _response_column(numbers, model.categories.get(name))
        likelihoods.append(likelihood)
    return columns, tuple(likelihoods)


def _response_column(numbers: Floats, categories: tuple[str, ...] | None) -> Column:
    if categories is None:
        return Column(numbers)
    labels = np.array([*categories, ""])  # the last is that of a missing value
    return Column(text=labels[np.nan_to_num(numbers, nan=-1).astype(np.int64)], levels=categories)


def _censored_as(likelihood: Likelihood, kinds: Ints) -> tuple[Likelihood, dict[str, Column]]:
    """The likelihood with flags that read new columns, and those columns."""
    flags = {kind: Name(f"{likelihood.response} (censored {kind})") for kind in FLAG_KINDS}
    changed = replace(
        likelihood,
        censored=likelihood.censored and flags[RIGHT],
        left_censored=likelihood.left_censored and flags[LEFT],
        interval_censored=likelihood.interval_censored and flags[INTERVAL],
    )
    return changed, {flag.id: Column((kinds == kind).astype(float)) for kind, flag in flags.items()}
