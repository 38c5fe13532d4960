"""What the models use each column for, which decides whether a cell such as 007 is a label or a number."""

from collections.abc import Iterable

from bayeswf.core.records import record
from bayeswf.core.table import LabelUse, Table


@record
class ColumnRoles:
    """`labels` tell levels apart, `groups` have pooled levels, and `numbers` enter arithmetic. They may overlap."""

    labels: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()


def label_uses(roles: Iterable[ColumnRoles], table: Table) -> dict[str, LabelUse]:
    """The columns that tell levels apart for any model, and what for. The table's series are groups."""
    labels, groups, numbers = {table.series}, {table.series}, {table.time}
    for each in roles:
        labels |= each.labels
        groups |= each.groups
        numbers |= each.numbers
    uses: dict[str, LabelUse] = {}
    for name in table.columns:
        if name not in labels:
            continue
        if name in numbers:
            uses[name] = "number"
        elif name in groups:
            uses[name] = "group"
        else:
            uses[name] = "factor"
    return uses
