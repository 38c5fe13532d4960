"""Where an ODE's rates jump, kink or pulse, as graphs that the solver can watch.

Each comparison, `abs`, `min` and `max` of what moves becomes a switch. The rates read its side from a *mode*, which
stays fixed during a step, so that a step sees smooth rates. The solver finds where a mode changes, and goes on from
there. The jump in the sensitivities is from Galán, Feehery and Barton (1999), and the motion along a threshold from
Filippov (1988).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from bayeswf.compiler.derivative import gradient
from bayeswf.compiler.graph import Node, apply, constant, depending, in_order, leaf, replaced, where
from bayeswf.models.statements.ode.equations import TIME
from bayeswf.models.statements.ode.intervals import enclose

_SIGMOIDS = ("tanh", "inv_logit", "Phi", "softplus", "log_Phi")
_NOISE = 1e-14  # rounding leaves this much in a difference, as a share of the numbers that are subtracted
_ORDERINGS = ("<", "<=", ">", ">=")


@dataclass
class Switch:
    """The mode `side` is 1 where `gap` is positive. Unless it `jumps`, the rates are continuous across it.

    A jump that a state sets off may push that state back from both sides. Its mode `held` is then 1.
    """

    gap: Node
    side: Node
    jumps: bool = False
    held: Node | None = None

    def next_side(self, inner: Mapping[Node, Node]) -> Node:
        """Given the inner switches' sides. A difference that is only rounding noise leaves the side as it is."""
        (gap,) = replaced([self.gap], inner)
        if gap.op not in ("+", "-"):
            return gap > 0
        noise = _NOISE * (apply("abs", gap.args[0]) + apply("abs", gap.args[1]))
        return where(apply("&", apply("abs", gap) < noise, apply(">=", self.side, 0)), self.side, gap > 0)


class Switches:
    """`rates` are the given ones in terms of `modes`. Inner switches come before those whose gaps read them."""

    def __init__(self, rates: Sequence[Node], states: Sequence[Node]) -> None:
        self._states, self._by_gap = states, dict[Node, Switch]()
        self._frozen = self._freeze(rates)
        self.has_edges = bool(self._by_gap) and self._has_edge(self._frozen)
        if self.has_edges:  # a step that overshoots a switch may leave the domain of the branch that it keeps
            self._frozen = [where(apply("==", x, x), x, live) for x, live in zip(self._frozen, rates, strict=True)]
        for switch in self._by_gap.values():
            if switch.jumps and depending([switch.gap], states.__contains__):
                switch.held = leaf("held", switch.side.tag)
        for gap in (*self._landmarks(), *self._state_landmarks()):
            if self._moves(gap):
                self._side(gap, jumps=False)
        self._all = list(self._by_gap.values())
        self._holds = {switch.held: switch for switch in self._all if switch.held}
        self.modes = [*(switch.side for switch in self._all), *self._holds]

    def _moving(self, roots: Sequence[Node]) -> set[Node]:
        return depending(roots, lambda node: node == TIME or node in self._states)

    def _moves(self, node: Node) -> bool:
        return node in self._moving([node])

    def _has_edge(self, roots: Sequence[Node]) -> bool:
        """Whether a function of what moves may be undefined, or infinitely steep, just past some point."""
        return any(_has_bounded_domain(node) for node in self._moving(roots))

    def _side(self, gap: Node, jumps: bool) -> Node:
        switch = self._by_gap.setdefault(gap, Switch(gap, leaf("side", len(self._by_gap))))
        switch.jumps |= jumps
        return switch.side

    def _freeze(self, rates: Sequence[Node]) -> list[Node]:
        nodes, built = in_order(rates), dict[Node, Node]()
        moving = self._moving(rates)
        # A comparison is a mere kink if nothing but minima and maxima read it.
        kinks = {node.args[0] for node in nodes if _picks_what_it_compares(node)}
        read_otherwise = {arg for node in nodes if not _picks_what_it_compares(node) for arg in node.args}
        kinks -= read_otherwise.union(rates)
        for node in nodes:
            args = [built[arg] for arg in node.args]
            if node not in moving or not args:
                built[node] = node
            elif node.op in (*_ORDERINGS, "abs", "min", "max") and any(map(self._moves, args)):
                built[node] = self._switched(node.op, args, jumps=node not in kinks)
            else:
                built[node] = apply(node.op, *args)
        return [built[rate] for rate in rates]

    def _switched(self, op: str, args: Sequence[Node], jumps: bool) -> Node:
        if op == "abs":
            return where(self._side(args[0], jumps=False), args[0], -args[0])
        x, y = args
        if op in ("min", "max"):
            larger = self._side(x - y, jumps=False)
            picked = where(larger, x, y) if op == "max" else where(larger, y, x)
            return apply("check", picked, apply("==", x - y, x - y)) if self._has_edge(args) else picked
        gap = x - y if op in (">", "<=") else y - x
        if op in ("<", ">"):
            return self._side(gap, jumps)
        opposite = apply("not", self._side(gap, jumps))  # x <= y shares its switch with x > y
        return apply("&", opposite, apply("==", gap, gap)) if self._has_edge([gap]) else opposite

    def _landmarks(self) -> Iterator[Node]:
        """Gaps that are 0 at the middle or on the flank of any smooth pulse in time. A step that ends there sees it."""
        timed = depending(self._frozen, lambda node: node == TIME) - depending(self._frozen, self._states.__contains__)
        for node in in_order(self._frozen):
            if not node.args:
                continue
            inner = node.args[1] if node.op == "/" else node.args[0]
            if inner not in timed:
                continue
            if node.op in (*_SIGMOIDS, "square", "^"):
                yield inner
            if node.op in (*_SIGMOIDS, "square", "^", "exp", "/"):
                yield gradient(inner, [TIME])[0]
            if node.op == "exp":
                yield inner + 1
            if node.op == "^":
                yield inner - 1

    def _state_landmarks(self) -> Iterator[Node]:
        """The same for a pulse that a state sets off as it passes some level.

        A power of a bare state, as in a Hill curve, marks no such level, and spares the solver the search.
        """
        driven = depending(self._frozen, self._states.__contains__)
        for node in in_order(self._frozen):
            if not node.args or (inner := node.args[0]) not in driven:
                continue
            is_shifted = any(part.op in ("+", "-", "dot") and part in driven for part in in_order([inner]))
            if node.op in _SIGMOIDS or (node.op in ("square", "^") and is_shifted):
                yield inner
            if node.op == "exp":
                yield inner + 1

    def _drift(self, gap: Node, rates: Sequence[Node]) -> Node:
        """How fast a gap changes along the solution."""
        by_time, *by_state = gradient(gap, [TIME, *self._states])
        return weighted_sum(by_time, by_state, rates)

    def _rates_on(self, switch: Switch, side: int) -> list[Node]:
        return replaced(self._frozen, {switch.side: constant(side)})

    def _pushes(self, switch: Switch) -> tuple[Node, Node]:
        """How fast each side's rates close the gap."""
        return self._drift(switch.gap, self._rates_on(switch, 0)), -self._drift(switch.gap, self._rates_on(switch, 1))

    @cached_property
    def rates(self) -> list[Node]:
        """A held state follows the blend of both sides' rates that keeps it on its threshold."""
        rates = list(self._frozen)
        for held, switch in self._holds.items():
            up, down = self._pushes(switch)
            for k, (below, above) in enumerate(zip(self._rates_on(switch, 0), self._rates_on(switch, 1), strict=True)):
                if below != above:
                    rates[k] = where(held, (down * below + up * above) / (up + down), rates[k])
        return rates

    @cached_property
    def _reads(self) -> list[set[Node]]:
        """The nodes of each rate, and of the pushes on each threshold together with its own side."""
        pushes = [{switch.side, *in_order(self._pushes(switch))} for switch in self._holds.values()]
        return [*(set(in_order([rate])) for rate in self._frozen), *pushes]

    def _rivals(self, switch: Switch) -> list[Node]:
        """The holds that cannot be in force with this one, since each blend takes the other's side as fixed."""
        shared = set().union(*(nodes for nodes in self._reads if switch.side in nodes))
        return [held for held, other in self._holds.items() if other is not switch and other.side in shared]

    def next_modes(self) -> list[Node]:
        """The modes at this time and state, given those just before. A negative mode says that there was no before."""
        sides: dict[Node, Node] = {}
        for switch in self._all:
            side = switch.next_side(sides)
            sides[switch.side] = where(switch.held > 0, switch.side, side) if switch.held else side
        holds: dict[Node, Node] = {}
        for held, switch in self._holds.items():
            arrives = apply("==", sides[switch.side] + switch.side, 1)
            others = [holds.get(other, other > 0) for other in self._rivals(switch)]
            inner = [node for node in in_order([switch.gap]) if node in sides]
            holds[held] = _all(
                apply("|", held > 0, arrives),
                *(push > 0 for push in replaced(self._pushes(switch), sides)),
                *(apply("==", sides[side], side) for side in inner),  # or else the threshold itself has jumped
                *(apply("not", other) for other in others),
            )
        for held, switch in self._holds.items():
            stays = _all(held > 0, holds[held])
            sides[switch.side] = where(stays, switch.side, switch.next_side(sides))
        return [*sides.values(), *holds.values()]

    def may_change(self, until: Node, highs: Sequence[Node]) -> Node:
        """0 where no mode can change between TIME and `until`, while each state is between itself and its high."""
        box = {TIME: (TIME, until)} | {state: (state, high) for state, high in zip(self._states, highs, strict=True)}

        def may_cross(gap: Node) -> Node:
            ((low, high),) = enclose([gap], box)
            return _all(apply("<=", low, 0), high > 0)

        chances = []
        for switch in self._all:
            chance = may_cross(switch.gap)
            if switch.held:
                chance = where(switch.held, apply("|", *map(may_cross, self._pushes(switch))), chance)
            chances.append(chance)
        return sum(chances, constant(0))

    def delay(self, following: Sequence[Node], slopes: Sequence[Node], argument: Node) -> Node:
        """The derivative by an argument of the time at which the modes become `following`.

        `slopes` are the states' derivatives by that argument. Of jumps that coincide, the innermost is the cause.
        """
        delay = constant(0)
        for switch, side in reversed(list(zip(self._all, following, strict=False))):
            if switch.jumps:
                direct, *by_state = gradient(switch.gap, [argument, *self._states])
                change = weighted_sum(direct, slopes, by_state)
                crosses = _all(apply("!=", side, switch.side), apply("not", switch.held or 0))
                delay = where(crosses, apply("scaled", change, -1 / self._drift(switch.gap, self.rates)), delay)
        return delay


def weighted_sum(start: Node, weights: Sequence[Node], factors: Sequence[Node]) -> Node:
    """A weight of 0 adds nothing, even where its factor is infinite."""
    for weight, factor in zip(weights, factors, strict=True):
        start = start + apply("scaled", weight, factor)
    return start


def _all(*conditions: Node) -> Node:
    return reduce(lambda first, second: apply("&", first, second), conditions)


def _picks_what_it_compares(node: Node) -> bool:
    """A minimum or a maximum, written with `where`."""
    return node.op == "where" and node.args[0].op in _ORDERINGS and set(node.args[0].args) == set(node.args[1:])


def _has_bounded_domain(node: Node) -> bool:
    if node.op == "^":
        return node.args[1].number is None or not node.args[1].number.is_integer()
    return node.op in ("sqrt", "log", "log1p")
