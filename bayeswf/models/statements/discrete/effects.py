"""A unit's own continuous effects, where summing out a discrete parameter makes one term of all its rows."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeswf.compiler.graph import Node
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.statements.discrete.scores import SummedOut
from bayeswf.models.statements.effects import UnitEffects
from bayeswf.models.statements.values import Values
from bayeswf.stats.integrand import lay_out


class SummedEffects(UnitEffects):
    """The first row's term is the likelihood of them all, and those of the others are 0."""

    @cached_property
    def touches(self) -> Ints:
        moves = (super().touches == np.arange(len(self.names))[:, None, None]).any(axis=2)
        moves[:, : len(self.rows)] = True
        return lay_out(moves)

    @cached_property
    def _rows_read(self) -> Ints:
        return np.concatenate([self.rows, SummedOut(self.sample).peers(self.rows)])

    def _log_lik(self, moved: Values, fixed: Mapping[Node, Floats]) -> Floats:
        terms = np.zeros((len(self.rows), moved.size))
        terms[0] = SummedOut(moved).joint_log_lik(self.rows)
        return terms
