"""What a method or check may declare that it needs, and the one function that refuses a model which cannot give it.

    NEEDS = (POINTWISE,)                   # declared, and held against each model by `require` before any sampling
    POINTWISE.of(fit).log_lik(rows)        # used later, with no further test

What is useful but not needed is read straight from `offers`, as in `if cdfs := fit.offers.cdfs`.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.model import Draws, DrawsOffers, Model, ModelOffers
from bayeswf.core.records import record


class Need(Protocol):
    @property
    def gives(self) -> str:
        """The words that follow "needs" in a refusal."""

    def is_met(self, model: Model) -> bool: ...


def require(model: Model, needs: Iterable[Need], asker: str, place: Place | None, remedy: str, cause: str = "") -> None:
    """Refuse the model for the first of `needs` that it does not meet. A `cause` replaces the usual one."""
    for need in needs:
        if not need.is_met(model):
            if excuse := model.offers.excuses.get(need.gives):
                own = f"{asker} needs {need.gives}, and the model '{model.name}' {excuse.cause}."
                raise InputError(own, place, excuse.remedy)
            usual = f"{asker} needs {need.gives}, which the model '{model.name}' cannot give."
            raise InputError(cause or usual, place, remedy)


@record
class Promise:
    """Something that holds of a model, and has no methods to call."""

    gives: str
    promised: Callable[[ModelOffers], bool]

    def is_met(self, model: Model) -> bool:
        return self.promised(model.offers)


@record
class DrawsCapability[T](Promise):
    """Promised by the model before sampling, and found on its draws afterwards."""

    find: Callable[[DrawsOffers], T | None]

    def of(self, draws: Draws) -> T:
        return _present(self.find(draws.offers), self, draws.model)


@record
class ModelCapability[T]:
    gives: str
    find: Callable[[ModelOffers], T | None]

    def is_met(self, model: Model) -> bool:
        return self.find(model.offers) is not None

    def of(self, model: Model) -> T:
        return _present(self.find(model.offers), self, model)


def _present[T](found: T | None, need: Need, model: Model) -> T:
    """A miss here is a bug and not bad input: a need was not declared, or an adapter broke its promise."""
    if found is None:
        raise TypeError(f"The model '{model.name}' was asked for {need.gives}, which it does not offer.")
    return found


REFITS = ModelCapability("fits to a part of the rows", lambda model: model.refits)
PRIOR_DRAWS = ModelCapability("draws from the prior", lambda model: model.prior_draws)
FAKE_RESPONSES = ModelCapability("a fit to simulated responses", lambda model: model.fake_responses)
RESCALING = ModelCapability("priors that can be made wider and narrower", lambda model: model.rescaling)

NORMALISED_PRIOR = Promise("priors that integrate to 1", lambda model: model.normalised_prior)
TEST_ROWS = Promise("predictions for rows of another file", lambda model: model.test_rows)

POINTWISE = DrawsCapability(
    "a log-likelihood for each row", lambda model: model.pointwise, lambda draws: draws.pointwise
)
CDFS = DrawsCapability("the CDF of the response", lambda model: model.cdfs, lambda draws: draws.cdfs)
MEANS = DrawsCapability("the mean of the response", lambda model: model.means, lambda draws: draws.means)
SIMULATION = DrawsCapability("simulated responses", lambda model: model.simulation, lambda draws: draws.simulation)
PRIOR_DENSITY = DrawsCapability(
    "the density of each prior", lambda model: model.prior_density, lambda draws: draws.prior_density
)
EFFECTS = DrawsCapability("the effects of a group never seen", lambda model: model.effects, lambda draws: draws.effects)
FRESH_EFFECTS = DrawsCapability(
    "fresh effects for a held-out group", lambda model: model.fresh_effects, lambda draws: draws.fresh_effects
)
NEW_ROWS = DrawsCapability("predictions of new rows", lambda model: model.new_rows, lambda draws: draws.new_rows)
DENSITY = DrawsCapability(
    "the posterior density at points other than the draws", lambda model: model.density, lambda draws: draws.density
)
