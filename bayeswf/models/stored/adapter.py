"""`fit:`, a fit that another tool made of the workflow's data. It can be scored and summarised, and never refitted."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from bayeswf.core.errors import InputError, Place, listing
from bayeswf.core.held import Held, Source, is_a
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.models import stored
from bayeswf.models.brought_data import brought_table
from bayeswf.models.candidate import Candidate, CommonGround, FirstLook, ModelEntry, Reading
from bayeswf.models.response import ResponseKey, ResponseScale
from bayeswf.models.stored.model import StoredModel, read_contents
from bayeswf.models.stored.paths import expand
from bayeswf.models.stored.rows import match_positions, match_rows
from bayeswf.models.stored.source import JOINTLY, LogLikelihood, check_choices, check_size
from bayeswf.store import results_file
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import Text, Texts
from bayeswf.workflow.spec import DataSpec, ModelSpec, SamplingSpec


class StoredSpec(ModelSpec):
    fit: Texts = Field(description="A fit made elsewhere, in the order of the data's rows: a file, pattern or list.")
    response: ResponseKey = None
    variable: Text | None = Field(default=None, description="The fit's log-likelihood, where it has several.")
    discrete: bool | None = Field(default=None, description="Whether the fit scores probabilities, as of counts.")

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.sampling.model_dump() != SamplingSpec().model_dump():
            yield BadKeyError(("sampling",), "A stored fit is not sampled again.", "Remove the key.")

    def mentioned_names(self) -> set[str]:
        return {self.response} if self.response else set()


def candidates(entries: Sequence[ModelEntry[StoredSpec]], look: FirstLook) -> list["StoredCandidate"]:
    return [StoredCandidate(entry, look) for entry in entries]


def own_table(entries: Sequence[ModelEntry[StoredSpec]], may_run_code: bool) -> Table:
    """For a workflow with no data: the first observed data that a fit holds, or else as many rows with no column."""
    fits = [_read(entry) for entry in entries]
    for fit in fits:
        if len(fit.observed) == 1:
            return brought_table(fit.file, fit.observed)
    return brought_table(fits[0].file, {}, fits[0].size)


class StoredCandidate(Candidate[StoredSpec]):
    """A saved run has the draws of the parameters, and opens without the fit's files."""

    def __init__(self, entry: ModelEntry[StoredSpec], look: FirstLook) -> None:
        self._as_read = look.table
        self._fit = None if look.is_saved else _read(entry)
        self._scale = _scale(entry, look, self._fit)
        super().__init__(entry, _reading(entry.spec, self._scale, look.table))

    def bind(self, ground: CommonGround) -> tuple[StoredModel[StoredSpec], list[Finding]]:
        model = StoredModel(self.entry, self.reading, ground)
        fit, scale = self._fit, self._scale
        # Beside a model of counts, a fit of the same column is one too, unless its entry denies that.
        if self.entry.spec.discrete is None and (scale is None or scale.is_raw):
            model.discrete |= ground.bins
        if fit is None:
            return model, []
        if scale is None:
            match = match_positions(fit, len(ground.table), self.entry.place("fit"))
            model.fill(read_contents(fit, match, ground, is_discrete=bool(self.entry.spec.discrete)))
            return model, list(match.findings(model.name))
        match = match_rows(fit, scale, self._as_read, ground, self.entry.place("fit"))
        assert match.scale
        match.scale.check(ground.table, ground.rows, is_count=bool(model.discrete))
        model.fill(read_contents(fit, match, ground, is_discrete=bool(model.discrete)))
        return model, [*match.findings(model.name), *self._density_notes(model, scale, ground)]

    def _density_notes(self, model: Model, scale: ResponseScale, ground: CommonGround) -> Iterator[Finding]:
        if model.discrete or self.entry.spec.discrete is not None or not scale.is_raw:
            return
        has_rivals = any(not isinstance(spec, StoredSpec) for spec in self.entry.workflow.models.values())
        if has_rivals and np.all(ground.table.numbers(scale.column)[ground.rows] % 1 == 0):
            yield Finding(
                code="taken-for-density",
                severity="note",
                model=model.name,
                message=f"{scale.column} holds whole numbers, and this fit is taken to score it by a density.",
                advice="If it is a model of counts, add `discrete: true`, so that the others are scored on unit bins.",
            )


def _read(entry: ModelEntry[StoredSpec]) -> LogLikelihood:
    variables = [entry.spec.variable] if entry.spec.variable else []
    try:
        fit = stored.read([source for text in entry.spec.fit for source in _sources(text, entry)], variables)
        check_choices([fit], variables)
    except OSError as error:
        raise InputError(f"The fit cannot be read: {error.strerror or error}.", entry.place("fit")) from None
    except InputError as error:
        remedy = error.remedy.replace(JOINTLY, "").replace("--variable", "the key `variable:`")
        raise InputError(error.cause, error.place or entry.place("fit"), remedy) from None
    check_size(fit)
    return fit


def _sources(text: str, entry: ModelEntry[StoredSpec]) -> list[Source]:
    if held := entry.workflow.held(text):
        return [_draws_of_held_run(held) if is_a(held.value, "bayeswf.Run") else held]
    paths = expand(text, entry.workflow.path.parent)
    return [_draws_of_run(path) if path.name == results_file.NAME else path for path in paths]


def _draws_of_held_run(held: Held) -> Held:
    import xarray

    from bayeswf.store.netcdf import as_netcdf

    fits = list(held.value.fits.values())
    if len(fits) != 1:
        cause = f"this run has {len(fits)} models, and a candidate is one."
        raise InputError(cause, Place(str(held)), "Give load_draws(run, model).")
    content = io.BytesIO(as_netcdf(fits[0], ["log_likelihood"]))
    with xarray.open_datatree(content, engine="h5netcdf") as tree:
        return Held(held.name, tree.load())


def _draws_of_run(path: Path) -> Path:
    from bayeswf.store.folder import draws_names, draws_path

    files = draws_names(results_file.read_results(path).models)
    if len(files) != 1:
        remedy = f"Give the draws of one, beside it: {listing(files.values())}."
        raise InputError(f"this run has {len(files)} models, and a candidate is one.", Place(str(path)), remedy)
    return draws_path(path, next(iter(files)))


def _scale(entry: ModelEntry[StoredSpec], look: FirstLook, fit: LogLikelihood | None) -> ResponseScale | None:
    """Only a fit that holds its observed data can go without `response`, since those are held against the column."""
    place, text = entry.place("response"), entry.spec.response
    if text and not look.table.columns:
        cause = f"The workflow has no `data`, and no fit holds any, so {text} has no values."
        raise InputError(cause, place, "Name the data file, as in `data: sales.csv`.")
    if text:
        return ResponseScale.read(text, look.table, place, look.responses)
    if fit is None or not look.table.columns:
        return None
    brought = () if entry.workflow.data.path else look.table.columns
    named = [name for name in (*look.responses, *fit.variables, *brought) if name in look.table]
    if not fit.observed or not named:
        example = named[0] if named else "y"
        raise InputError(
            "Nothing tells which column this fit scores, or on what scale.",
            entry.place(),
            f"Add what its log-likelihood is of, as in `response: {example}` or `response: log({example})`.",
        )
    return ResponseScale.read(named[0], look.table, place)


def _reading(spec: StoredSpec, scale: ResponseScale | None, table: Table) -> Reading:
    if scale is None:
        return Reading()
    column = table.column(scale.column)
    is_binary = column.numbers is not None and np.isin(column.numbers[~column.missing], (0, 1)).all()
    is_discrete = scale.is_raw and is_binary if spec.discrete is None else spec.discrete
    counts = [scale.column] if is_discrete or column.numbers is None else []
    return Reading(responses=(scale.column,), columns=scale.columns(table), counts=frozenset(counts))
