"""A user's PyMC model on a table. Nothing is compiled until a fit is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.results import Finding
from bayeswf.models.pymc import proper, survey
from bayeswf.models.pymc.compiled_graph import CompiledGraph
from bayeswf.models.pymc.draws import PythonDensity
from bayeswf.models.pymc.excerpt import excerpt
from bayeswf.models.pymc.graph import Graph
from bayeswf.models.pymc.outline import AT_MOST, Outline
from bayeswf.models.pymc.reuse import Reuse, find_reuse
from bayeswf.models.pymc.source import PythonSource
from bayeswf.store.cache import digest
from bayeswf.workflow.tables.data import as_frame

_NEVER_LOOK_AHEAD = ("lfo", "bayes_factor")  # the methods that score each row given the earlier ones alone


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonModel(Outline):
    """`code` is the function, with what it uses of the user's own."""

    compiled: CompiledGraph
    reuse: Reuse
    reference: str
    code: tuple[str, ...]
    edges: tuple[survey.Edge, ...]

    @classmethod
    def of(cls, outline: Outline, source: PythonSource, columns: Sequence[str]) -> Self:
        graph = survey.build(source, as_frame(outline.table))
        responses = survey.responses(source, graph, outline.table, outline.responses)
        reuse = find_reuse(source, outline.table, graph, responses, outline.name)
        learnt = set(reuse.readers) & set(graph.sampled)
        edges = survey.edges(source, outline.table, graph, list(responses.values())) if learnt else []
        counts = (responses[rv.name] for rv in graph.model.observed_RVs if not rv.dtype.startswith("float"))
        return cls(
            name=outline.name,
            workflow=outline.workflow,
            table=outline.table,
            sampling=outline.sampling,
            responses=tuple(responses.values()),
            columns=tuple(dict.fromkeys([*responses.values(), *columns])),
            discrete=frozenset(counts),
            parameter_info=graph.parameter_info,
            labels=graph.labels,
            promised=_offers(graph, reuse),
            compiled=CompiledGraph(graph),
            reuse=reuse,
            reference=source.reference,
            code=tuple(excerpt(source.path, source.name)),
            edges=tuple(edges),
        )

    @cached_property
    def fingerprint(self) -> str:
        derived = self.workflow.models[self.name].derived
        return digest(self.name, self.sampling, self.responses, self.compiled.graph.key, derived)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """The code, by which the gate shows what changed. It holds no number that comes from the data."""
        return (f"# python: {self.reference}", f"# reads: {', '.join(sorted(self.columns))}", *self.code)

    def density_on(self, rows: Ints, encoding: Encoding | None = None) -> PythonDensity:
        return PythonDensity(self, np.ascontiguousarray(rows, dtype=np.int64))

    def check(self, rows: Ints, bins: frozenset[str]) -> list[Finding]:
        """Refuse what the model cannot do in this study, and warn of what it would mislead about."""
        if continuous := sorted(bins - self.discrete):
            raise InputError(
                f"Another model treats {listing(continuous)} as a count, and this one as continuous. "
                "A Python model cannot be scored on unit bins to meet it.",
                self.place,
                "Write this model as a formula or statements, or keep the two kinds in separate workflows.",
            )
        if not self.offers.pointwise and len(rows) < np.count_nonzero(self.table.files == self.table.files[0]):
            cause = "Some rows serve other models only as history, and this model's likelihood cannot leave rows out."
            raise InputError(cause, self.place, "Give the other models' lags a value to start from with fill=.")
        self.quantities.check()
        return list(self._warnings()) if self.workflow.validation else []

    def _warnings(self) -> Iterator[Finding]:
        in_order = all(method.name in _NEVER_LOOK_AHEAD for method in self.workflow.validation)
        if self.reuse.readers and self.offers.pointwise and not (in_order and self.reuse.only_earlier):
            yield Finding(
                code="python-response-reused",
                severity="warning",
                model=self.name,
                message=f"The response enters {listing(self.reuse.readers)} through a prior or through other rows, "
                "so a row that is held out still informs the fit, and the scores may flatter this model.",
                advice="Write priors with numbers of your own. For lags, set data.time, read back only, and use lfo.",
            )
        if own := proper.hand_written(self.compiled.graph.model):
            yield Finding(
                code="python-own-density",
                severity="warning",
                model=self.name,
                message=f"The logp of {listing(own)} is hand-written, and any constant that it leaves out shifts "
                "every score of this model.",
                advice="Check that it integrates to 1 over the response.",
            )


def _offers(graph: Graph, reuse: Reuse) -> ModelOffers:
    """What the graph shows that the model can do."""
    potentials_read_response = any(potential.name in reuse.readers for potential in graph.model.potentials)
    by_row = graph.pointwise and not potentials_read_response
    learnt = {name: "it is computed from the response" for name in reuse.readers if name in graph.sampled}
    prior_faults = learnt | proper.improper(graph.model)
    return replace(
        AT_MOST,
        refits=AT_MOST.refits if by_row else None,
        pointwise=by_row,
        effects=by_row,
        simulation=by_row and not proper.hand_written(graph.model),
        normalised_prior=not prior_faults,
        prior_faults=prior_faults,
    )
