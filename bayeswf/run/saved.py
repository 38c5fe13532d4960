"""Saving a whole run, and reopening it with neither the original files nor any sampling."""

import tempfile
from dataclasses import replace
from pathlib import Path

from bayeswf.core.table import Table
from bayeswf.run.runner import Run
from bayeswf.run.study import restore_study
from bayeswf.run.vocabulary import VOCABULARY
from bayeswf.store import folder as run_folder
from bayeswf.store import state
from bayeswf.workflow.load import load_workflow
from bayeswf.workflow.spec import Workflow


def save(folder: Path, run: Run, workflow_text: bytes) -> None:
    arrays = {name: fit.arrays() for name, fit in run.fits.items()}
    binned = frozenset(response for model in run.study.models.values() for response in model.binned)
    kept = state.State(run.workflow.path.name, workflow_text, _used_part(run), arrays, binned)
    run_folder.save(folder, run.results, run.fits, kept)


def _used_part(run: Run) -> Table:
    """Run folders are passed round, so columns that the workflow does not read stay out of them."""
    table = run.study.table
    used = {table.time, table.series, *table.id, *run.workflow.method_columns, *run.study.columns}
    return replace(table, columns={name: column for name, column in table.columns.items() if name in used})


def reopen(path: Path) -> Run:
    """The run saved in a folder. A model whose fit failed is in its study, and not among its fits."""
    folder, results = run_folder.open_folder(path)
    kept = state.read_state(folder / state.NAME)
    workflow = _workflow(kept)
    study = restore_study(workflow, list(results.models), kept.table, kept.binned)
    fits = {name: study.models[name].restore(arrays) for name, arrays in kept.fits.items()}
    return Run(workflow=workflow, study=study, results=results, fits=fits)


def _workflow(kept: state.State) -> Workflow:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / Path(kept.workflow_name).name
        path.write_bytes(kept.workflow_text)
        return load_workflow(path, VOCABULARY)
