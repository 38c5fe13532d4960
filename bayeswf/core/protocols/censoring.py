"""The kinds of censoring, and the range that a censored row stands for."""

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.protocols.model import Model

LEFT, RIGHT, INTERVAL = -1, 1, 2  # brms's codes for the kinds of censoring


def censored_range(model: Model, rows: Ints, response: str) -> tuple[Floats, Floats]:
    """The least and the greatest value that each row of a censored response may stand for."""
    values, kinds = model.observed(rows)[response], model.censored(rows)[response]
    ends = model.interval_ends(rows).get(response, values)
    first_inside = np.floor(values) + 1 if response in model.discrete else values  # an interval is open on the left
    low = np.select([kinds == LEFT, kinds == INTERVAL], [-np.inf, first_inside], values)
    return low, np.select([kinds == RIGHT, kinds == INTERVAL], [np.inf, ends], values)
