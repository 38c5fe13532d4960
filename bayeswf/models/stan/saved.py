"""A Stan model in a saved run, which keeps the program's text. It is run only if a prediction is asked for."""

from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec

from bayeswf.core.protocols.fit import Fit, ParameterInfo
from bayeswf.core.protocols.model import DrawsOffers, ModelOffers
from bayeswf.core.protocols.prediction import Excuse
from bayeswf.core.records import record
from bayeswf.models.candidate import CommonGround, ModelEntry, Reading
from bayeswf.models.plain import NamedDraws
from bayeswf.models.plain_model import TableModel
from bayeswf.models.stan.draws import PROGRAM, Report, StanDraws
from bayeswf.models.stan.keys import StanSpec, read_setup
from bayeswf.models.stan.model import StanModel
from bayeswf.models.stan.points import Points
from bayeswf.models.stan.source import Source

_NO_STANLI = Excuse("is a Stan program, and stanli is not installed", "In the clone, run: pip install '.[stan]'")
_FIXED = Excuse("has fixed data, so it knows no new rows", "Make its inputs from columns.")


class SavedModel(TableModel[StanSpec]):
    """All that is known of the model before its fit is read, or where the program cannot be run."""

    def __init__(self, entry: ModelEntry[StanSpec], ground: CommonGround, fit: Fit | None = None) -> None:
        responses = fit.responses if fit else ground.responses
        super().__init__(entry, Reading(responses, responses, fit.discrete if fit else frozenset()), ground)
        self._ground, self._fit = ground, fit

    @property
    def parameter_info(self) -> tuple[ParameterInfo, ...]:
        return self._fit.parameter_info if self._fit else ()

    @property
    def offers(self) -> ModelOffers:
        return ModelOffers(restoring=self, no_new_rows=_FIXED if find_spec("stanli") else _NO_STANLI)

    def restore(self, fit: Fit) -> NamedDraws:
        entry = self.entry
        if isinstance(entry.spec.inputs, str) or not fit.responses or not find_spec("stanli"):
            return NamedDraws.saved(SavedModel(entry, self._ground, fit), entry.workflow, fit)
        setup = read_setup(entry, Source.kept(fit.sources[PROGRAM], entry.spec.stan), self.table, fit.responses)
        ground = replace(self._ground, rows=fit.rows, test_rows=fit.rows[:0])
        named = NamedDraws.saved(StanModel(entry, setup.reading(self.table), ground, setup, False), entry.workflow, fit)
        return Reopened(**vars(named))


@record(eq=False, kw_only=True)
class Reopened(NamedDraws):
    """The stored values, from which the coordinates are found again."""

    @cached_property
    def offers(self) -> DrawsOffers:
        assert isinstance(self.model, StanModel)
        scope = self.model.scope
        report = Report(self.model, scope)
        position = report.position(self.values)
        return StanDraws(self.model, Points(self.model.shared(scope, position), position), report, self.encoding).offers
