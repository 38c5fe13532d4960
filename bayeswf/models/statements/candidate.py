"""The candidate of every model that comes down to statements, whether they were typed or made from a formula."""

from collections.abc import Callable

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import Place, listing
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading, yaml_lines
from bayeswf.models.statements.discrete.checks import check_values
from bayeswf.models.statements.model import StatementModel
from bayeswf.models.statements.structure import fields, levels
from bayeswf.models.statements.structure.covariances import Covariance, read_covariance
from bayeswf.models.statements.structure.resolve import Source
from bayeswf.models.statements.structure.soundness import check_levels, check_scalar, check_structure
from bayeswf.models.statements.structure.support import Support
from bayeswf.models.statements.structure.true_values import check_unscored
from bayeswf.models.statements.values import Values
from bayeswf.workflow.spec import ModelSpec, Workflow


class StatementCandidate[S: ModelSpec](Candidate[S]):
    """`source` gives the statements for a table, since a formula's depend on the labels that its rows hold.

    Only a table tells a column from a parameter, so the names are resolved in a draft, on the data as read.
    """

    def __init__(self, entry: ModelEntry[S], source: Callable[[Table], Source], look: FirstLook) -> None:
        self._source = source
        self._draft = StatementModel.of(entry.name, source(look.table), look.table, entry.sampling)
        self._covariances = {} if look.is_saved else _covariances(self._draft, entry.workflow)
        super().__init__(entry, _reading(self._draft))

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        model = self._model(ground)
        return model, levels.notes(model.design, ground.rows) + _restarts(model, ground.scored)

    def explain(self, ground: CommonGround) -> list[str]:
        model = self._model(ground)
        comments = [f"# {sentence}" for sentence in levels.describe(model.design, ground.rows)]
        statements = [f"  {statement}" for statement in model.statements(ground.rows)]
        return [*comments, "model: |", *statements, *yaml_lines(self.entry.spec, ["ode"])]

    def _model(self, ground: CommonGround) -> StatementModel:
        table, draft = ground.table, self._draft
        if table.columns is draft.table.columns:  # no row was dropped or added, and no label respelt
            model = draft.on(table)
        else:
            model = StatementModel.of(draft.name, self._source(table), table, draft.sampling)
        model = model.with_bins(ground.bins).with_covariances(self._covariances)
        self._check(model, ground)
        return model

    def _check(self, model: StatementModel, ground: CommonGround) -> None:
        check_structure(model.structure)
        check_unscored(model.structure)
        fields.check_inputs(model.design)
        Support(model.design, ground.scored, model.name).check_inputs()
        design = model.design.encoded(model.encode(ground.rows))
        check_levels(design, ground.scored)
        fields.check_known_labels(design, ground.scored)
        Support(design, ground.scored, model.name).check()
        for name in self.entry.spec.derived:
            check_scalar(design, model.structure.definitions[name].value, self.entry.place("derived", name))
        for text, place in self.entry.workflow.hypotheses(model.name).items():
            model.check_hypothesis(text, place)
        check_values(Values(model, design, ground.scored, 1, {}), model.names.picks)


def _restarts(model: StatementModel, rows: Ints) -> list[Finding]:
    """A dropped row takes with it all that a recursion had built up, which the rows after it then lack."""
    if not model.structure.carried:
        return []
    past = model.design.with_past(rows)
    if not len(restarts := past[model.table.lag_was_dropped([1])[past]]):
        return []
    lines = listing(model.table.describe(restarts))
    message = f"After each dropped row, the definitions through their own lag start again from their fill: at {lines}."
    advice = "If they have a long memory, as a slow adstock has, fill the gaps in the data."
    return [Finding(code="recursion-restarts", severity="warning", model=model.name, message=message, advice=advice)]


def derived_quantities[S: ModelSpec](entry: ModelEntry[S]) -> tuple[tuple[str, str, Place], ...]:
    """As `Source.derived` holds them: name, text and place."""
    return tuple((name, text, entry.place("derived", name)) for name, text in entry.spec.derived.items())


def _covariances(model: StatementModel, workflow: Workflow) -> dict[str, Covariance]:
    """The files that the model names. A saved run has them in its fits."""
    places = {
        each.law.option: each.place for each in model.structure.fields.values() if each.law.name == "known_covariance"
    }
    return {path: read_covariance(workflow.path.parent / path, workflow.data, place) for path, place in places.items()}


def _reading(model: StatementModel) -> Reading:
    structure = model.structure
    looks_back = structure.overall.reach > 0
    return Reading(
        responses=model.responses,
        columns=model.columns,
        counts=model.discrete,
        with_gaps=structure.sparse_columns | structure.imputed,
        imputed=structure.imputed,
        doses=structure.dose_columns,
        weights=structure.weights,
        roles=levels.column_roles(structure),
        lags=structure.overall.steps if looks_back else frozenset(),
        history=structure.overall.history if looks_back else 0,
    )
