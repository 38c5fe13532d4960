"""The kinds of censoring, and the range that a censored row stands for."""

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.model import Model

LEFT, RIGHT, INTERVAL = -1, 1, 2  # brms's codes for the kinds of censoring


def censored_kinds(model: Model, rows: Ints) -> dict[str, Ints]:
    """By censored response, each row's kind or 0. Empty for a model that cannot tell its censoring."""
    censoring = model.offers.censoring
    return censoring.censored(rows) if censoring else {}


def interval_ends(model: Model, rows: Ints) -> dict[str, Floats]:
    censoring = model.offers.censoring
    return censoring.interval_ends(rows) if censoring else {}


def censored_range(model: Model, rows: Ints, response: str) -> tuple[Floats, Floats]:
    """The least and the greatest value that each row of a censored response may stand for."""
    values, kinds = model.observed(rows)[response], censored_kinds(model, rows)[response]
    ends = interval_ends(model, rows).get(response, values)
    first_inside = np.floor(values) + 1 if response in model.discrete else values  # an interval is open on the left
    low = np.select([kinds == LEFT, kinds == INTERVAL], [-np.inf, first_inside], values)
    return low, np.select([kinds == RIGHT, kinds == INTERVAL], [np.inf, ends], values)
