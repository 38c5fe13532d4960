"""Effects as a figure: curves or intervals, in a colour for each model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayeswf.core.errors import InputError, Place
from bayeswf.report.effects import population
from bayeswf.report.html import canvas
from bayeswf.report.html.canvas import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY, Plot, finish, label, panels
from bayeswf.run.effects.answers import MIX, Answer, Effects

COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)  # for the best models; more could not be told apart
MOST_PANELS = 24
FORMATS = (".svg", ".pdf", ".png")
DODGE = 0.6  # the share of the gap between two levels that their models' intervals take up
ROW_INCHES = 0.11  # for one interval
KEY_INCHES, LETTER_INCHES = 0.65, 0.075  # of an entry in the legend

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
        figure(effects, _colours(effects.models)).savefig(path, dpi=200)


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
    return finish(figure(effects, _colours(models)), f"Effect of {effects.question.column}", caption)


def _colours(models: Sequence[str]) -> dict[str, str]:
    return dict(zip((name for name in models if name != MIX), COLOURS, strict=False)) | {MIX: INK}


def figure(effects: Effects, colours: dict[str, str]) -> Figure:
    answers = [answer for answer in effects.answers if answer.model in colours]
    colours = {name: colours[name] for name in dict.fromkeys(answer.model for answer in answers)}
    if curves := [answer for answer in answers if answer.of.quantity == "curve"]:
        drawn = _curves(curves, colours, effects)
    else:
        drawn = _intervals(answers, colours, effects.question.column)
    if len(colours) > 1:
        keys = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
        names = [label(name) for name in colours]
        across = int(drawn.get_figwidth() / (KEY_INCHES + LETTER_INCHES * max(map(len, names))))
        drawn.legend(keys, names, loc="outside upper center", ncols=max(1, across))
    return drawn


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


def _curves(answers: Sequence[Answer], colours: dict[str, str], effects: Effects) -> Figure:
    """A panel for each outcome, subgroup and condition."""
    outcomes = list(dict.fromkeys(answer.of.outcome for answer in answers))
    several = len(outcomes) > 1
    by_panel = _split([(", ".join([each.of.outcome, *_given(each)][0 if several else 1 :]), each) for each in answers])
    height = 3.0 if len(by_panel) <= 2 else 2.2
    shared = all(outcome.startswith("P(") for outcome in outcomes) or not several
    drawn, grid = panels(len(by_panel), 4 if len(by_panel) <= 12 else 6, height, sharex=True, sharey=shared)
    for axes, (title, own) in zip(grid, by_panel.items(), strict=True):
        for model, colour in reversed(colours.items()):  # the best lies on top
            points = [(each.of.x, each.mean, each.low, each.high) for each in own if each.model == model]
            x, mean, low, high = np.array(points).reshape(-1, 4).T
            if model == MIX:
                axes.plot(x, low, x, high, color=colour, linewidth=0.7, linestyle=":")
                axes.plot(x, mean, color=colour, linestyle="--", zorder=3)
            else:
                axes.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0)
                axes.plot(x, mean, color=colour)
        axes.set_title(label(title, 40), size=9, pad=3)
    if effects.dates:
        grid[0].xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        grid[0].xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    drawn.supxlabel(label(str(effects.question.column), 70), size="medium")
    drawn.supylabel("expected value" if several else _expected(outcomes[0]), size="medium")
    return drawn


def _expected(outcome: str) -> str:
    return label(outcome) if outcome.startswith("P(") else f"expected {label(outcome)}"


def _intervals(answers: Sequence[Answer], colours: dict[str, str], column: str | None) -> Figure:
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
    drawn, grid = panels(len(by_panel), 2, min(height, 40), widest=5.2 if len(by_panel) == 1 else 4, sharey=True)
    for axes, (title, own) in zip(grid, by_panel.items(), strict=True):
        _forest(axes, own, [names.index(name(answer)) for answer in own], colours)
        axes.set_xlabel(title)
    grid[0].set_yticks(range(len(names)), [label(each, 44) for each in names])
    grid[0].set_ylim(len(names) - 0.5, -0.5)
    return drawn


def _forest(axes: Axes, answers: Sequence[Answer], rows: Sequence[int], colours: dict[str, str]) -> None:
    if answers[0].of.quantity == "difference":
        axes.axvline(0, color=GREY, linewidth=0.8)
    for at, (model, colour) in enumerate(colours.items()):
        shift = DODGE * ((at + 0.5) / len(colours) - 0.5)
        points = [
            (row, own.mean, own.low, own.high) for row, own in zip(rows, answers, strict=True) if own.model == model
        ]
        y, mean, low, high = np.array(points).reshape(-1, 4).T
        axes.hlines(y + shift, low, high, color=colour, linewidth=1.6)
        axes.scatter(mean, y + shift, color=colour, s=16, marker="D" if model == MIX else "o", zorder=3)
