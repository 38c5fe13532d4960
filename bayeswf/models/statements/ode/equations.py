"""A model's differential equations as scalar graphs."""

from bayeswf.compiler.graph import Node, leaf
from bayeswf.core.records import record

TIME = leaf("time")
STATES = "(states)"  # the name of the block that solves them, whose outputs are the states in their written order


@record
class Equations:
    """The rates as graphs of TIME and `states`, and of what is constant within a series."""

    states: tuple[Node, ...]
    initials: tuple[Node, ...]
    rates: tuple[Node, ...]
