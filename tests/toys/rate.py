"""A toy adapter. `rate_of: n` gives the counts in the column n one Poisson rate, with a gamma prior."""

import numpy as np
from pydantic import Field
from scipy.special import gammaln

from bayeswf.core.protocols.capabilities import LearnsNothing
from bayeswf.core.protocols.fit import ParameterInfo
from bayeswf.core.protocols.model import ModelOffers
from bayeswf.core.records import record
from bayeswf.models.candidate import Reading
from bayeswf.models.plain import PlainDensity
from bayeswf.models.plain_model import PlainCandidate, PlainModel
from bayeswf.workflow.fields import Text
from bayeswf.workflow.spec import ModelSpec


class RateSpec(ModelSpec):
    rate_of: Text = Field(description="A column of counts.")
    shape: float = Field(default=1, gt=0, description="The shape of the rate's gamma prior.")


def candidates(entries, look):
    found = []
    for entry in entries:
        column = entry.spec.rate_of
        look.table.numbers(column, entry.place("rate_of"))
        reading = Reading(responses=(column,), columns=(column,), counts=frozenset([column]))
        found.append(PlainCandidate(entry, reading, RateModel))
    return found


class RateModel(PlainModel):
    parameter_info = (ParameterInfo("rate", index=(), top_level=True),)
    offers = ModelOffers(pointwise=True, density=True, normalised_prior=True, refits=LearnsNothing(), test_rows=True)

    def density_on(self, rows, encoding=None):
        spec = self.entry.spec
        return RateDensity(self, self.entry.workflow, rows, self.table.numbers(spec.rate_of), spec.shape)


@record(eq=False)
class RateDensity(PlainDensity):
    """The one coordinate is the log of the rate."""

    counts: np.ndarray
    shape: float
    size = 1

    def values(self, position):
        return {"rate": np.exp(position[0])}

    def log_lik(self, values, rows):
        counts, rate = self.counts[rows, None], values["rate"]
        return counts * np.log(rate) - rate - gammaln(counts + 1)

    def log_prior(self, point):
        (log_rate,) = point
        log_prior = (self.shape - 1) * log_rate - np.exp(log_rate) - gammaln(self.shape)
        log_jacobian = log_rate
        return log_prior + log_jacobian
