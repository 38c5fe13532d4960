"""Whether a conclusion depends on the model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from bayeswf.core.results import Finding
from bayeswf.core.text import counted, decimals_for, fixed
from bayeswf.run.effects.answers import Answer, Estimand, Question

# An interval that just leaves out 0 and one that just holds it say the same, unless they are this unlike.
SHIFT = 0.5  # of their means, in SDs of the narrower
WIDENING = 1.5  # the ratio of their SDs


def findings(question: Question, answers: Sequence[Answer], weights: Mapping[str, float]) -> Iterator[Finding]:
    """One that quotes the sharpest disagreement, of the contrasts and slopes or, with no column, of the means."""
    judged = ("difference", "slope") if question.column else ("mean",)
    rivals: dict[Estimand, list[Answer]] = {}
    for answer in answers:
        if answer.of.quantity in judged and math.isfinite(answer.mean):
            rivals.setdefault(answer.of, []).append(answer)
    disputes = [pair for own in rivals.values() for pair in combinations(own, 2) if _disagree(*pair)]
    if not disputes:
        return
    first, second = max(disputes, key=lambda pair: _gravity(pair[0], pair[1], weights))
    of = first.of
    which = [f"{name} = {value}" for name, value in of.given] + ([of.name] if question.column else [])
    where = f" ({', '.join(which)})" if which else ""
    subject = f"The effect of {question.column} on {of.outcome}" if question.column else f"The mean of {of.outcome}"
    message = f"{subject} depends on the model{where}: {_quoted(first, weights)}, but {_quoted(second, weights)}."
    if others := len({pair[0].of for pair in disputes}) - 1:
        message += f" The models also differ on {counted(others, 'other estimate')}."
    advice = (
        "Report both, or the stacked mix. If the effect is to be causal, choose by what confounds it: "
        "the model that predicts best need not adjust for the right columns."
    )
    yield Finding(code="effect-depends-on-model", severity="warning", message=message, advice=advice)


def _sign(answer: Answer) -> int:
    """0 if the interval holds 0."""
    if answer.low > 0:
        return 1
    return -1 if answer.high < 0 else 0


def _disagree(first: Answer, second: Answer) -> bool:
    """Each interval leaves out the other's median, or only one of two unlike intervals gives the effect a sign."""
    if not (first.low <= second.median <= first.high or second.low <= first.median <= second.high):
        return True
    narrow, wide = sorted([first.sd, second.sd])
    unlike = abs(first.mean - second.mean) > SHIFT * narrow or wide > WIDENING * narrow
    return first.of.quantity != "mean" and _sign(first) != _sign(second) and unlike


def _gravity(first: Answer, second: Answer, weights: Mapping[str, float]) -> tuple[float, float, float]:
    """A dispute over the sign comes first, then one between models of some weight, then a wide one."""
    weight = min(weights.get(first.model, 0), weights.get(second.model, 0))
    distance = abs(first.mean - second.mean) / (math.hypot(first.sd, second.sd) or 1)
    return abs(_sign(first) - _sign(second)), weight, distance


def _quoted(answer: Answer, weights: Mapping[str, float]) -> str:
    mean, low, high = (fixed(value, decimals_for(answer.sd)) for value in (answer.mean, answer.low, answer.high))
    weight = f" (weight {weights.get(answer.model, 0):.2f})" if weights else ""
    return f"{mean} [{low}, {high}] in {answer.model}{weight}"
