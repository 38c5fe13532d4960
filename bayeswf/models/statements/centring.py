"""How far to centre each effect, from the curvature and the slope that the rest of the model gives it at some draws."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.inference.curvature import STEP, Curvature
from bayeswf.models.statements.coordinates import Coordinates
from bayeswf.models.statements.draws import StatementDraws


def recentred(coordinates: Coordinates, position: Floats) -> tuple[Coordinates, Floats]:
    """The coordinates that suit these draws, and the draws in them.

    Children and inner effects go first, since how they are centred decides how much the others hear from the data.
    """
    layout = coordinates.layout
    names = [name for name, prior in layout.priors.items() if prior.adaptive and len(layout.levels[name])]
    if not names:
        return coordinates.untied(), position
    sample = coordinates.unfold(position)
    unbounded = {name: coordinates.parts(name, [layout.priors[name].unbounded], sample, position)[0] for name in names}
    coordinates = coordinates.untied()
    for name in names:
        if layout.priors[name].ties:
            position = coordinates.placed(name, unbounded[name], sample, position)
    for name in reversed(names):
        coordinates = _centred(coordinates, name, unbounded, sample, position)
        position = coordinates.placed(name, unbounded[name], sample, position)
    return coordinates, position


@np.errstate(all="ignore")
def _centred(
    coordinates: Coordinates, name: str, unbounded: Mapping[str, Floats], sample: StatementDraws, position: Floats
) -> Coordinates:
    """With one parameter's information, pull and ties matched to the density."""
    layout, x = coordinates.layout, unbounded[name]
    prior, span = layout.priors[name], layout.spans[name]
    _, stretch, location, scale = coordinates.parts(name, prior.placement, sample, position)
    curvature, total = Curvature(coordinates.entry(), position), np.empty(len(x))
    for levels in layout.plates(layout.design.structure.index_of(name)):
        total[levels] = curvature.diagonal(span.start + levels)
    weights = stretch**2 / (stretch**2).sum(axis=1, keepdims=True)
    information = np.maximum(total - ((stretch / scale) ** 2).mean(axis=1), 0) / (stretch**2).mean(axis=1)
    pulls = information[:, None] * x + curvature.gradient[span] / stretch + (x - location) / scale**2
    ties = np.zeros((len(prior.ties), len(x)))
    for tie, outer in zip(ties, prior.ties, strict=True):
        step = STEP * np.abs(unbounded[outer]).mean()
        moved = _moved(coordinates, {each: unbounded[each] for each in prior.ties}, outer, step, position)
        fall = (curvature.gradient - curvature.entry.evaluate(moved)[1])[span]
        tie[:] = (weights * fall / stretch).sum(axis=1) / step
        pulls += tie[:, None] * sample.value(outer, layout.levels[name])
    return coordinates.centred(span, information, (weights * pulls).sum(axis=1), ties)


def _moved(coordinates: Coordinates, held: Mapping[str, Floats], name: str, step: float, position: Floats) -> Floats:
    """The position at which the `held` parameters have those values, but for a step in every level of this one."""
    for each in coordinates.layout.priors:
        if each in held:
            wanted = held[each] + step if each == name else held[each]
            position = coordinates.placed(each, wanted, coordinates.unfold(position), position)
    return position
