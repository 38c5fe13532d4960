"""A model's keys, read against its program: the inputs, which of them are the response, and on what scale."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import Field

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, listing
from bayeswf.core.records import record
from bayeswf.core.table import Table
from bayeswf.language.syntax import Name, listed, unparse, walk
from bayeswf.models.candidate import ModelEntry, Reading
from bayeswf.models.response import ResponseKey, ResponseScale
from bayeswf.models.stan import brms
from bayeswf.models.stan.feed import Feed
from bayeswf.models.stan.flow import Flow
from bayeswf.models.stan.inputs import Input, Kind, column_roles, is_lag, lags_of, read_data_file, read_inputs
from bayeswf.models.stan.program import Program, check_syntax
from bayeswf.models.stan.source import Source
from bayeswf.workflow.fields import MappingOr, Text
from bayeswf.workflow.mentions import names_in
from bayeswf.workflow.spec import ModelSpec, Workflow

type Value = Text | tuple[Value, ...]


class StanSpec(ModelSpec):
    stan: Text = Field(description="A Stan program, relative to the workflow.")
    inputs: MappingOr[Value, Text] = Field(
        default={}, description="The data block's variables as expressions of columns, or a Stan data file."
    )
    response: ResponseKey = None

    def mentioned_names(self) -> set[str]:
        written = str(list(self.inputs.values())).replace("'", " ") if isinstance(self.inputs, dict) else ""
        return names_in(f"{written} {self.response or ''}")


@record
class Setup:
    """Data that read no column are `fixed`, and then there are no `inputs`. A program may have no known response."""

    program: Program
    inputs: Mapping[str, Input]
    fixed: Mapping[str, object] | None
    scale: ResponseScale | None

    def reading(self, table: Table) -> Reading:
        responses = (self.scale.column,) if self.scale else ()
        read = [name for each in self.inputs.values() for name in each.columns]
        lags = [lag for each in self.inputs.values() for lag in lags_of(each.expr)]
        return Reading(
            responses=responses,
            columns=tuple(dict.fromkeys([*(self.scale.columns(table) if self.scale else ()), *read])),
            counts=frozenset(responses if self.program.is_discrete else ()),
            roles=column_roles(self.inputs, self.scale.column if self.scale else None),
            lags=frozenset(back for _, back, _ in lags),
            history=max((needed for _, _, needed in lags), default=0),
        )

    @property
    def from_response(self) -> list[str]:
        """The inputs that read the response other than through a lag."""
        if self.scale is None:
            return []
        column = Name(self.scale.column)
        return [name for name, each in self.inputs.items() if column in walk(each.expr, lambda node: not is_lag(node))]


def scores_rows(workflow: Workflow) -> bool:
    return any(method.name != "bayes_factor" for method in workflow.validation)


def read_setup(entry: ModelEntry[StanSpec], source: Source, table: Table, preferred: Sequence[str]) -> Setup:
    """`preferred` are the responses of the workflow's other models."""
    flow, written = check_syntax(source), entry.spec.response
    inputs, fixed = read_data(entry, source, flow, table)
    if scores_rows(entry.workflow) and brms.is_from_brms(flow):
        if fixed and fixed[brms.PRIOR_ONLY]:
            remedy = 'Export the data without sample_prior = "only", or choose `validation: none`.'
            raise InputError(
                f"{brms.PRIOR_ONLY} is set, so the program ignores its response.", entry.place("inputs"), remedy
            )
        flow = brms.with_log_lik(flow)
    scale = ResponseScale.read(written, table, entry.place("response"), preferred) if written else None
    if fixed is not None:
        program = Program(source, flow, tuple(observed_in_data(entry, flow)))
        return Setup(program, {}, fixed, scale or _column_like(entry, flow, fixed, table))
    scale = scale or _scale_of_variate(entry, flow, inputs, table, preferred)
    responses = [name for name, each in inputs.items() if scale and each.reads_own(scale.column)]
    if scale and not responses:
        cause = f"The response is {scale.text}, and no input gives the program the column '{scale.column}'."
        raise InputError(cause, entry.place("response"), "Name what the program's likelihood is of.")
    responses.sort(key=lambda name: name not in flow.observed)
    return Setup(Program(source, flow, tuple(responses)), inputs, None, scale)


def read_data(
    entry: ModelEntry[StanSpec], source: Source, flow: Flow, table: Table
) -> tuple[dict[str, Input], dict[str, object] | None]:
    """The inputs, or else the fixed data."""
    written, place = entry.spec.inputs, entry.place("inputs")
    if isinstance(written, str):
        data = read_data_file(entry.workflow.path.parent / written, place)
        if lacking := [each for name, each in flow.data.items() if name not in data]:
            cause = f"{written} has no value for '{lacking[0].name}'."
            raise InputError(cause, source.place(lacking[0].start), "Export the data with the program that reads them.")
        return {}, {name: _as_declared(data[name], len(each.dimensions)) for name, each in flow.data.items()}
    inputs = read_inputs(written, flow.data, source, table, place)
    if any(each.kind is not Kind.CONSTANT or each.columns for each in inputs.values()):
        return inputs, None
    rows = np.arange(len(table))
    return {}, {
        name: np.asarray(value).tolist() for name, value in Feed(inputs, table, rows, None).sheet(rows).data.items()
    }


def _as_declared(value: object, dimensions: int) -> object:
    """R has no scalars, so its writers box a number, or unbox a vector of one."""
    if dimensions == 0 and isinstance(value, list) and len(value) == 1:
        return value[0]
    return [value] if dimensions == 1 and not isinstance(value, list) else value


def observed_in_data(entry: ModelEntry[StanSpec], flow: Flow) -> list[str]:
    """The variables of fixed data whose density the program takes. `response` may choose among several."""
    return [name for name in flow.observed if name in names_in(entry.spec.response or "")] or flow.observed


def fixed_response(entry: ModelEntry[StanSpec], flow: Flow, fixed: Mapping[str, object]) -> tuple[str, Floats] | None:
    """The name and values of the one variable whose density the program takes, if it is a list of numbers."""
    observed = observed_in_data(entry, flow)
    if len(observed) != 1:
        return None
    try:
        values = np.array(fixed[observed[0]], dtype=float)
    except (TypeError, ValueError):
        return None
    return (observed[0], values.ravel()) if values.ndim < 2 and values.size and np.isfinite(values).all() else None


def _column_like(
    entry: ModelEntry[StanSpec], flow: Flow, fixed: Mapping[str, object], table: Table
) -> ResponseScale | None:
    if not (found := fixed_response(entry, flow, fixed)):
        return None
    for name in sorted(table.columns, key=lambda name: name != found[0]):
        numbers = table.column(name).numbers
        if numbers is not None and is_same_response(numbers, found[1]):
            return ResponseScale.read(name, table, entry.place("inputs"))
    raise InputError(
        f"The program's likelihood is of '{found[0]}', and no column of {table.files[0]} has its values.",
        entry.place("inputs"),
        "Say what it is of in `response`, as in log(y). Models of different data need separate workflows.",
    )


def is_same_response(one: Floats, other: Floats) -> bool:
    """Up to the digits that a data file may have dropped."""
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-5, atol=1e-4 * np.abs(other).mean())


def _scale_of_variate(
    entry: ModelEntry[StanSpec], flow: Flow, inputs: Mapping[str, Input], table: Table, preferred: Sequence[str]
) -> ResponseScale | None:
    """Without `response`, it is the input whose density the program takes."""
    variates = [inputs[name] for name in flow.observed if inputs[name].is_by_row]
    variates = [each for each in variates if set(each.columns) & set(preferred)] or variates
    if len(variates) != 1 or len(listed(variates[0].expr)) != 1:
        if not (variates or entry.workflow.validation):
            return None
        found = f" It takes the density of {listing(each.declared.name for each in variates)}." if variates else ""
        remedy = "Name what log_lik scores, as in `response: y` or `response: log(y)`."
        raise InputError(f"The response of this program is not known.{found}", entry.place(), remedy)
    each = variates[0]
    is_labels = table.column(each.columns[0]).numbers is None
    return ResponseScale.read(each.columns[0] if is_labels else unparse(each.expr), table, each.place, preferred)
