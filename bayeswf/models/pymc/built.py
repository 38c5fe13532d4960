"""A Python model as its function built it for one table, and as it would be with other training rows or responses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.models.pymc import leaves, observations
from bayeswf.models.pymc.caller import Caller, probing
from bayeswf.models.pymc.compiled_graph import CompiledGraph
from bayeswf.models.pymc.graph import NEAR, Graph
from bayeswf.models.pymc.lags import Lags, Paths
from bayeswf.models.pymc.likelihood import Likelihood
from bayeswf.models.pymc.predictive import Predictive
from bayeswf.models.pymc.redraw import Redraw
from bayeswf.models.pymc.summaries import Tape
from bayeswf.models.pytensor_config import graph_work
from bayeswf.models.response import ResponseScale


@record(eq=False)
class Built:
    """`caller` builds the same model again, short of what `leaves.align` changed. Nothing is compiled until used."""

    caller: Caller
    likelihood: Likelihood
    lags: Lags

    @classmethod
    def of(cls, caller: Caller, graph: Graph, found: Sequence[observations.Observation]) -> "Built":
        with caller.source.forming_density():
            likelihood = Likelihood(graph, caller.table, found)
            graph.at([likelihood.log_lik], graph.start)
        return cls(caller, likelihood, Lags(caller, likelihood.responses))

    @classmethod
    @graph_work()
    def first(cls, caller: Caller, declared: ResponseScale | None, responses: Sequence[str], partial: bool) -> "Built":
        """With all that the function learns taken from the caller's rows. A `partial` one observes predictors too."""
        model, played = caller.run(quiet=False)
        caller, graph = replace(caller, tape=played.tape), Graph(model, len(caller.order))
        return cls.of(caller, graph, observations.observe(caller, graph, declared, responses, partial))

    @property
    def graph(self) -> Graph:
        return self.likelihood.graph

    @property
    @graph_work()
    def labels(self) -> dict[str, list[str]]:
        return self.graph.labels

    @cached_property
    @graph_work()
    def signature(self) -> tuple[float, ...]:
        """A number for each term of the density, which any edit to the model is all but sure to change."""
        graph = self.graph
        point = NEAR * np.sin(np.arange(1.0, len(graph.start) + 1))
        terms = [*graph.at(list(graph.factors.values()), point), self.likelihood.jacobian]
        finite = (np.nan_to_num(np.ravel(each), posinf=0, neginf=0) for each in terms)
        return tuple(float(np.arcsinh(each) @ (2 + np.sin(np.arange(len(each))))) for each in finite)

    @cached_property
    def compiled(self) -> CompiledGraph:
        return CompiledGraph(self.likelihood)

    @cached_property
    @graph_work()
    def predictive(self) -> Predictive:
        return Predictive(self.likelihood)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.likelihood, self.lags)

    @cached_property
    def redraw(self) -> Redraw:
        return Redraw(self.compiled)

    @graph_work()
    def taught(self, rows: Ints, reads_neighbours: bool) -> "Built | None":
        """With the centres and scales of these rows alone, or None if the function cannot be brought to that.

        The function still gets every row, so that lags stay right, and a level that these lack keeps its parameter.
        """
        places = np.flatnonzero(np.isin(self.caller.order, rows))
        has_holes = reads_neighbours and places[-1] >= len(places)  # then its arrays differ whatever it learns
        with probing():
            small, played = replace(self.caller, order=self.caller.order[places], tape=Tape()).run()
            for tape in (played.tape.overall(len(self.caller.columns)) if has_holes else played.tape).versions():
                with probing():
                    caller = replace(self.caller, tape=tape)
                    model, replayed = caller.run()
                    agrees = leaves.align(small, model, places, len(caller.order))
                    if not (replayed.kept_step if has_holes else agrees):
                        continue
                    if leaves.are_same(leaves.numbers(model), leaves.numbers(self.graph.model)):
                        return self
                    graph = Graph(model, len(caller.order))
                    if graph.labels == self.graph.labels:
                        return self.of(
                            caller, graph, observations.rescaled(caller, graph, self.likelihood.observations)
                        )
        return None

    @property
    def kept_summaries(self) -> Tape:
        return self.caller.tape.overall(len(self.caller.columns))

    @graph_work()
    def summarised(self, rows: Ints) -> "Built | None":
        """With the summaries of these rows alone, and whatever else the function learns taken from all."""
        with probing():
            played = replace(self.caller, order=self.caller.order[np.isin(self.caller.order, rows)], tape=Tape()).run()[
                1
            ]
            caller = replace(self.caller, tape=played.tape.overall(len(self.caller.columns)))
            model, replayed = caller.run()
            graph = Graph(model, len(caller.order))
            if replayed.kept_step and graph.labels == self.graph.labels:
                return self.of(caller, graph, observations.rescaled(caller, graph, self.likelihood.observations))
        return None

    @graph_work()
    def with_responses(self, table: Table, has_lags: bool) -> "Built":
        """With the responses of this table, and all that was learnt from the real ones, such as their scale."""
        model, table = self.caller.run()[0], table.take(np.arange(len(self.caller.table)))
        numbers = leaves.numbers(self.graph.model)
        if has_lags:
            numbers = self.lags.numbers_on(numbers, self.likelihood.table, table)
        for leaf, values in zip(leaves.leaves(model), numbers, strict=True):
            leaves.assign(leaf, values)
        observed = {name: values.copy() for name, values in self.graph.observed.items()}
        for each in self.likelihood.observations:
            observed[each.variable].flat[each.elements] = each.scale.scored(table, each.rows)
        for name in self.likelihood.variables:
            leaves.assign(model.rvs_to_values[model[name]], observed[name])
        graph = Graph(model, self.graph.rows, twin=self.graph)
        return Built(self.caller, Likelihood(graph, table, self.likelihood.observations), self.lags)
