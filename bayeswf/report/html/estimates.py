"""Plots of the parameters' summaries: across models, by level, and their shrinkage. They need results alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from bayeswf.core.arrays import Floats, thinned
from bayeswf.core.records import record
from bayeswf.core.results import ModelResult, Results, Summary
from bayeswf.report.html.canvas import BLUE, COLOURS, GREY, ORANGE, Plot, finish, label, panels
from bayeswf.report.html.lettering import Style
from bayeswf.report.html.panel import Note, Panel, dot_style
from bayeswf.store.names import families

# What one plot can show and still be read.
MOST_PANELS, MOST_MODELS, MOST_INDEXED, MOST_LEVELS, MOST_NAMED = 12, 12, 6, 150, 30
FEW_LEVELS = 12
DODGE = 0.7  # the share of the gap between two levels that their models' intervals take up
RING = {"markerfacecolor": "white", "markeredgewidth": 1.2}
INTERVALS = "Dots are posterior medians, and bars are 90% intervals."
SCALES = " Models with different links or transforms have different scales."

_WORD = re.compile(r"(?<=`)[^`]+(?=`)|[\w.]+")
_INDEX = re.compile(r"(?<=[\w`])\[.*?\]")
_FUNCTION = re.compile(r"(\w+)\(")


def _intervals(panel: Panel, summaries: Sequence[Summary], places: Sequence[float], colour: str = BLUE) -> None:
    low, middle, high = np.array([(each.q5, each.median, each.q95) for each in summaries]).T
    few = len(summaries) <= MOST_NAMED
    panel.segments((low, high), (places, places), colour, linewidth=1.6 if few else 0.7, alpha=0.6)
    panel.dots(middle, places, colour, 5.2 if few else 3)


def across_models(models: Mapping[str, ModelResult]) -> Iterator[Plot]:
    fitted = [(name, model) for name, model in models.items() if model.parameters]
    yield from _scalars(dict(fitted[:MOST_MODELS]))
    yield from _factors(dict(fitted[: len(COLOURS)]))


def _scalars(models: Mapping[str, ModelResult]) -> Iterator[Plot]:
    """Those that the most models share first."""
    names = dict.fromkeys(f.name for model in models.values() for f in families(model.parameters) if not f.labels)
    shown = sorted(names, key=lambda name: -sum(name in model.parameters for model in models.values()))[:MOST_PANELS]
    if not shown:
        return
    sheet, grid = panels(len(shown), 4, 0.6 + 0.2 * len(models), widest=4, sharey=True)
    for panel, name in zip(grid, shown, strict=True):
        having = {at: model.parameters[name] for at, model in enumerate(models.values()) if name in model.parameters}
        _intervals(panel, list(having.values()), list(having))
        panel.title = label(name, 28)
    grid[0].y.name_rows([label(name) for name in models], padding=0.6)
    caption = INTERVALS
    caption += SCALES if len(models) > 1 else ""
    if len(shown) < len(names):
        caption += f" These are {len(shown)} of {len(names):,} parameters."
    yield finish(sheet, "Parameters by model", caption)


def _factors(models: Mapping[str, ModelResult]) -> Iterator[Plot]:
    """The coefficients of factors, and other indexed parameters that are not pooled: a row for each level."""
    levels: dict[str, dict[str, str]] = {}  # by parameter, the label of each member
    for model in models.values():
        for family in families(model.parameters):
            if family.labels and family.name not in model.group_effects:
                levels.setdefault(family.name, {}).update(zip(family.members, family.labels, strict=True))

    having = {
        name: [model for model in models if not members.keys().isdisjoint(models[model].parameters)]
        for name, members in levels.items()
    }
    # A long factor of one model compares nothing, and is among that model's own plots.
    names = [name for name in levels if len(levels[name]) <= (MOST_NAMED if len(having[name]) > 1 else FEW_LEVELS)]
    names.sort(key=lambda name: -len(having[name]))
    if not (shown := names[:MOST_PANELS]):
        return
    colours = dict(zip(models, COLOURS, strict=False))
    longest = max(len(levels[name]) * max(0.18, 0.075 * (len(having[name]) + 1)) for name in shown)
    sheet, grid = panels(len(shown), 3, 0.7 + min(longest, 6), widest=5.2)
    for panel, name in zip(grid, shown, strict=True):
        _levels_by_model(panel, levels[name], [(models[model], colours[model]) for model in having[name]])
        panel.title = label(name, 28)
    if len(models) > 1:
        drawn = [model for model in models if any(model in having[name] for name in shown)]
        sheet.keys = [(label(model, 22), {"color": colours[model], "linewidth": 2}) for model in drawn]
    caption = INTERVALS + " A factor's coefficient is the difference from its reference level, where it has one."
    caption += SCALES if len(models) > 1 else ""
    if len(shown) < len(levels):
        caption += f" These are {len(shown)} of {len(levels)} factors. Each model has plots of its own below."
    yield finish(sheet, "Factors by model", caption)


def _levels_by_model(panel: Panel, members: Mapping[str, str], having: Sequence[tuple[ModelResult, str]]) -> None:
    """`having` are the models, each with its colour."""
    for turn, (model, colour) in enumerate(having):
        shift = DODGE * ((turn + 0.5) / len(having) - 0.5)
        own = {row + shift: model.parameters[each] for row, each in enumerate(members) if each in model.parameters}
        _intervals(panel, list(own.values()), list(own), colour)
    if panel.x.least < 0 < panel.x.most:
        panel.rules_at_x(0, GREY, linewidth=0.8)
    panel.y.name_rows([label(each, 18) for each in members.values()])


def by_level(model: ModelResult) -> Iterator[Plot]:
    indexed = [family for family in families(model.parameters) if len(family.labels) > 1][:MOST_INDEXED]
    if not indexed:
        return
    longest = max(len(family.labels) for family in indexed)
    sheet, grid = panels(len(indexed), 3, 0.6 + 0.15 * min(longest, MOST_NAMED))
    for panel, family in zip(grid, indexed, strict=True):
        order = np.argsort([model.parameters[member].median for member in family.members], kind="stable")
        places = thinned(np.arange(len(order)), MOST_LEVELS).tolist()
        _intervals(panel, [model.parameters[family.members[order[at]]] for at in places], places)
        panel.title = label(family.name)
        if len(order) <= MOST_NAMED:
            panel.y.name(places, [label(family.labels[at], 18) for at in order], size=8)
            panel.y.start, panel.y.end = -0.6, len(order) - 0.4
        else:
            panel.y_title = f"rank among {len(order):,} levels"
    caption = INTERVALS
    if longest > MOST_LEVELS:
        caption += f" Of more than {MOST_LEVELS} levels, an even sample is shown, with both extremes."
    yield finish(sheet, "Effects by level", caption)


@record(eq=False)
class Pull:
    """The posterior means of one quantity's levels, without pooling and with it."""

    name: str
    labels: tuple[str, ...]
    unpooled: Floats
    pooled: Floats


def shrinkage(models: Mapping[str, ModelResult], results: Results) -> Iterator[Plot]:
    """For the first pair of models in which one pools what the other does not, on the same scale."""
    responses = results.data.responses if results.data else ()
    models = dict(list(models.items())[:MOST_MODELS])
    for (after, pooled), (before, unpooled) in product(models.items(), repeat=2):
        alike = after != before and _scale(pooled, responses) == _scale(unpooled, responses)
        if alike and (pulls := list(_pulls(unpooled, pooled))[:MOST_INDEXED]):
            yield _shrinkage(pulls, before, after)
            return


def _scale(model: ModelResult, responses: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each likelihood's left side and the functions on its right, which include the family and the link."""
    scales = []
    for line in model.statements:
        left, _, right = line.partition(" ~ ")
        if right and "[" not in left and not _words(left).isdisjoint(responses):
            scales.append((left, sorted(set(_FUNCTION.findall(right)))))
    return scales


def _words(text: str) -> set[str]:
    """The names and numbers in one side of a statement, apart from those in an index."""
    return set(_WORD.findall(_INDEX.sub("", text)))


def _is_pooled(model: ModelResult, name: str) -> bool:
    """Whether a scalar parameter stands behind the levels of this one."""
    reads: dict[str, set[str]] = {}
    for line in model.statements:
        left, *right = re.split(r" [~=] ", line.partition("#")[0], maxsplit=1)
        for target in _words(left):
            reads.setdefault(target, set()).update(_words("".join(right)))
    behind: set[str] = set()
    pending = [name]
    while pending:
        more = reads.get(pending.pop(), set()) - behind
        behind |= more
        pending += more
    return any(word in model.parameters for word in behind - {name})


def _pulls(unpooled: ModelResult, pooled: ModelResult) -> Iterator[Pull]:
    candidates = [family for family in families(pooled.parameters) if family.labels]
    for family in (each for each in families(unpooled.parameters) if len(each.labels) > 1):
        term = family.name.removeprefix("b_")
        for other in (each for each in candidates if each.labels == family.labels):
            is_deviation = other.name.startswith("r_") and other.name.endswith(f"_{term}")
            centre = pooled.parameters.get(family.name) if is_deviation else None
            matches = centre or (other.name == family.name and _is_pooled(pooled, other.name))
            if matches and not _is_pooled(unpooled, family.name):
                before = np.array([unpooled.parameters[member].mean for member in family.members])
                after = np.array([pooled.parameters[member].mean for member in other.members])
                yield Pull(family.name, family.labels, before, after + (centre.mean if centre else 0))
                break


def _shrinkage(pulls: Sequence[Pull], before: str, after: str) -> Plot:
    shown = thinned(np.arange(len(pulls[0].labels)), MOST_LEVELS)
    if len(pulls) == 2 and pulls[0].labels == pulls[1].labels:
        sheet, grid = panels(1, 1, 3.8, widest=8)
        start = np.column_stack([pull.unpooled[shown] for pull in pulls])
        end = np.column_stack([pull.pooled[shown] for pull in pulls])
        _moves(grid[0], start, end, [pulls[0].labels[at] for at in shown])
        grid[0].x_title, grid[0].y_title = label(pulls[0].name), label(pulls[1].name)
    else:
        sheet, grid = panels(len(pulls), 3, 4, widest=8)
        for panel, pull in zip(grid, pulls, strict=True):
            shown = thinned(np.argsort(pull.unpooled), MOST_LEVELS)
            start = np.column_stack([pull.unpooled[shown], np.arange(len(shown))])
            end = np.column_stack([pull.pooled[shown], np.arange(len(shown))])
            _moves(panel, start, end, [])
            named = shown if len(shown) <= MOST_NAMED else shown[:0]
            panel.y.name(range(len(named)), [label(pull.labels[at], 18) for at in named], size=8)
            panel.x_title = label(pull.name)
    sheet.keys = [
        (f"no pooling: {label(before)}", dot_style(ORANGE, 5.3) | RING),
        (f"partial pooling: {label(after)}", dot_style(BLUE, 6.5)),
    ]
    caption = f"Each line joins one level's posterior mean in {before} to that in {after}, which pools the levels."
    if any(len(pull.labels) > MOST_LEVELS for pull in pulls):
        caption += f" At most {MOST_LEVELS} levels are shown."
    return finish(sheet, "Shrinkage", caption)


def _moves(panel: Panel, start: Floats, end: Floats, names: Sequence[str]) -> None:
    size = 5.3 if len(start) <= MOST_NAMED else 2.8
    panel.segments((start[:, 0], end[:, 0]), (start[:, 1], end[:, 1]), GREY, linewidth=0.9)
    panel.dots(start[:, 0], start[:, 1], ORANGE, size, **RING)
    panel.dots(end[:, 0], end[:, 1], BLUE, size + 1.2)
    for name, (x, y) in zip(names if len(names) <= MOST_NAMED else (), start, strict=False):
        panel.notes.append(Note(label(name, 14), x, y, Style("left", "bottom", size=7.5), shift=(4, 2)))
