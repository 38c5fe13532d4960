"""The run folder: `results.json`, a netCDF file of draws for each model, and the state that reopens the run."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Results
from bayeswf.store import publish, results_file, state
from bayeswf.store.cache import digest
from bayeswf.store.names import file_stems

MIXED = "Copy the run folder whole, or run the workflow again."


def draws_names(models: Iterable[str]) -> dict[str, str]:
    return {model: f"{stem}.nc" for model, stem in file_stems(sorted(models)).items()}


def check_out(folder: Path, models: Iterable[str], baseline: Path | None = None) -> None:
    """Refuse, before any sampling, a folder in which the run could not be saved without harm."""
    names = {*draws_names(models).values(), state.NAME, results_file.NAME, results_file.ROWS_NAME}
    if baseline is not None:
        doomed = {folder.resolve() / name for name in names.union(publish.read_manifest(folder).files)}
        if baseline.resolve() == folder.resolve() or results_file.locate(baseline).resolve() in doomed:
            remedy = f"Copy its {results_file.NAME} elsewhere and give that as --baseline, or choose another --out."
            raise InputError("saving this run would replace its baseline.", Place(str(baseline)), remedy)
    publish.check_target(folder, sorted(names))


def save(folder: Path, results: Results, fits: Mapping[str, Stored], kept: state.State) -> None:
    files, text = draws_names(results.models), results_file.to_json(results) + "\n"
    outputs = {files[name]: _draws(fit, kept.fits[name], results.versions) for name, fit in fits.items()}
    outputs[state.NAME] = publish.Output(partial(state.write_state, state=kept))
    rows = results_file.rows_json(results, text.encode())
    outputs[results_file.ROWS_NAME] = publish.Output(lambda path: path.write_bytes(rows.encode()))
    outputs[results_file.NAME] = publish.Output(lambda path: path.write_bytes(text.encode()))
    publish.publish(folder, outputs)


def _draws(fit: Stored, arrays: state.Arrays, versions: Mapping[str, str]) -> publish.Output:
    def write(path: Path) -> None:
        from bayeswf.store.netcdf import write_netcdf

        write_netcdf(path, fit)

    lines = fit.model.table.lines[fit.rows]
    return publish.Output(
        write, digest(versions, fit.model.fingerprint, lines, *(arrays[key] for key in sorted(arrays)))
    )


def open_folder(path: Path) -> tuple[Path, Results]:
    """The folder that a path stands for, and its results, once its state is known to be of the same run."""
    folder, results = _open_results(path)
    _check_belongs(folder / state.NAME)
    return folder, results


def _open_results(path: Path) -> tuple[Path, Results]:
    results = results_file.read_results(path)
    folder = path if path.is_dir() else path.parent
    manifest = publish.read_manifest(folder)
    if results_file.locate(path).name not in manifest.files:
        raise InputError("these results have no draws beside them.", Place(str(path)), "Give the whole run folder.")
    if not manifest.complete:
        raise InputError("the run was stopped while this was being saved.", Place(str(folder)), "Run it again.")
    _check_belongs(results_file.locate(path))
    if not manifest.files.get(state.NAME):
        _check_same_fits(folder, results)
    return folder, results


def _check_belongs(file: Path) -> None:
    stamp = publish.read_manifest(file.parent).files.get(file.name)
    if stamp is None or not file.is_file():
        raise InputError("this file of the run is missing.", Place(str(file)), MIXED)
    if stamp and not stamp.endswith(publish.checksum(file)):
        cause = f"this is not the file that {publish.MANIFEST} lists: it is another run's, or was changed or damaged."
        raise InputError(cause, Place(str(file)), MIXED)


def _check_same_fits(folder: Path, results: Results) -> None:
    """Format 1 has no checksum of the state or the results. But both hold each fit's diagnostics, to every digit."""
    fits = state.read_state(folder / state.NAME).fits
    kept = {name: json.loads(arrays["health"].tobytes()) for name, arrays in fits.items()}
    reported = {name: model.health.model_dump(mode="json") for name, model in results.models.items() if model.health}
    if kept.keys() != reported.keys() or any(_figures(kept[name]) != _figures(reported[name]) for name in kept):
        cause = f"this and {results_file.NAME} belong to different runs."
        raise InputError(cause, Place(str(folder / state.NAME)), MIXED)


def _figures(health: Mapping[str, float | None]) -> list[float]:
    figures = (health.get(key) for key in ("max_rhat", "min_ess_bulk", "min_ess_tail", "min_ebfmi"))
    return [figure for figure in figures if figure is not None and math.isfinite(figure)]


def draws_path(path: Path, model: str) -> Path:
    folder, results = _open_results(path)
    if model not in results.models:
        raise InputError(f"the run has no model '{model}'.", Place(str(folder)), nearest(model, results.models))
    if results.models[model].health is None:
        raise InputError(f"the fit of '{model}' failed, so it has no draws.", Place(str(folder)))
    _check_belongs(file := folder / draws_names(results.models)[model])
    return file
