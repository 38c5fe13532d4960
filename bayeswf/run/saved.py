"""Saving a whole run, and reopening it with neither the original files nor any sampling."""

import os
from dataclasses import replace
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.fit import Fit
from bayeswf.core.protocols.model import Model, Stored
from bayeswf.core.table import Table
from bayeswf.models.plain import NamedDraws
from bayeswf.run.finished import Run
from bayeswf.run.study import restore_study
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.store import folder as run_folder
from bayeswf.store import state
from bayeswf.store.fits import fit_of
from bayeswf.workflow.load import load_kept
from bayeswf.workflow.spec import CrossValidation, Workflow


def save(folder: Path, run: Run, workflow_text: bytes) -> None:
    fits = {name: fit_of(fit) for name, fit in run.fits.items()}
    binned = frozenset(response for model in run.study.models.values() for response in model.binned)
    home = os.path.relpath(run.workflow.path.parent.resolve(), folder.resolve())
    saved = state.SavedState(run.workflow.path.name, workflow_text, _used_part(run), fits, binned, home)
    run_folder.save(folder, run.results, run.fits, saved)


def _used_part(run: Run) -> Table:
    """Run folders are passed round, so columns that the workflow does not read stay out of them."""
    table = run.study.table
    splits = [method.by for method in run.workflow.validation if isinstance(method, CrossValidation)]
    used = {table.time, table.series, *table.id, *splits, *run.workflow.method_columns, *run.study.columns}
    return replace(table, columns={name: column for name, column in table.columns.items() if name in used})


def reopen(path: Path) -> Run:
    """The run saved in a folder. A model whose fit failed is in its study, and not among its fits."""
    folder, results = run_folder.open_folder(path)
    saved = state.read_state(folder / state.NAME, results)
    workflow = _workflow(saved, folder)
    study = restore_study(workflow, list(results.models), saved.table, saved.binned)
    fits = {name: _reopened(study.models[name], workflow, fit, folder) for name, fit in saved.fits.items()}
    return Run(workflow=workflow, study=study, results=results, fits=fits)


def _reopened(model: Model, workflow: Workflow, fit: Fit, folder: Path) -> Stored:
    restoring = model.offers.restoring
    if restoring is None:
        return NamedDraws.saved(model, workflow, fit)
    try:
        return restoring.restore(fit)
    except KeyError as missing:
        cause = f"the saved fit of '{model.name}' has no draws of {missing}."
        raise InputError(cause, Place(str(folder / state.NAME)), "Run the workflow again.") from None


def _workflow(saved: state.SavedState, folder: Path) -> Workflow:
    path = (folder / saved.workflow_folder).resolve() / Path(saved.workflow_name).name
    return load_kept(path, saved.workflow_text, VOCABULARY)
