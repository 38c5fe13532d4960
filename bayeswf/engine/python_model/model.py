"""A user's PyMC model on a table: `protocol.Model`. Nothing is compiled until a fit is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayeswf.arrays import Ints
from bayeswf.engine.python_model import proper, survey
from bayeswf.engine.python_model.density import Density
from bayeswf.engine.python_model.draws import Training
from bayeswf.engine.python_model.outline import ALWAYS_LACKING, Outline
from bayeswf.engine.python_model.source import Source
from bayeswf.errors import InputError, listing
from bayeswf.protocol import Encoding
from bayeswf.results import Finding
from bayeswf.store.cache import digest
from bayeswf.workflow.data import as_frame


@dataclass(frozen=True, eq=False, kw_only=True)
class PythonModel(Outline):
    """`reusing` names the variables and Potentials that read a response, other than by observing it in its row."""

    density: Density
    reusing: tuple[str, ...]
    edges: tuple[survey.Edge, ...]

    @classmethod
    def of(cls, outline: Outline, source: Source, columns: Sequence[str]) -> Self:
        graph = survey.build(source, as_frame(outline.table))
        responses = survey.responses(source, graph, outline.table, outline.responses)
        reusing = survey.reusing(source, outline.table, graph, list(responses.values()))
        lacks = {*ALWAYS_LACKING, "slopes"}
        if not graph.pointwise or any(potential.name in reusing for potential in graph.model.potentials):
            lacks |= {"log_lik", "own_effects", "effects"}
        if "log_lik" in lacks or proper.hand_written(graph.model):
            lacks.add("simulate")
        learnt = set(reusing) & set(graph.sampled)
        edges = survey.edges(source, outline.table, graph, list(responses.values())) if learnt else []
        if proper.improper(graph.model) or learnt:
            lacks.add("proper_prior")
        counts = (responses[rv.name] for rv in graph.model.observed_RVs if not rv.dtype.startswith("float"))
        known: dict[str, Any] = {field.name: getattr(outline, field.name) for field in fields(outline)} | {
            "responses": tuple(responses.values()),
            "columns": tuple(dict.fromkeys([*responses.values(), *columns])),
            "discrete": frozenset(counts),
            "parameter_info": graph.parameter_info,
            "labels": graph.labels,
            "lacks": frozenset(lacks),
        }
        return cls(**known, density=Density(graph), reusing=tuple(reusing), edges=tuple(edges))

    @cached_property
    def fingerprint(self) -> str:
        derived = self.workflow.models[self.name].derived
        return digest(self.name, self.sampling, self.responses, self.density.graph.key, derived)

    def statements(self, rows: Ints) -> tuple[str, ...]:
        """PyMC's own account of each variable, by which the gate shows what changed."""
        graph = self.density.graph
        variables = (*graph.model.free_RVs, *graph.model.potentials, *graph.model.observed_RVs)
        return (f"# python: {self.workflow.models[self.name].python}", *(each.str_repr() for each in variables))

    def default_priors(self, rows: Ints) -> dict[str, str]:
        """For each prior that a Bayes factor cannot use, why not."""
        graph = self.density.graph
        learnt = {name: "it is computed from the response" for name in self.reusing if name in graph.sampled}
        return learnt | proper.improper(graph.model)

    def problem(self, rows: Ints, encoding: Encoding | None = None) -> Training:
        return Training(self, np.ascontiguousarray(rows, dtype=np.int64))

    def check(self, rows: Ints, bins: frozenset[str]) -> list[Finding]:
        if continuous := sorted(bins - self.discrete):
            raise InputError(
                f"Another model treats {listing(continuous)} as a count, and this one as continuous. "
                "A Python model cannot be scored on unit bins to meet it.",
                self.place,
                "Write this model as a formula or statements, or keep the two kinds in separate workflows.",
            )
        if "log_lik" in self.lacks and len(rows) < np.count_nonzero(self.table.files == self.table.files[0]):
            cause = "Some rows serve other models only as history, and this model's likelihood cannot leave rows out."
            raise InputError(cause, self.place, "Give the other models' lags a value to start from with fill=.")
        self.quantities.check()
        return list(self._warnings()) if self.workflow.validation else []

    def _warnings(self) -> Iterator[Finding]:
        if self.reusing and "log_lik" not in self.lacks:
            yield Finding(
                code="python-response-reused",
                severity="warning",
                model=self.name,
                message=f"The response enters {listing(self.reusing)} through a prior or through other rows, so a row "
                "that is held out still informs the fit, and the scores may flatter this model.",
                advice="Write priors with numbers of your own. If past responses are predictors, use lfo.",
            )
        if own := proper.hand_written(self.density.graph.model):
            yield Finding(
                code="python-own-density",
                severity="warning",
                model=self.name,
                message=f"The logp of {listing(own)} is hand-written, and any constant that it leaves out shifts "
                "every score of this model.",
                advice="Check that it integrates to 1 over the response.",
            )
