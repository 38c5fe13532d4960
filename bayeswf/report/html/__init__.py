"""A run as one HTML page that needs no network and runs no script. Its tables and words are those of the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from importlib.resources import files

import jinja2

from bayeswf.core.protocols.model import Stored
from bayeswf.core.records import record
from bayeswf.core.results import Health, Results
from bayeswf.core.text import counted, joined, printable
from bayeswf.evaluate import outcome
from bayeswf.evaluate.outcome import ranked
from bayeswf.report import document
from bayeswf.report.html import canvas, checks, curves, draws, effects, estimates, scores
from bayeswf.report.html.canvas import Plot
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, Tone
from bayeswf.run.effects import recorded
from bayeswf.run.effects.answers import Effects
from bayeswf.run.predict.fitted import FitPlot

SIGNATURE = '<meta name="generator" content="bayeswf">'

# Plots take most of the page's time and size.
MOST_PLOTTED = 6  # models with plots of their own
MOST_UNRELIABLE = 2  # further models, whose plots may show why their fits went wrong
MOST_PASSED = 3  # models with plots of the checks that they passed
MOST_TABLE_ROWS = 400  # so that the page does not grow with the number of parameters


@record
class Exhibits:
    """What only a whole run folder can give. `lacking` says why there is none. `undrawn` models predict by code."""

    fits: Mapping[str, Stored] = field(default_factory=dict)
    fitted: Mapping[str, Sequence[FitPlot]] = field(default_factory=dict)
    effects: Sequence[Effects] = ()
    lacking: str = ""
    undrawn: Sequence[str] = ()


@record
class Listing:
    lines: Sequence[str]


@record
class Fold:
    """Content that a click opens. If it `names_plots`, as a model's does, their files take its title."""

    title: str
    content: Sequence["Content"]
    open: bool = False
    badge: str = ""
    tone: Tone = "plain"
    names_plots: bool = True


type Content = TextBlock | Plot | Listing | Fold


@record
class Chapter:
    """`link` is its name in the page's menu."""

    link: str
    title: str
    content: Sequence[Content]


def plotted(results: Results) -> list[str]:
    """The models that get plots of their own: the best few, and the first few whose fits are unreliable."""
    names, faulty = ranked(results), outcome.unreliable_fits(results)
    unreliable = [name for name in names if name in faulty]
    return list(dict.fromkeys([*names[:MOST_PLOTTED], *unreliable[:MOST_UNRELIABLE]]))


@record
class Page:
    """The HTML, and each plot with the name of the part of the page that it stands in."""

    text: str
    plots: Sequence[tuple[str, Plot]]


def _plots(part: str, content: Sequence[Content]) -> Iterator[tuple[str, Plot]]:
    for each in content:
        if isinstance(each, Plot):
            yield part, each
        elif isinstance(each, Fold):
            yield from _plots(each.title if each.names_plots else part, each.content)


def render(title: str, results: Results, exhibits: Exhibits) -> Page:
    sections = {(section.kind, section.subject): section for section in document.sections(results)}
    with canvas.drawing():
        chapters = [chapter for chapter in _chapters(results, exhibits, sections) if chapter.content]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"text": lambda text: printable(text, keep="\n"), "kind": lambda item: type(item).__name__}
    about = f"{counted(len(results.models), 'model')}, fitted to {counted(results.rows, 'row')}"
    about += f" of {joined(results.data.responses)}" if results.data else ""
    template = environment.from_string((files(__name__) / "page.html").read_text("utf-8"))
    verdict = sections["verdict", None].blocks[0]
    text = template.render(
        title=title, about=about, verdict=verdict, chapters=chapters, results=results, most_rows=MOST_TABLE_ROWS
    )
    return Page(text, [plot for chapter in chapters for plot in _plots(chapter.link, chapter.content)])


type Sections = Mapping[tuple[str, str | None], Section]


def _blocks(sections: Sections, kind: str, subject: str | None = None) -> Sequence[TextBlock]:
    return sections[kind, subject].blocks if (kind, subject) in sections else ()


def _chapters(results: Results, exhibits: Exhibits, sections: Sections) -> Iterator[Chapter]:
    models = {name: results.models[name] for name in ranked(results)}
    first = outcome.verdict_method(results.validation)
    yield Chapter("Gate", "Gate", _blocks(sections, "gate"))
    yield from (_method("Comparison", method, results, sections) for method in results.validation if method == first)
    yield Chapter("Findings", "Findings", _blocks(sections, "findings"))
    yield Chapter("Fit", "The fit to the data", list(_fit(exhibits)))
    yield Chapter("Effects", "Effects of the predictors", list(_effects(results, exhibits)))
    yield Chapter("Estimates", "Estimates", [*estimates.across_models(models), *estimates.shrinkage(models, results)])
    yield Chapter("Checks", "Checks", list(_checks(results)))
    yield from (_method(method, method, results, sections) for method in results.validation if method != first)
    folds = [_model(name, results, exhibits, sections) for name in models]
    yield Chapter("Models", "Models and their sampling", [*_blocks(sections, "fits"), *folds])


def _method(link: str, method: str, results: Results, sections: Sections) -> Chapter:
    validation, section = results.validation[method], sections["comparison", method]
    content: list[Content] = [*section.blocks]
    if method not in outcome.DISPLAY_ONLY:
        content += scores.comparison(validation)
        if differences := list(scores.differences(validation, results)):
            content.append(Fold(f"Differences by {validation.unit}", differences, names_plots=False))
    if pareto := [*scores.pareto(validation), *_blocks(sections, "pareto", method)]:
        troubles = [trouble for score in validation.scores().values() for trouble in score.troubles]
        unrepaired = sum(trouble.repair is None for trouble in troubles)
        badge = f"{unrepaired:,} not repaired" if unrepaired else ""
        content.append(Fold("Pareto k", pareto, bool(unrepaired), badge, "warning", names_plots=False))
    return Chapter(link, section.title, content)


def _fit(exhibits: Exhibits) -> Iterator[Content]:
    if exhibits.lacking:
        yield Paragraph(exhibits.lacking, "muted")
    with_plots = [name for name, plots in exhibits.fitted.items() if plots]
    for name in with_plots:
        yield Fold(name, [curves.plot(each) for each in exhibits.fitted[name]], open=name == with_plots[0])


def _effects(results: Results, exhibits: Exhibits) -> Iterator[Content]:
    """Each column's plot, and after it the tables that the workflow asked for. Levels are drawn as recorded."""
    tables = list(document.legends_once(document.effects(results)))
    drawn = {found.question.column: found for found in (*exhibits.effects, *recorded.at_levels(results))}
    models = [name for name in ranked(results) if any(name in found.models for found in drawn.values())]
    for column in dict.fromkeys([*(section.subject for section in tables), *drawn]):
        if column in drawn:
            yield effects.plot(drawn[column], models)
        yield from (block for section in tables if section.subject == column for block in section.blocks)
    if exhibits.undrawn:
        text = f"A report runs no Python code, so it draws no curve of {joined(exhibits.undrawn)}. "
        yield Paragraph(text + "`bayeswf effects RUN COLUMN --plot FILE` draws any model's.", "muted")


def _checks(results: Results) -> Iterator[Content]:
    """Failed checks come first, and open. Those that passed have plots for the best few models only."""
    shown = plotted(results)
    for model, name, check in sorted(outcome.all_checks(results), key=lambda entry: entry[2].passed):
        item, *tables = document.check_blocks(model, name, check)
        assert isinstance(item, Item)
        with_plots = shown[:MOST_PASSED] if check.passed else shown
        figures = checks.plots(name, check) if model is None or model in with_plots else ()
        content = [Paragraph(check.summary), *tables, *figures]
        yield Fold(item.subject, content, not check.passed, item.label, item.tone)


def _model(name: str, results: Results, exhibits: Exhibits, sections: Sections) -> Fold:
    model, is_best = results.models[name], name == ranked(results)[0]
    content: list[Content] = [Listing(model.statements)] if model.statements else []
    content += _blocks(sections, "parameters", name)
    if name in plotted(results):
        content += estimates.by_level(model)
        content += draws.plots(exhibits.fits[name], model.parameters, is_best) if name in exhibits.fits else ()
    elif model.parameters:
        content.append(Paragraph(f"Only the first {MOST_PLOTTED} models have plots.", "muted"))
    return Fold(name, content, is_best, _badge(model.health), "bad")


def _badge(health: Health | None) -> str:
    if health is None:
        return "failed"
    return "" if health.reliable else "unreliable"
