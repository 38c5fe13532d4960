"""The run folder: `results.json`, a netCDF file of draws for each model, and the state that reopens the run."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from bayeswf.core.arrays import MOST_LOG_LIK_CELLS
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.protocols.fit import Fit
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Results, Score
from bayeswf.store import publish, results_file, state
from bayeswf.store.cache import digest
from bayeswf.store.fits import fit_digest
from bayeswf.store.migration import MIXED_RUNS
from bayeswf.store.names import file_stems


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


def save(folder: Path, results: Results, fits: Mapping[str, Stored], saved: state.SavedState) -> None:
    files, text = draws_names(results.models), results_file.to_json(results) + "\n"
    scored = _with_log_lik(results, fits)
    outputs = {
        files[name]: _draws(fit, saved.fits[name], results.versions, name in scored) for name, fit in fits.items()
    }
    outputs[state.NAME] = publish.OutputFile(partial(state.write_state, state=saved))
    rows = results_file.rows_json(results, text.encode())
    outputs[results_file.ROWS_NAME] = publish.OutputFile(lambda path: path.write_bytes(rows.encode()))
    outputs[results_file.NAME] = publish.OutputFile(lambda path: path.write_bytes(text.encode()))
    publish.publish(folder, outputs)


def _with_log_lik(results: Results, fits: Mapping[str, Stored]) -> set[str]:
    """The models whose files get their log-likelihood, which is usually many times the size of their draws.

    The best models share one budget. One that could not compute it again from the folder has a budget to itself.
    """
    scores = next((each.models for each in results.validation.values()), {})
    elpds = {name: score.elpd for name, score in scores.items() if isinstance(score, Score) and score.elpd > -math.inf}
    chosen, room = set(), MOST_LOG_LIK_CELLS
    for name in sorted(fits, key=lambda name: -elpds.get(name, -math.inf)):
        fit = fits[name]
        cells = len(fit.rows) * fit.size
        if not fit.offers.pointwise or cells > MOST_LOG_LIK_CELLS:
            continue
        if fit.model.offers.restoring is None:
            chosen.add(name)
        elif cells <= room:
            chosen.add(name)
            room -= cells
    return chosen


def _draws(fit: Stored, stored: Fit, versions: Mapping[str, str], with_log_lik: bool) -> publish.OutputFile:
    def write(path: Path) -> None:
        from bayeswf.store.netcdf import write_netcdf

        write_netcdf(path, fit, with_log_lik)

    lines = fit.model.table.lines[fit.rows]
    return publish.OutputFile(write, digest(versions, fit.model.fingerprint, lines, with_log_lik, fit_digest(stored)))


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
        state.read_state(folder / state.NAME, results)  # format 1 has no checksum, and is held against the results
    return folder, results


def _check_belongs(file: Path) -> None:
    stamp = publish.read_manifest(file.parent).files.get(file.name)
    if stamp is None or not file.is_file():
        raise InputError("this file of the run is missing.", Place(str(file)), MIXED_RUNS)
    if stamp and not stamp.endswith(publish.checksum(file)):
        cause = f"this is not the file that {publish.MANIFEST} lists: it is another run's, or was changed or damaged."
        raise InputError(cause, Place(str(file)), MIXED_RUNS)


def draws_path(path: Path, model: str) -> Path:
    folder, results = _open_results(path)
    if model not in results.models:
        raise InputError(f"the run has no model '{model}'.", Place(str(folder)), nearest(model, results.models))
    if results.models[model].health is None:
        raise InputError(f"the fit of '{model}' failed, so it has no draws.", Place(str(folder)))
    _check_belongs(file := folder / draws_names(results.models)[model])
    return file


def lacks_log_lik(path: Path, model: str) -> bool:
    """Whether the model's file has no log-likelihood, although it is small enough to have had one."""
    import h5py

    with h5py.File(draws_path(path, model)) as file:
        cells = file["sample_stats/lp"].size * max((each.size for each in file["observed_data"].values()), default=0)
        return "log_likelihood" not in file and cells <= MOST_LOG_LIK_CELLS
