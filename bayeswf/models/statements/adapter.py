"""The key `model`: statements as the user typed them, perhaps with differential equations."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, ClassVar

from pydantic import Field

from bayeswf.core.errors import nearest
from bayeswf.core.table import Table
from bayeswf.language.parse import parse_expression, parse_statements
from bayeswf.models.candidate import FirstLook, ModelEntry
from bayeswf.models.statements.candidate import StatementCandidate, derived_quantities
from bayeswf.models.statements.structure.resolve import Source
from bayeswf.models.statements.structure.structure import State
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import Spec, Text, one_or_more
from bayeswf.workflow.mentions import names_in
from bayeswf.workflow.spec import DataSpec, ModelSpec

MAX_STATES = 100  # a stated limit, far above the handful that compartment models have


class StateSpec(Spec):
    """One state of a system of differential equations."""

    initial: Text = Field(description="Its value at the start.")
    rate: Text = Field(description="Its derivative with respect to time.")


class DoseSpec(Spec):
    """An amount that is added to a state at each row's time."""

    state: Text = Field(description="The state that receives the dose.")
    amount: Text = Field(description="The column of amounts.")


class OdeSpec(Spec):
    """Differential equations. Each state's name stands for its value at the row's time."""

    start: float | None = Field(default=None, description="The time at which the initial values hold.")
    states: dict[str, StateSpec] = Field(min_length=1, max_length=MAX_STATES, description="The states by name.")
    doses: Annotated[tuple[DoseSpec, ...], one_or_more(DoseSpec)] = Field(default=(), description="Doses.")


class StatementsSpec(ModelSpec):
    called: ClassVar[str] = "a model written as statements, under 'model'"

    model: Text = Field(description="Statements, one on each line.")
    ode: OdeSpec | None = None

    def mentioned_names(self) -> set[str]:
        return names_in(self.model)

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.ode is None:
            return
        for position, dose in enumerate(self.ode.doses):
            if dose.state not in self.ode.states:
                remedy = nearest(dose.state, self.ode.states)
                yield BadKeyError(("ode", "doses", position), f"There is no state '{dose.state}'.", remedy)
        if not data.time:
            yield BadKeyError(("ode",), "An ODE needs the time of each row.", "Name its column as data.time.")


def candidates(
    entries: Sequence[ModelEntry[StatementsSpec]], look: FirstLook
) -> list[StatementCandidate[StatementsSpec]]:
    return [StatementCandidate(entry, partial(_source, entry), look) for entry in entries]


def _source(entry: ModelEntry[StatementsSpec], table: Table) -> Source:
    """Typed statements are the same for every table."""
    statements = tuple(parse_statements(entry.spec.model, entry.place("model")))
    ode, derived = entry.spec.ode, derived_quantities(entry)
    if ode is None:
        return Source(statements, entry.place(), derived=derived)
    states = tuple(_state(name, ode, entry) for name in ode.states)
    return Source(statements, entry.place(), states, ode.start, derived)


def _state(name: str, ode: OdeSpec, entry: ModelEntry[StatementsSpec]) -> State:
    place = partial(entry.place, "ode", "states", name)
    return State(
        name,
        initial=parse_expression(ode.states[name].initial, place("initial")),
        rate=parse_expression(ode.states[name].rate, place("rate")),
        doses=tuple(dose.amount for dose in ode.doses if dose.state == name),
        place=place(),
    )
