"""The key `python`: a user's function that returns a `pymc.Model`. PyMC is imported only if that code must be run."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import Encoding
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models.brought_data import brought_table
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.models.pymc.code import Code
from bayeswf.models.pymc.excerpt import excerpt
from bayeswf.models.pymc.facts import Facts, OwnData, Reads
from bayeswf.models.pymc.model import Builds, PythonModel
from bayeswf.models.pymc.saved import NotRun
from bayeswf.models.pytensor_config import graph_work
from bayeswf.models.response import ResponseKey
from bayeswf.store.cache import digest
from bayeswf.workflow.fields import Text
from bayeswf.workflow.spec import ModelSpec

if TYPE_CHECKING:
    from bayeswf.models.pymc.built import Built


class PythonSpec(ModelSpec):
    python: Text = Field(description="file.py:function, which returns a pymc.Model.")
    response: ResponseKey = None


def candidates(entries: Sequence[ModelEntry[PythonSpec]], look: FirstLook) -> list[Candidate[PythonSpec]]:
    if not look.is_saved:
        for entry in entries:
            code = _code(entry, look.table)
            _ = code.path_and_name, code.declared(look.table, look.responses)
    if not look.may_run_code:
        return [NotRunCandidate(entry, Reading()) for entry in entries]
    return [PythonCandidate(entry, look) for entry in entries]


def own_table(entries: Sequence[ModelEntry[PythonSpec]], may_run_code: bool) -> Table:
    """For a workflow with no data: what the first function observes of its own, or else one row with no column."""
    empty = brought_table(str(entries[0].workflow.path), {})
    for entry in entries if may_run_code else ():
        code = _code(entry, empty)
        if (own := code.recall(OwnData, empty, None, partial(_observed_by, code))).values:
            return brought_table(str(code.path_and_name[0]), {own.name: np.array(own.values)})
    return empty


def _observed_by(code: Code) -> OwnData:
    function = code.loaded
    from bayeswf.models.pymc.own_data import observed_by

    return observed_by(function)


def _code(entry: ModelEntry[PythonSpec], table: Table) -> Code:
    spec, workflow = entry.spec, entry.workflow
    own = None if workflow.data.path else table
    return Code(spec.python, workflow.path.parent, entry.place("python"), spec.response, entry.place("response"), own)


class PythonCandidate(Candidate[PythonSpec]):
    """What the function reads is learnt by calling it."""

    def __init__(self, entry: ModelEntry[PythonSpec], look: FirstLook) -> None:
        self._code = _code(entry, look.table)
        self._reads = reads = self._code.recall(Reads, look.table, look.responses, partial(self._survey, look))
        reading = Reading(
            responses=reads.responses,
            columns=reads.columns,
            counts=frozenset(reads.counts),
            with_gaps=frozenset(reads.imputed),
            lags=frozenset(range(1, reads.history + 1)),
            history=reads.history,
        )
        super().__init__(entry, reading)

    def _survey(self, look: FirstLook) -> Reads:
        function = self._code.loaded
        from bayeswf.models.pymc import survey

        try:
            return survey.reads(function, look.table, self._code.declared(look.table, look.responses), look.responses)
        except InputError as error:
            if look.table.columns:
                raise
            remedy = "The workflow has no `data`, so the function got an empty table. Name the file that it reads."
            raise InputError(error.cause, error.place, remedy) from error

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        entry, code, reads, table = self.entry, self._code, self._reads, ground.table
        data = table.take(np.flatnonzero(table.files == table.files[0]))
        first = cache(partial(code.build, data, reads))
        methods = [method.name for method in entry.workflow.validation]
        key = entry.name, methods, digest(ground.rows, ground.test_rows), reads.responses, reads.columns, reads.history
        facts = code.recall(Facts, table, key, partial(self._appraise, first, ground, methods))
        recipe = facts.recipe
        head = [f"# python: {code.reference}", f"# reads: {', '.join(sorted(reads.columns))}"]
        model = PythonModel(
            name=entry.name,
            workflow=entry.workflow,
            table=table,
            sampling=entry.sampling,
            responses=reads.responses or ground.responses,
            columns=reads.columns,
            discrete=frozenset(reads.counts),
            parameter_info=facts.parameter_info,
            labels=facts.labels,
            outcome_columns=frozenset([*recipe.failures, *recipe.stand_ins]),
            lags=recipe.lags,
            facts=facts,
            builds=Builds(first, table, recipe),
            lines=(*head, *([f"# response: {code.response}"] if code.response else []), *excerpt(*code.path_and_name)),
            rows=ground.rows,
        )
        model.quantities.check()
        return model, list(facts.findings)

    def _appraise(self, first: "Callable[[], Built]", ground: CommonGround, methods: list[str]) -> Facts:
        built = first()
        from bayeswf.models.pymc.appraisal import appraise

        facts = appraise(built, self._reads, ground, self.entry.name, methods)
        if not (len(ground.test_rows) and facts.pointwise):
            return facts
        with graph_work():
            likelihood = Builds(first, ground.table, facts.recipe).with_tests(Encoding()).built.likelihood
            likelihood.check(ground.test_rows)
            return facts.model_copy(update={"test_key": likelihood.key})


class NotRunCandidate(Candidate[PythonSpec]):
    """For `validate`, `explain` and saved runs, which run nobody's code. It takes the other models' responses."""

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        entry = self.entry
        message = "Its Python code was not run, so only `bayeswf run` can check this model."
        note = Finding(code="python-not-run", severity="note", model=entry.name, message=message)
        code = _code(entry, ground.table)
        model = NotRun(entry.name, entry.workflow, ground.table, entry.sampling, ground.responses, code=code)
        return model, [note]
