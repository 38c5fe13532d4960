"""From a saved run, or from its results alone, to the HTML report on disk."""

from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.results import Results
from bayeswf.report import html
from bayeswf.report.html import figures
from bayeswf.run import saved
from bayeswf.run.effects import overview
from bayeswf.run.finished import Run
from bayeswf.run.predict import curves
from bayeswf.store import results_file
from bayeswf.store.whole import write_whole

NAME = "report.html"


def write(
    source: Path | Run | Results,
    out: Path | None = None,
    title: str | None = None,
    figure_folder: Path | None = None,
    figure_format: str = "svg",
) -> Path:
    """By default the page goes beside the results. It replaces an earlier report, and no other file."""
    if isinstance(source, Run):
        results, name, default = source.results, source.workflow.path.stem, Path(NAME)
    elif isinstance(source, Results):
        results, name, default = source, "results", Path(NAME)
    else:
        results, file = results_file.read_results(source), results_file.locate(source).resolve()
        is_usual = file.name == results_file.NAME
        name = file.parent.name if is_usual else file.stem
        default = results_file.locate(source).with_name(NAME if is_usual else f"{file.stem}.html")
    _check_target(out := out or default)
    if figure_folder:
        figures.check_target(figure_folder, figure_format)
    page = html.render(title or name, results, _exhibits(source))
    write_whole(out, [page.text])
    if figure_folder:
        figures.save(page.plots, figure_folder, figure_format)
    return out


def _check_target(out: Path) -> None:
    if not out.parent.is_dir():
        raise InputError("there is no such folder.", Place(str(out.parent)), "Create it, or choose another --out.")
    if out.is_file():
        with out.open("rb") as file:
            if html.SIGNATURE.encode() in file.read(200):
                return
    if out.exists():
        raise InputError("this exists, and is not an earlier report.", Place(str(out)), "Choose another --out.")


def _exhibits(source: Path | Run | Results) -> html.Exhibits:
    if isinstance(source, Results):
        return html.Exhibits(lacking="Curves, densities, traces and pairs need the run's draws.")
    try:
        run = source if isinstance(source, Run) else saved.reopen(source)
    except InputError as error:
        return html.Exhibits(lacking=f"Curves, densities, traces and pairs need the run's draws: {error.cause}")
    fits = {name: run.fits[name] for name in html.plotted(run.results) if name in run.fits}
    group = curves.grouping(list(fits.values()))
    fitted = {name: curves.fitted(fit, group) for name, fit in fits.items()}
    undrawn = [name for name, fit in fits.items() if (model := fit.offers.new_rows) and not model.plot_hints.drawable]
    return html.Exhibits(fits, fitted, list(overview.main_effects(run, list(fits))), undrawn=undrawn)
