"""Which columns serve as labels, and what the models make of their levels."""

from collections import Counter

from bayeswf.core.arrays import Ints
from bayeswf.core.errors import listing
from bayeswf.core.results import Finding
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import number_label
from bayeswf.language.syntax import Call, Expr, Name, Text, names, walk
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.laws import CHAINS, ORDINAL
from bayeswf.models.statements.structure.structure import Structure, index_columns, index_label

_MOST_LISTED = 12  # outcomes in one sentence


def column_roles(structure: Structure) -> ColumnRoles:
    """Which columns tell the model's levels apart, and which enter its arithmetic. A chain's time does both."""
    columns = [column for owner in structure.named_quantities for column in index_columns(owner.index)]
    indices: Counter[Expr] = Counter(column for column in columns if isinstance(column, Name))
    indices -= Counter(column for each in structure.fields.values() for column in index_columns(each.numeric_items))
    times = [each.index[-1] for each in structure.fields.values() if each.law.name in CHAINS]
    others = Counter(expr for expr, _ in structure.expressions()) - indices
    nodes = (node for expr in others for node in walk(expr, _takes_numbers))
    effects = [each for each in structure.parameters.values() if not each.top_level]
    pooled = (item for each in effects for item in each.index if item not in each.numeric_items)
    return ColumnRoles(
        labels=frozenset(name for item in (*indices, *times) for name in names(item)).union(_compared(structure)),
        groups=structure.facts(*pooled).read,
        numbers=frozenset(node.id for node in nodes if isinstance(node, Name)).union(structure.dose_columns),
    )


def _takes_numbers(node: Expr) -> bool:
    """An index and a comparison with a label do not."""
    return isinstance(node, Call) and node.function != "is"


def _compared(structure: Structure) -> dict[str, set[str]]:
    """By column, the labels that it is compared with."""
    found: dict[str, set[str]] = {}
    for expr, _ in structure.expressions():
        for node in walk(expr):
            match node:
                case Call("is", (Name(column), Text(text))):
                    found.setdefault(column, set()).add(text)
    return found


def notes(design: Design, rows: Ints) -> list[Finding]:
    """Name each success, order and reference."""
    sentences = describe(design, rows)
    advice = "To choose otherwise, list the column's labels in order under data.levels."
    return [Finding(code="levels", severity="note", message=sentence, advice=advice) for sentence in sentences]


def describe(design: Design, rows: Ints) -> list[str]:
    """A sentence for each success, order and reference of one model."""
    structure, sentences = design.structure, []
    for likelihood in structure.likelihoods:
        name = likelihood.response
        labels = structure.categories.get(name)
        outcomes = [f"'{labels[int(value)] if labels else number_label(value)}'" for value in likelihood.outcomes]
        if outcomes and likelihood.law.name == "bernoulli":
            sentences.append(f"The success of {name} is {outcomes[1]}, against {outcomes[0]}.")
        elif outcomes and likelihood.law.name in ORDINAL:
            sentences.append(f"The order of {name} is {listing(outcomes, _MOST_LISTED)}.")
        elif outcomes:
            sentences.append(f"The reference of {name} is {outcomes[0]}.")
    references = {index_label(item): level for item, level in design.references(rows).items()}
    for name, compared in _compared(structure).items():
        first, *others = design.table.column(name).present or ("",)
        if compared == set(others):  # a 0/1 column for each label but one, as a factor that varies by group has
            references.setdefault(name, first)
    return sentences + [f"The reference of {name} is '{level}'." for name, level in references.items()]
