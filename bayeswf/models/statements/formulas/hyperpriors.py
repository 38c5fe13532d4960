"""Parameters that only a formula's priors name, as `tau` in `b: normal(0, tau)`."""

from collections.abc import Sequence

from bayeswf.core.errors import InputError
from bayeswf.core.table import Table
from bayeswf.language.syntax import Name, Statement, Tilde, bare, names
from bayeswf.models.statements.formulas.priors import PriorBook


def with_hyperpriors(statements: Sequence[Statement], book: PriorBook, table: Table) -> list[Statement]:
    """With a statement for each key that a prior in use reads as a name, and that means nothing else to the model."""
    heads = [target for line in statements for target in (line.targets if isinstance(line, Tilde) else [line.target])]
    taken = {head.id for head in heads if isinstance(head, Name)} | set(map(bare, book.offered))
    pending = [line for line in statements if isinstance(line, Tilde) and line.key is not None and not line.default]
    added: list[Statement] = []
    while pending:
        for name in names(pending.pop(0).law):
            written = book.own.get(name) or book.shared.get(name)
            if written is None or name in taken:
                continue
            if name in table:
                cause = f"The prior '{name}' has the name of a column."
                raise InputError(cause, written.place, "Give the parameter a name that no column has.")
            taken.add(name)
            added.append(line := book.statement([Name(name)], [name], written.law, written.place))
            pending.append(line)
    return [*reversed(added), *statements]
