"""Parameters that are read through other columns than those they were declared on, as in `ability[away]`.

Such a parameter's index becomes `either(home, away)`, with a column for each view, so its axis has all their labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Expr, Name, call, label, names, walk
from bayeswf.models.statements.structure.axis import Axis
from bayeswf.models.statements.structure.structure import (
    Index,
    Structure,
    columns_of,
    is_read_through,
    without_contrast,
)
from bayeswf.workflow.tables.spelling import matched, meaning

MAX_VIEWS = 100  # a team of eleven against another needs 21; each view costs a pass over the rows
MEMBERSHIP = "r_mm("  # in the name of such an effect, which the statements of `explain` keep

type Swaps = Mapping[Expr, Expr]
"""For each declared column that a view replaces, the column in its place."""


def with_views(structure: Structure) -> Structure:
    swaps: list[Swaps] = [{}]
    views: dict[Name, int] = {}
    for expr, place in structure.expressions():
        for node in walk(expr):
            if isinstance(node, Name) and is_read_through(node) and node not in views:
                declared = map(without_contrast, structure.index_of(node.id))
                swap = {own: other for own, other in zip(declared, node.index, strict=True) if own != other}
                if swap not in swaps:
                    swaps.append(swap)
                views[node] = swaps.index(swap)
        if len(swaps) > MAX_VIEWS:
            raise InputError(f"Parameters are read through more than {MAX_VIEWS} sets of columns.", place, "Use fewer.")
    if not views:
        return structure
    seen_in = _views_by_name(structure, views)

    def widened(name: str) -> Index:
        own = [swap if view in seen_in.get(name, ()) else {} for view, swap in enumerate(swaps)]
        return tuple(_in_views(item, own) for item in structure.index_of(name))

    parameters = {name: replace(each, index=widened(name)) for name, each in structure.parameters.items()}
    definitions = {name: replace(each, index=widened(name)) for name, each in structure.definitions.items()}
    return replace(structure, parameters=parameters, definitions=definitions, views=views)


def _views_by_name(structure: Structure, views: Mapping[Name, int]) -> dict[str, set[int]]:
    """What is read in a view needs all that its prior or its definition reads in that view too."""
    found: dict[str, set[int]] = {}
    pending = [(written.id, view) for written, view in views.items()]
    while pending:
        name, view = pending.pop()
        if view in found.setdefault(name, set()):
            continue
        found[name].add(view)
        if name in structure.parameters:
            pending += [(used, view) for expr in structure.parameters[name].law.expressions() for used in names(expr)]
        elif name in structure.definitions:
            pending += [(used, view) for used in names(structure.definitions[name].value)]
    return found


def _in_views(item: Expr, swaps: Sequence[Swaps]) -> Expr:
    own = without_contrast(item)
    columns = tuple(swap.get(own, own) for swap in swaps)
    if set(columns) == {own}:
        return item
    either = Call("either", columns)
    return either if own is item else call("contrast", either)


def check_shared_labels(name: str, item: Expr, table: Table, place: Place) -> None:
    """Columns that are read as one axis must overlap, and must write their numbers alike."""
    if len(columns := list(dict.fromkeys(columns_of(item)))) < 2:
        return
    axis = Axis.of([table.column(label(column)) for column in columns])
    held = {
        label(column): set(axis.labels[positions].tolist()) - {""}
        for column, positions in zip(columns, axis.positions, strict=True)
    }
    first, *rest = held
    linked, labels = [first], set(held[first])
    while rest:
        column = next((other for other in rest if held[other] & labels), rest[0])
        _check_padding(name, column, held[column] - labels, labels - held[column], place)
        if held[column].isdisjoint(labels) and not _may_be_apart(name, held[column], labels):
            raise InputError(
                f"'{name}' is read through {listing(linked)} and through {column}, which share no label: "
                f"{first} has '{min(held[first], default='')}', and {column} has '{min(held[column], default='')}'.",
                place,
                f"If they name the same things, spell them alike. If not, give {column} a parameter of its own.",
            )
        linked.append(column)
        rest.remove(column)
        labels |= held[column]


def _may_be_apart(name: str, here: set[str], there: set[str]) -> bool:
    """mm() says that its columns are of one kind, as sires and dams are. Case alone is still a slip."""
    return MEMBERSHIP in name and set(map(str.casefold, here)).isdisjoint(map(str.casefold, there))


def _check_padding(name: str, column: str, only_here: set[str], only_there: set[str], place: Place) -> None:
    """One such pair as 07 and 7 may be two labels. More show that one column pads its numbers and another does not."""
    whole = sorted(text for text in only_here if isinstance(value := meaning(text), float) and value.is_integer())
    twins = zip(whole, matched(whole, sorted(only_there), by_value=True), strict=True)
    if len(differing := [(here, there) for here, there in twins if here != there]) > 1:
        here, there = differing[0]
        cause = f"'{name}' is read through {column}, which writes '{here}' where another of its columns has '{there}'."
        raise InputError(cause, place, "If they are the same labels, spell them alike. If not, rename them.")
