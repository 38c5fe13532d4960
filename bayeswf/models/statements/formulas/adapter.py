"""The key `formula`: a regression in lme4's notation, which is written out as statements."""

from collections.abc import Mapping, Sequence
from functools import partial

from bayeswf.core.table import Table
from bayeswf.models.candidate import FirstLook, ModelEntry
from bayeswf.models.statements.candidate import StatementCandidate, derived_quantities
from bayeswf.models.statements.formulas.formula import check_named_columns
from bayeswf.models.statements.formulas.hyperpriors import with_hyperpriors
from bayeswf.models.statements.formulas.priors import PriorBook, WrittenPrior, check_priors, read_priors
from bayeswf.models.statements.formulas.spec import FormulaSpec
from bayeswf.models.statements.formulas.system import lower_formula
from bayeswf.models.statements.structure.resolve import Source
from bayeswf.workflow.spec import Workflow


def candidates(entries: Sequence[ModelEntry[FormulaSpec]], look: FirstLook) -> list[StatementCandidate[FormulaSpec]]:
    formulas = _Formulas(entries)
    found = [StatementCandidate(entry, partial(formulas.source, entry.name), look) for entry in entries]
    if not look.is_saved:
        for entry in entries:
            check_named_columns(entry.spec, look.table, entry.place)
    return found


class _Formulas:
    """A workflow's formulas are written out together, because a shared prior must mean the same to them all."""

    def __init__(self, entries: Sequence[ModelEntry[FormulaSpec]]) -> None:
        self._entries = entries
        self._sources: dict[Table, dict[str, Source]] = {}

    def source(self, name: str, table: Table) -> Source:
        if table not in self._sources:
            self._sources[table] = self._written_out(table)
        return self._sources[table][name]

    def _written_out(self, table: Table) -> dict[str, Source]:
        workflow = self._entries[0].workflow
        shared = _priors(workflow.priors, workflow)
        books, sources = {}, {}
        for entry in self._entries:
            book = books[entry.name] = PriorBook(_priors(entry.spec.priors, workflow, "models", entry.name), shared)
            statements = with_hyperpriors(lower_formula(entry.spec, table, book, entry.place), book, table)
            sources[entry.name] = Source(tuple(statements), entry.place(), derived=derived_quantities(entry))
        check_priors(books, shared)
        return sources


def _priors(texts: Mapping[str, str], workflow: Workflow, *under: str) -> dict[str, WrittenPrior]:
    return read_priors(texts, {key: workflow.place(*under, "priors", key) for key in texts})
