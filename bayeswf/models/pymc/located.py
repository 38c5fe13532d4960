"""Draws as a position in one built model, with what is dear to compute of them."""

from functools import cached_property

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.compiled import Window
from bayeswf.models.pymc.effects import Dependence, Integrands
from bayeswf.models.pymc.proper import improper
from bayeswf.models.pymc.redraw import normal_conditional


@record(eq=False)
class Located:
    """`rows` are the training rows, and `source` is the fit that the draws came from."""

    built: Built
    position: Floats
    rows: Ints
    source: "Located | None"

    @cached_property
    def points(self) -> Floats:
        """Draws by coordinates, as compiled code reads them."""
        return np.ascontiguousarray(self.position.T)

    @cached_property
    def log_lik(self) -> Window:
        return Window(self.built.compiled.outputs, self.position, self.built.compiled.row_count)

    @cached_property
    def dependence(self) -> Dependence:
        if self.source:
            return self.source.dependence
        return Dependence(self.built.compiled, self.position, self.rows, improper(self.built.graph.model))

    @cached_property
    def integrands(self) -> Integrands:
        return Integrands(self.dependence, self.position)

    def log_prior(self) -> dict[str, Floats]:
        """A value outside a prior's range has no coordinate, and so no density."""
        outputs, graph = self.built.compiled.outputs, self.built.graph
        found = outputs.over(self.position, np.array([outputs.spans["prior", name].start for name in graph.sampled]))
        outside = [np.isnan(self.position[graph.coordinates[name]]).any(axis=0) for name in graph.sampled]
        return dict(zip(graph.sampled, np.where(outside, -np.inf, found), strict=True))

    def forgetting(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """The position with the rows' own effects drawn from their prior, given all the other parameters."""
        if not (own := self.dependence.own(rows)):
            return self.position
        if all(map(self.dependence.stands_alone, own)):
            return self.built.redraw.independently(self.position, np.isin(np.arange(len(self.position)), own), rng)
        return normal_conditional(self.built.compiled.entry(rows[:0]), self.position, np.array(own), rng)
