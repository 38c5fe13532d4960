"""`python: file.py:function`: a user's own `pymc.Model`, fitted and scored like any other model.

Its data are part of its graph, so the function always gets the whole table, and rows are left out of the likelihood
afterwards. Only `Code(run=True)` imports PyMC or runs the user's file.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from bayeswf.core.errors import Place
from bayeswf.core.protocols.fit import Sampling
from bayeswf.core.table import Table
from bayeswf.models.pymc import source
from bayeswf.models.pymc.outline import Outline
from bayeswf.models.pytensor_config import graph_work, import_pymc
from bayeswf.workflow.spec import Workflow


class Code:
    """A workflow's Python models. Without `run` they are outlines, which is all that a stored fit needs."""

    def __init__(self, workflow: Workflow, run: bool) -> None:
        self._workflow = workflow
        self._references = {name: spec.python for name, spec in workflow.models.items() if spec.python}
        self.runs, self._columns = run and bool(self._references), dict[str, list[str]]()

    @cached_property
    def _sources(self) -> dict[str, source.Source]:
        import_pymc()
        return {name: source.load(*self._arguments(name)) for name in self._references}

    def _arguments(self, name: str) -> tuple[str, Path, Place]:
        return self._references[name], self._workflow.path.parent, self._workflow.place("models", name, "python")

    def read_columns(self, table: Table, responses: Sequence[str]) -> list[str]:
        """The columns that the functions depend on. `responses` are those of the workflow's other models."""
        for name in self._references:
            source.locate(*self._arguments(name))
        if self.runs and self._sources:
            from bayeswf.models.pymc.survey import used_columns

            with graph_work():
                self._columns = {name: used_columns(each, table, responses) for name, each in self._sources.items()}
        return [column for columns in self._columns.values() for column in columns]

    def models(self, table: Table, sampling: Callable[[str], Sampling], responses: Sequence[str]) -> dict[str, Outline]:
        """The models, on the table as it stands once incomplete rows are dealt with."""
        outlines = {
            name: Outline(name, self._workflow, table, sampling(name), (*responses,)) for name in self._references
        }
        if not self.runs:
            return outlines
        from bayeswf.models.pymc.model import PythonModel

        with graph_work():
            return {
                name: PythonModel.of(each, self._sources[name], self._columns[name]) for name, each in outlines.items()
            }
