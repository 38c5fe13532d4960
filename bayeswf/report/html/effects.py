"""Effects as a figure: curves or intervals, in a colour for each model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.report.effects import population
from bayeswf.report.html import canvas, layout
from bayeswf.report.html.canvas import COLOURS, GREY, INK, Plot, finish, label, panels
from bayeswf.report.html.panel import Panel, Sheet
from bayeswf.run.effects.answers import MIX, Answer, Effects

MOST_PANELS = 24
FORMATS = (".svg", ".pdf", ".png")
DODGE = 0.6  # the share of the gap between two levels that their models' intervals take up
ROW_INCHES = 0.11  # for one interval

type Panels = dict[str, list[Answer]]


def check_target(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError("a plot is saved as SVG, PDF or PNG.", Place(str(path)), "End its name in .svg, .pdf or .png.")
    if not path.parent.is_dir():
        raise InputError("there is no such folder.", Place(str(path.parent)), "Create it, or save the plot elsewhere.")


def save(effects: Effects, path: Path) -> None:
    if (count := _panel_count(effects)) > MOST_PANELS:
        cause = f"The plot would have {count:,} panels, and the limit is {MOST_PANELS}."
        raise InputError(cause, remedy="Ask for fewer subgroups or values, or plot the CSV yourself.")
    with canvas.drawing():
        layout.draw(_sheet(effects, _colours(effects.models))).savefig(path, dpi=200)


def plot(effects: Effects, models: Sequence[str]) -> Plot:
    """`models` are those of all the page's plots, so that each keeps its colour."""
    caption = (
        f"The expected response with {effects.question.column} set to each value, {population(effects)}, "
        f"and its {100 * effects.question.interval:g}% interval."
    )
    if _panel_count(effects) > MOST_PANELS:
        caption += f" These are the first {MOST_PANELS} panels."
    if len(effects.models) == 1:
        caption += f" The model is {effects.models[0]}."
    return finish(_sheet(effects, _colours(models)), f"Effect of {effects.question.column}", caption)


def _colours(models: Sequence[str]) -> dict[str, str]:
    return dict(zip((name for name in models if name != MIX), COLOURS, strict=False)) | {MIX: INK}


def _sheet(effects: Effects, colours: dict[str, str]) -> Sheet:
    answers = [answer for answer in effects.answers if answer.model in colours]
    colours = {name: colours[name] for name in dict.fromkeys(answer.model for answer in answers)}
    if curves := [answer for answer in answers if answer.of.quantity == "curve"]:
        sheet = _curves(curves, colours, effects)
    else:
        sheet = _intervals(answers, colours, effects.question.column)
    if len(colours) > 1:
        sheet.keys = [(label(name), {"color": colour, "linewidth": 2}) for name, colour in colours.items()]
    return sheet


def _given(answer: Answer) -> list[str]:
    return [f"{name} = {value}" for name, value in answer.of.given]


def _split(titled: Sequence[tuple[str, Answer]]) -> Panels:
    found: Panels = {}
    for title, answer in titled:
        found.setdefault(title, []).append(answer)
    return dict(list(found.items())[:MOST_PANELS])


def _panel_count(effects: Effects) -> int:
    estimands = {answer.of for answer in effects.answers}
    curves = {(of.outcome, of.given) for of in estimands if of.quantity == "curve"}
    return len(curves or {(of.outcome, of.quantity) for of in estimands if of.quantity in ("mean", "difference")})


def _curves(answers: Sequence[Answer], colours: dict[str, str], effects: Effects) -> Sheet:
    """A panel for each outcome, subgroup and condition."""
    outcomes = list(dict.fromkeys(answer.of.outcome for answer in answers))
    several = len(outcomes) > 1
    by_panel = _split([(", ".join([each.of.outcome, *_given(each)][0 if several else 1 :]), each) for each in answers])
    height = 3.0 if len(by_panel) <= 2 else 2.2
    shared = all(outcome.startswith("P(") for outcome in outcomes) or not several
    sheet, grid = panels(len(by_panel), 4 if len(by_panel) <= 12 else 6, height, sharex=True, sharey=shared)
    on_top_last = sorted(colours, key=lambda name: name != MIX)[::-1]  # the mix lies on top, and under it the best
    for panel, (title, own) in zip(grid, by_panel.items(), strict=True):
        for model in on_top_last:
            colour = colours[model]
            points = [(each.of.x, each.mean, each.low, each.high) for each in own if each.model == model]
            x, mean, low, high = np.array(points).reshape(-1, 4).T
            if model == MIX:
                panel.line(x, low, colour, linewidth=0.7, linestyle=":")
                panel.line(x, high, colour, linewidth=0.7, linestyle=":")
                panel.line(x, mean, colour, linestyle="--")
            else:
                panel.band(x, low, high, colour, alpha=0.16)
                panel.line(x, mean, colour)
        panel.title, panel.title_size = label(title, 40), 9
    if effects.dates:
        grid[0].x.use_dates(5)
    sheet.x_title = label(str(effects.question.column), 70)
    sheet.y_title = "expected value" if several else _expected(outcomes[0])
    return sheet


def _expected(outcome: str) -> str:
    return label(outcome) if outcome.startswith("P(") else f"expected {label(outcome)}"


def _intervals(answers: Sequence[Answer], colours: dict[str, str], column: str | None) -> Sheet:
    """For each outcome, the means, and beside them their differences from the reference."""
    titled = []
    for each in answers:
        if each.of.quantity == "mean":
            titled.append((_expected(each.of.outcome), each))
        elif each.of.quantity == "difference":
            titled.append((f"{label(each.of.outcome)}: difference from {label(each.of.reference, 20)}", each))
    outcomes = list(dict.fromkeys(answer.of.outcome for answer in answers))
    by_panel = _split(sorted(titled, key=lambda pair: outcomes.index(pair[1].of.outcome)))

    def name(answer: Answer) -> str:
        return ", ".join([*_given(answer), *([f"{column} = {answer.of.level}"] if column else [])]) or "all rows"

    means = [answer for answer in answers if answer.of.quantity == "mean"]
    places = list(dict.fromkeys(answer.of.given for answer in means))
    names = list(dict.fromkeys(map(name, sorted(means, key=lambda answer: places.index(answer.of.given)))))
    height = 0.6 + len(names) * max(0.28, ROW_INCHES * (len(colours) + 1))
    sheet, grid = panels(len(by_panel), 2, min(height, 40), widest=5.2 if len(by_panel) == 1 else 4, sharey=True)
    for panel, (title, own) in zip(grid, by_panel.items(), strict=True):
        _forest(panel, own, [names.index(name(answer)) for answer in own], colours)
        panel.x_title = title
    grid[0].y.name_rows([label(each, 44) for each in names])
    return sheet


def _forest(panel: Panel, answers: Sequence[Answer], rows: Sequence[int], colours: dict[str, str]) -> None:
    if answers[0].of.quantity == "difference":
        panel.rules_at_x(0, GREY, linewidth=0.8)
    for at, (model, colour) in enumerate(colours.items()):
        shift = DODGE * ((at + 0.5) / len(colours) - 0.5)
        points = [
            (row, own.mean, own.low, own.high) for row, own in zip(rows, answers, strict=True) if own.model == model
        ]
        y, mean, low, high = np.array(points).reshape(-1, 4).T
        panel.segments((low, high), (y + shift, y + shift), colour, linewidth=1.6)
        panel.dots(mean, y + shift, colour, 5.2, marker="D" if model == MIX else "o")
