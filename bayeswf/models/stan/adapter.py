"""The key `stan`: a Stan program, and how its data block is made from the table."""

from collections.abc import Sequence

from bayeswf.core.errors import InputError
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models.brought_data import brought_table
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.models.stan.audit import common_weight
from bayeswf.models.stan.keys import StanSpec, fixed_response, read_data, read_setup
from bayeswf.models.stan.model import StanModel
from bayeswf.models.stan.program import check_syntax
from bayeswf.models.stan.runtime import require_stanli
from bayeswf.models.stan.saved import SavedModel
from bayeswf.models.stan.source import Source, read_source


def candidates(entries: Sequence[ModelEntry[StanSpec]], look: FirstLook) -> list[Candidate[StanSpec]]:
    if look.is_saved:
        return [Saved(entry, Reading()) for entry in entries]
    found = [StanCandidate(entry, look) for entry in entries]
    _check_weights(found)
    return list(found)


def _check_weights(programs: Sequence["StanCandidate"]) -> None:
    """A weighted score is no density, and is on a scale of its own. Only a stored fit might share it."""
    weighted = {each.entry.name: each for each in programs if common_weight(each.program)}
    if not weighted or not (workflow := programs[0].entry.workflow).validation:
        return
    rivals = [name for name, spec in workflow.models.items() if name not in weighted and "fit" not in spec.own_keys()]
    if rivals:
        name, program = next((name, each.program) for name, each in weighted.items())
        raise InputError(
            f"The likelihood of '{name}' is multiplied by {common_weight(program)}, and that of '{rivals[0]}' is not, "
            "so their scores cannot be compared.",
            program.source.place(program.likelihood[0].statement.start),
            "Weight every model alike, or none. If a weight counts equal rows, repeat the rows.",
        )


def own_table(entries: Sequence[ModelEntry[StanSpec]], may_run_code: bool) -> Table:
    """For a workflow with no data: the response that the first program holds, or else one row with no column."""
    empty = brought_table(str(entries[0].workflow.path), {})
    for entry in entries:
        source = _source(entry)
        flow = check_syntax(source)
        if found := fixed_response(entry, flow, read_data(entry, source, flow, empty)[1] or {}):
            name, values = found
            file = entry.spec.inputs if isinstance(entry.spec.inputs, str) else str(entry.workflow.path)
            return brought_table(file, {name: values})
    return empty


def _source(entry: ModelEntry[StanSpec]) -> Source:
    require_stanli(entry.place("stan"))
    return read_source(entry.workflow.path.parent / entry.spec.stan, entry.place("stan"))


class StanCandidate(Candidate[StanSpec]):
    def __init__(self, entry: ModelEntry[StanSpec], look: FirstLook) -> None:
        self._setup, self._may_run = read_setup(entry, _source(entry), look.table, look.responses), look.may_run_code
        self.program = self._setup.program
        super().__init__(entry, self._setup.reading(look.table))

    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        model = StanModel(self.entry, self.reading, ground, self._setup, self._may_run)
        return model, model.check()


class Saved(Candidate[StanSpec]):
    def bind(self, ground: CommonGround) -> tuple[Model, list[Finding]]:
        return SavedModel(self.entry, ground), []
