"""The key `python`: a user's function that returns a `pymc.Model`. PyMC is imported only if that code may be run."""

from collections.abc import Sequence

from pydantic import Field

from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.models.pymc import source
from bayeswf.models.pymc.outline import Outline
from bayeswf.models.pytensor_config import graph_work, import_pymc
from bayeswf.workflow.fields import Text
from bayeswf.workflow.spec import ModelSpec


class PythonSpec(ModelSpec):
    python: Text = Field(description="file.py:function, which returns a pymc.Model.")


def candidates(entries: Sequence[ModelEntry[PythonSpec]], look: FirstLook) -> list[Candidate[PythonSpec]]:
    if not look.is_saved:
        for entry in entries:
            source.locate(entry.spec.python, entry.workflow.path.parent, entry.place("python"))
    if look.may_run_code:
        return [PythonCandidate(entry, look) for entry in entries]
    return [NotRun(entry, Reading()) for entry in entries]


class PythonCandidate(Candidate[PythonSpec]):
    """What the function reads is learnt by calling it."""

    def __init__(self, entry: ModelEntry[PythonSpec], look: FirstLook) -> None:
        import_pymc()
        from bayeswf.models.pymc import survey

        self._source = source.load(entry.spec.python, entry.workflow.path.parent, entry.place("python"))
        with graph_work():
            super().__init__(entry, survey.reading(self._source, look.table, look.responses))

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        from bayeswf.models.pymc.model import PythonModel

        with graph_work():
            model = PythonModel.of(_outline(self.entry, ground), self._source, self.reading.columns)
        return model, model.check(ground.rows, ground.bins)


class NotRun(Candidate[PythonSpec]):
    """For `validate`, `explain` and saved runs, which run nobody's code. It takes the other models' responses."""

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        message = "Its Python code was not run, so only `bayeswf run` can check this model."
        note = Finding(code="python-not-run", severity="note", model=self.entry.name, message=message)
        return _outline(self.entry, ground), [note]


def _outline(entry: ModelEntry[PythonSpec], ground: CommonGround) -> Outline:
    return Outline(entry.name, entry.workflow, ground.table, entry.sampling, ground.responses)
