"""A Python model's compiled functions. Each is compiled on first use, and serves every fit of the model."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from pytensor.graph import Variable, clone_replace, rewrite_graph

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints
from bayeswf.models.pymc.compiled import Stacked, jit
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.rows import taken
from bayeswf.models.pymc.slices import Slices
from bayeswf.models.pytensor_config import graph_work


class CompiledGraph:
    """`outputs` holds, end to end: the rows' log-likelihoods, the density's other terms, the log priors, the values."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._slices = cache(lambda local: Slices(graph, list(self.terms.values()), sorted(local)))

    @cached_property
    def terms(self) -> dict[tuple[str, str], Variable]:
        others = {("term", name): factor for name, factor in self.graph.other_factors.items()}
        return {("rows", ""): self.graph.log_lik, **others}

    @property
    def outputs(self) -> Stacked[tuple[str, str]]:
        with graph_work():
            return self._outputs

    @cached_property
    def _outputs(self) -> Stacked[tuple[str, str]]:
        priors = {("prior", name): prior for name, prior in zip(self.graph.sampled, self.graph.log_priors, strict=True)}
        values = {("value", name): value for name, value in self.graph.values.items()}
        return Stacked(self.graph, self.terms | priors | values)

    @cached_property
    def row_count(self) -> int:
        return self.outputs.spans["rows", ""].stop

    @cached_property
    def term_count(self) -> int:
        return self.outputs.spans[list(self.terms)[-1]].stop

    def slices(self, local: frozenset[str]) -> Slices:
        with graph_work():
            return self._slices(local)

    def log_density(self, position: Floats, rows: Ints) -> Floats:
        used = np.concatenate([rows if self.row_count else rows[:0], np.arange(self.row_count, self.term_count)])
        outputs = self.outputs
        with np.errstate(all="ignore"):
            total = np.array([outputs(point)[used].sum() for point in position.T])
        return np.where(total < np.inf, total, -np.inf)

    def simulate(self, position: Floats, rows: Ints, rng: np.random.Generator) -> Floats:
        """Responses by rows by draws. The function holds its generators, so it serves one thread at a time."""
        with graph_work():
            function, generators = self._simulator
            reseed_rngs(generators, int(rng.integers(2**63)))
            return np.stack([np.array(function(point), dtype=float)[:, rows] for point in position.T], axis=-1)

    @cached_property
    def _simulator(self) -> tuple[Callable[..., Any], list[Any]]:
        replicates = self.graph.replicates
        function = pm.compile([self.graph.position], replicates, mode="NUMBA", on_unused_input="ignore")
        return function, find_rng_nodes(replicates)

    def entry(self, rows: Ints) -> Entry:
        """The density of these training rows, for the sampler."""
        if len(rows) and not 0 <= rows.min() <= rows.max() < self.graph.rows:
            raise IndexError("a row lies outside the table")
        with graph_work():
            function = self._c_function
        data = np.concatenate([[len(rows)], rows]).astype(np.int64)
        return Entry(len(self.graph.start), function.address, data.ctypes.data, (function, data))

    @cached_property
    def _c_function(self) -> Any:
        inner = self._with_gradient()

        def density(size: Any, position: Any, gradient: Any, logp: Any, data: Any) -> int:
            try:  # an exception that left this function would read as success
                value, slope = inner(numba.carray(position, size).copy(), numba.carray(data, 1 + data[0])[1:])
            except Exception:
                return 1
            logp[0] = value.item()
            for at in range(size):
                gradient[at] = slope[at]
            return 0

        doubles = numba.types.CPointer(numba.float64)
        return numba.cfunc(numba.int64(numba.int64, doubles, doubles, doubles, numba.types.CPointer(numba.int64)))(
            density
        )

    def _with_gradient(self) -> Callable[..., Any]:
        """From a position and the training rows to the log density and its gradient."""
        graph, rows = self.graph, pt.lvector("rows")
        likelihood = [taken(graph.log_lik, rows)] if graph.pointwise else []
        total = pt.add(*(factor.sum() for factor in (*likelihood, *graph.other_factors.values()))).astype("float64")
        total = rewrite_graph(clone_replace(total), include=("canonicalize", "stabilize"))  # it rewrites in place
        return jit([graph.position, rows], [total, pt.grad(total, graph.position, disconnected_inputs="ignore")])
