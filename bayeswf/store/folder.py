"""The run folder: `results.json`, a netCDF file of draws for each model, and the state that reopens the run."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from bayeswf.errors import InputError, Place, nearest
from bayeswf.protocol import Posterior
from bayeswf.results import Results
from bayeswf.store import publish, results_file, state
from bayeswf.store.names import file_stems


def draws_names(models: Iterable[str]) -> dict[str, str]:
    return {model: f"{stem}.nc" for model, stem in file_stems(sorted(models)).items()}


def check_out(folder: Path, models: Iterable[str], baseline: Path | None = None) -> None:
    """Refuse, before any sampling, a folder in which the run could not be saved without harm."""
    names = {*draws_names(models).values(), state.NAME, results_file.NAME}
    if baseline is not None:
        doomed = {folder.resolve() / name for name in names | publish.owned(folder)}
        if baseline.resolve() == folder.resolve() or results_file.locate(baseline).resolve() in doomed:
            remedy = f"Copy its {results_file.NAME} elsewhere and give that as --baseline, or choose another --out."
            raise InputError("saving this run would replace its baseline.", Place(str(baseline)), remedy)
    publish.check_target(folder, sorted(names))


def save(folder: Path, results: Results, fits: Mapping[str, Posterior], kept: state.State) -> None:
    from bayeswf.store.netcdf import write_draws

    files = draws_names(results.models)
    writers: dict[str, Callable[[Path], object]] = {files[name]: partial(write_draws, fit=fits[name]) for name in fits}
    writers[state.NAME] = partial(state.write_state, state=kept)
    writers[results_file.NAME] = lambda path: path.write_text(results_file.to_json(results) + "\n", encoding="utf-8")
    publish.publish(folder, writers)


def open_folder(path: Path) -> tuple[Path, Results]:
    """The folder that a path stands for, and its results, once it is known to hold one whole run."""
    results = results_file.read_results(path)
    folder = path if path.is_dir() else path.parent
    if results_file.locate(path).name not in publish.owned(folder):
        raise InputError("these results have no draws beside them.", Place(str(path)), "Give the whole run folder.")
    if not publish.is_complete(folder):
        raise InputError("the run was stopped while this was being saved.", Place(str(folder)), "Run it again.")
    return folder, results


def draws_path(path: Path, model: str) -> Path:
    folder, results = open_folder(path)
    if model not in results.models:
        raise InputError(f"the run has no model '{model}'.", Place(str(folder)), nearest(model, results.models))
    if results.models[model].health is None:
        raise InputError(f"the fit of '{model}' failed, so it has no draws.", Place(str(folder)))
    return folder / draws_names(results.models)[model]
