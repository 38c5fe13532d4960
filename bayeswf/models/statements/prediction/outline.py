"""What predictions and plots may know of a model, read from its structure."""

from bayeswf.core.protocols.prediction import PlotHints, ResponseForm, RowNeeds
from bayeswf.language.syntax import Call, Name, walk
from bayeswf.models.statements.prediction import inputs
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import ORDINAL
from bayeswf.models.statements.structure.levels import column_roles
from bayeswf.models.statements.structure.structure import Structure, without_contrast
from bayeswf.models.statements.structure.true_values import describing_columns, inexact_columns


def row_needs(design: Design, typical: bool) -> RowNeeds:
    structure, table = design.structure, design.table
    columns, roles = inputs.needed_columns(structure, table), column_roles(structure)
    ordering = {table.series, table.time} if structure.states or structure.overall.reach else set()
    if typical:
        unread = inputs.group_columns(structure) - roles.numbers - ordering
        columns = [name for name in columns if name not in unread]
    return RowNeeds(
        columns=columns,
        roles=roles,
        events=frozenset(structure.dose_columns),
        lagged_responses=inputs.lagged_responses(structure),
        lags=structure.overall.reach,
        has_states=bool(structure.states),
        noise=frozenset(columns) - inputs.mean_columns(structure) - ordering,
        inexact=inexact_columns(structure),
        imputed=structure.imputed,
    )


def response_forms(structure: Structure) -> dict[str, ResponseForm]:
    forms = {}
    for likelihood in structure.likelihoods:
        forms[likelihood.response] = ResponseForm(
            outcomes=likelihood.outcomes,
            ordered=not likelihood.outcomes or likelihood.law.name in ORDINAL,
            text=structure.categories.get(likelihood.response, ()),
            binary=likelihood.law.name == "bernoulli",
        )
    return {name: forms[name] for name in structure.responses}


def plot_hints(design: Design) -> PlotHints:
    """A column that indexes a parameter is a group, or a factor if it has a reference level."""
    structure = design.structure
    parameters = structure.parameters.values()
    indices = [item for each in parameters for item in each.index if item not in each.numeric_items]
    groups, factors = [], []
    for item in indices:
        plain = without_contrast(item)
        if not isinstance(plain, Name) or plain.id not in design.table.columns:
            continue
        if plain is item:
            groups.append(plain.id)
        else:
            factors.append(plain.id)
    counts = [arg for each in structure.likelihoods for _, arg, domain in each.law.domains() if domain == "count"]
    nodes = (node for expr, _ in structure.expressions() for node in walk(expr))
    ranks = [node for node in nodes if isinstance(node, Call) and node.function == "rank"]
    stepped = frozenset(structure.facts(*indices, *counts, *ranks).read) | inexact_columns(structure)
    return PlotHints(groups, factors, stepped, inputs.offset_columns(structure) | describing_columns(structure))
