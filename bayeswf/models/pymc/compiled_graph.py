"""A Python model's compiled density. Each function is compiled on first use, and serves every fit of the model."""

from functools import cache, cached_property, lru_cache

import numpy as np
from pytensor.graph import Variable

from bayeswf.compiler.entry import Entry
from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.models.pymc.compiled import Stacked
from bayeswf.models.pymc.likelihood import Likelihood
from bayeswf.models.pymc.program import density_entry
from bayeswf.models.pymc.slices import Slices
from bayeswf.models.pytensor_config import graph_work

FITS_AT_ONCE = 8  # sets of training rows whose density is kept, since each chain asks for it anew


class CompiledGraph:
    """`outputs` holds, end to end: the rows' log-likelihoods, the density's other terms, the log priors, the values."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.graph = likelihood, likelihood.graph
        self._slices = cache(lambda local: Slices(self.graph, list(self.terms.values()), sorted(local)))
        self._entries = lru_cache(FITS_AT_ONCE)(self._entry)

    @cached_property
    @graph_work()
    def terms(self) -> dict[tuple[str, str], Variable]:
        others = {("term", name): factor for name, factor in self.likelihood.other_factors.items()}
        return {("rows", ""): self.likelihood.log_lik, **others}

    @cached_property
    @graph_work()
    def outputs(self) -> Stacked[tuple[str, str]]:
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

    def values(self, position: Floats, defined: bool = True) -> Floats:
        """The elements of the sampled variables and, if `defined`, of the Deterministics, by draws."""
        spans, sampled = self.outputs.spans, self.graph.sampled
        end = None if defined else spans["value", sampled[-1]].stop
        return self.outputs.over(position, slice(spans["value", sampled[0]].start, end))

    def log_density(self, position: Floats, rows: Ints) -> Floats:
        used = np.concatenate([rows if self.row_count else rows[:0], np.arange(self.row_count, self.term_count)])
        total = np.empty(position.shape[1])
        for block in blocks(len(total), len(used)):
            with np.errstate(all="ignore"):
                total[block] = self.outputs.over(position[:, block], used).sum(axis=0)
        return np.where(total < np.inf, total, -np.inf)

    def entry(self, rows: Ints) -> Entry:
        """The density of these training rows, for the sampler."""
        with graph_work():
            return self._entries(np.asarray(rows, dtype=np.int64).tobytes())

    def _entry(self, rows: bytes) -> Entry:
        return density_entry(self.graph.position, self.likelihood.log_density(np.frombuffer(rows, dtype=np.int64)))
