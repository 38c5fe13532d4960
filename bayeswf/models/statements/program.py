"""A structure as scalar graphs, in which every number that the user or the data supply is an input.

Leaves: `data` (an entry of `Program.data`), `value` (a parameter, with a `Gather`), `output` (of one of
`Program.blocks`), and a parameter's `free` coordinate with its `information`, `pull` and `tie`s.
"""

from collections.abc import Iterable
from dataclasses import replace

from bayeswf.compiler.formulas import operation
from bayeswf.compiler.graph import Node, apply, constant, in_order, leaf, where
from bayeswf.language.syntax import Name
from bayeswf.models.statements.blocks import Block
from bayeswf.models.statements.densities.distribution import Dist
from bayeswf.models.statements.lowering import Lowering, value_leaf
from bayeswf.models.statements.observation import DRAWN, RAW, Observation
from bayeswf.models.statements.ode.equations import STATES, TIME, Equations
from bayeswf.models.statements.ode.solver import Solver
from bayeswf.models.statements.ode.system import System
from bayeswf.models.statements.prior import Prior
from bayeswf.models.statements.recursion.scan import Scan
from bayeswf.models.statements.structure.axis import Gather
from bayeswf.models.statements.structure.laws import CHAINS
from bayeswf.models.statements.structure.response import invert, position
from bayeswf.models.statements.structure.structure import (
    Likelihood,
    Parameter,
    Structure,
)


class Program:
    def __init__(self, structure: Structure, time: str | None) -> None:
        self.structure = structure
        self.blocks: dict[str, Block] = {}
        self._lowering = Lowering(structure, {}, self.blocks)
        self.field_arguments = {
            name: [self._lowering.argument(arg) for arg in each.law.args] for name, each in structure.fields.items()
        }
        self.priors = {name: self._prior(parameter) for name, parameter in structure.parameters.items()}
        self.observations = {each.response: self._observation(each) for each in structure.likelihoods}
        self.marginals = {
            each.response: self._observation(replace(each, law=each.marginal))
            for each in structure.likelihoods
            if each.marginal
        }
        self.log_lik = operation("+", [each.log_lik for each in self.observations.values()])
        unscored = [
            where(apply("==", each.y, each.y), each.log_lik, 0) for each in map(self._observation, structure.unscored)
        ]
        self.unscored_log_lik = operation("+", [constant(0), *unscored])  # of the predictors' recorded values
        self.fitted_log_lik = self.log_lik + self.unscored_log_lik
        for name, carried in structure.scans.items():
            self.blocks[name] = Scan(name, [self._lowering.node(each.value) for each in carried], carried[0].history)
        if structure.states and time:
            self.blocks[STATES] = Solver(System(self._equations(time), self.log_lik))
        self.data = [(expr, lag) for expr, lag, _ in self._lowering.data]

    def blocks_read(self, roots: Iterable[Node]) -> list[str]:
        """The names of those whose outputs are leaves of these graphs."""
        return list(dict.fromkeys(node.tag.block for node in in_order(roots) if node.op == "output"))

    def block_arguments(self, roots: Iterable[Node]) -> list[Node]:
        """Those of every block on which these graphs depend, directly or through other blocks."""
        arguments = [node for name in self.blocks_read(roots) for node in self.blocks[name].arguments]
        return arguments + self.block_arguments(arguments) if arguments else []

    def nested_prior(self, name: str, outer: Iterable[str]) -> Prior:
        """The parameter's prior, in coordinates that follow the `outer` effects."""
        values = {each: value_leaf(self.structure, each, Gather()) for each in outer}
        if not values:
            return self.priors[name]
        own_value = value_leaf(self.structure, name, Gather())
        return Prior.of(self.structure.parameters[name], self.priors[name].dist, own_value, values)

    @property
    def scans(self) -> list[Scan]:
        return [block for block in self.blocks.values() if isinstance(block, Scan)]

    def _prior(self, parameter: Parameter) -> Prior:
        """A field's is a stand-in that has its scale. Its density, draws and coordinates are in `fields/`."""
        own_value = value_leaf(self.structure, parameter.name, Gather())
        if arguments := self.field_arguments.get(parameter.name):
            scale = arguments[-1] if parameter.law.name in CHAINS else arguments[0]
            dist = Dist("normal", (constant(0), scale), discrete=False)
            return replace(Prior.of(parameter, dist, own_value), adaptive=False)
        dist = self._lowering.dist(parameter.law)
        if dist.discrete:  # it has no coordinate, and as a user counts, the first category is 1
            dist = replace(dist, first=1) if dist.outcomes else dist
            unused = Prior.of(parameter, Dist("normal", (constant(0), constant(1)), discrete=False), own_value)
            return replace(unused, dist=dist, log_prior=dist.logp(own_value))
        return Prior.of(parameter, dist, own_value)

    def _observation(self, likelihood: Likelihood) -> Observation:
        lowering, response = self._lowering, likelihood.response
        y = lowering.node(position(likelihood) if likelihood.outcomes else Name(response))
        flags = tuple(lowering.argument(flag) if flag else None for flag in likelihood.flags)
        end = lowering.argument(likelihood.interval_end) if likelihood.interval_end else None
        undone = invert(likelihood.target, response, Name(response))
        assert undone is not None
        inverse = lowering.within({response: DRAWN}).node(undone)
        transform = lowering.within({response: RAW}).node(likelihood.target)
        return Observation(likelihood, lowering.dist(likelihood.law), y, transform, flags, end, inverse)

    def _equations(self, time: str) -> Equations:
        states = self.structure.states
        leaves = {name: leaf("state", position) for position, name in enumerate(states)}
        inside = self._lowering.within(leaves | {time: TIME})
        initials = tuple(self._lowering.argument(state.initial) for state in states.values())
        rates = tuple(inside.node(state.rate) for state in states.values())
        return Equations(tuple(leaves.values()), initials, rates)
