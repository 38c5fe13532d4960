"""What rows are predicted to be, given the other rows and the scales: `capabilities.Predictive`."""

from dataclasses import replace

import numpy as np

from bayeswf.compiler.graph import log, replaced
from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.records import record
from bayeswf.models.statements.normal.system import System
from bayeswf.models.statements.observation import RAW, Observation
from bayeswf.models.statements.prediction.means import mean_and_chances, on_raw_scale


@record(eq=False)
class NormalPredictive:
    """`centre` and `sd` are rows by draws, on the scale on which the response is normal."""

    system: System
    observation: Observation
    rows: Ints
    centre: Floats
    sd: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, system: System, rows: Ints, residual: Floats, slack: Floats, root: Floats) -> "NormalPredictive":
        """From each row's mean residual over its SD given all rows, 1 less its leverage, and 1 over its scale."""
        (term,) = system.terms.likelihoods
        observation = system.layout.model.program.observations[term.name]
        (value,) = replaced([observation.transform], {RAW: observation.y})
        value = log(value) if observation.dist.name == "lognormal" else value
        observed, spread = system.layout.empty.compute([value, term.spread], rows)
        noise = spread / root
        return cls(system, observation, rows, observed - noise * residual / slack, noise / np.sqrt(slack))

    @np.errstate(all="ignore")
    def means(self) -> Floats:
        blank = replace(self.system.layout.empty, size=self.centre.shape[1])
        return mean_and_chances(blank, self.observation, self.rows, [self.centre, self.sd])[0]

    @np.errstate(all="ignore")
    def replicates(self, draws: Ints, deviates: Floats) -> Floats:
        drawn = self.centre[:, draws] + self.sd[:, draws] * deviates
        drawn = np.exp(drawn) if self.observation.dist.name == "lognormal" else drawn
        return on_raw_scale(
            replace(self.system.layout.empty, size=len(draws)), self.observation, drawn, self.rows, None
        )
