"""A model's differential equations as compiled functions: their rates, their sensitivities and their switches."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from llvmlite import ir

from bayeswf.compiler import jit
from bayeswf.compiler.array_function import ROUTINE
from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.emit import DOUBLE, LONG, POINTER, Writer
from bayeswf.compiler.graph import Node, depending, frontier, in_order, leaf, replaced
from bayeswf.core.arrays import Floats
from bayeswf.models.statements.ode.equations import STATES, TIME, Equations
from bayeswf.models.statements.ode.solver_layout import AdjointSlot
from bayeswf.models.statements.ode.switches import Switches, weighted_sum
from bayeswf.store.cache import digest

LOG_SCALE_DEPTH = 1e-280  # a state whose logarithm the likelihood takes matters until it underflows
REGROWTH_DEPTH = 1e-50  # one whose equation is not linear may grow back from a trough
_MAGNIFIES = {"log": 0, "sqrt": 0, "^": 0, "/": 1}  # the argument whose error counts for more as it nears 0
_FUNCTION = ir.FunctionType(ir.VoidType(), [DOUBLE, POINTER, POINTER, POINTER])  # time, state, arguments, result


class System:
    """`arguments` are what each series' solve needs: the initial values, then all that is constant in the rates.

    `directions` are the places of the unknown ones. How `log_lik` reads a state decides how closely it is followed.
    """

    def __init__(self, equations: Equations, log_lik: Node) -> None:
        self.states = equations.states
        moving = depending(equations.rates, self._moves)
        inputs = frontier(equations.rates, lambda node: node not in moving)
        self.arguments = [*equations.initials, *inputs]
        self.directions = [k for k, argument in enumerate(self.arguments) if argument.unknown]
        self._leaves = [leaf("argument", k) for k in range(len(self.arguments))]
        self._rates = replaced(equations.rates, dict(zip(inputs, self._leaves[len(self.states) :], strict=True)))
        self.switches = Switches(self._rates, self.states)
        self.depths = self._depths_to_follow(log_lik)
        self.key = digest(self.directions, self.depths, *(rate.key for rate in self._rates))

    def _moves(self, node: Node) -> bool:
        return node == TIME or node in self.states

    def _depths_to_follow(self, log_lik: Node) -> Floats:
        """For each state, the share of its peak down to which the solver holds its relative error."""
        magnified = [node.args[_MAGNIFIES[node.op]] for node in in_order([log_lik]) if node.op in _MAGNIFIES]
        outputs = [node.tag for node in in_order(magnified) if node.op == "output"]
        on_log_scale = {output.position for output in outputs if output.block == STATES}
        depths = np.ones(len(self.states))
        for position, rate in enumerate(self._rates):
            if position in on_log_scale:
                depths[position] = LOG_SCALE_DEPTH
            elif depending(gradient(rate, self.states), self._moves):
                depths[position] = REGROWTH_DEPTH
        return depths

    def address(self, function: str) -> int:
        return self._library.address(function)

    @cached_property
    def _library(self) -> jit.Library:
        return jit.load("equations", self.key, self._source)

    def _source(self) -> str:
        """The functions that `Slot` lists, and the adjoint. `augmented` is the rates of the state and its slopes."""
        switches, module = self.switches, ir.Module()
        following = [leaf("following", k) for k in range(len(switches.modes))]
        until, highs = leaf("until"), [leaf("high", k) for k in range(len(self.states))]
        jacobian = [gradient(rate, self.states) for rate in switches.rates]
        forcing = [gradient(rate, [self._leaves[k] for k in self.directions]) for rate in switches.rates]
        vector, augmented, delays = [*self.states], [*switches.rates], []
        for direction, argument in enumerate(self.directions):
            slopes = [leaf("slope", (direction, k)) for k in range(len(self.states))]
            vector += slopes
            delays.append(switches.delay(following, slopes, self._leaves[argument]))
            for row, force in zip(jacobian, forcing, strict=True):
                augmented.append(weighted_sum(force[direction], slopes, row))
        functions = {"rates": switches.rates, "augmented": augmented, "jacobian": [x for row in jacobian for x in row]}
        if switches.modes:
            may_change = [switches.may_change(until, highs)]
            functions |= {"next_modes": switches.next_modes(), "may_change": may_change, "delays": delays}
        inputs = [*self._leaves, *switches.modes, *following, until, *highs]
        for name, roots in functions.items():
            _write_function(Writer(module, name, _FUNCTION), roots, vector, inputs)
        _write_adjoint(Writer(module, "adjoint", ROUTINE))
        return str(module)


def _write_function(out: Writer, roots: Sequence[Node], vector: Sequence[Node], inputs: Sequence[Node]) -> None:
    """A function that reads `vector` from its state and `inputs` from its arguments."""
    time, state, arguments, result = out.function.args
    used = set(in_order(roots))
    out.values[TIME] = time
    for source, leaves in ((state, vector), (arguments, inputs)):
        out.values |= {node: out.read(source, k) for k, node in enumerate(leaves) if node in used}
    for k, value in enumerate(out.compute(roots)):
        out.write(result, k, value)
    out.builder.ret_void()


def _write_adjoint(out: Writer) -> None:
    (slots,) = out.function.args
    states = out.read(slots, AdjointSlot.STATE_ADJOINTS, POINTER)
    arguments = out.read(slots, AdjointSlot.ARGUMENT_ADJOINTS, POINTER)
    out.scatter(slots, AdjointSlot.COUNT, states, arguments)
    out.builder.ret(LONG(0))
