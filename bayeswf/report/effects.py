"""Effects as tables for a reader, with the models side by side, or as records for a program."""

import math
from collections.abc import Iterator, Sequence

from bayeswf.core.controls import to_json
from bayeswf.core.text import MISSING, counted, decimals_for, fixed, probability
from bayeswf.report import latex, markdown, spreadsheet
from bayeswf.report.sections import Paragraph, Section, TextBlock, TextTable
from bayeswf.run.effects import recorded
from bayeswf.run.effects.answers import MIX, Answer, Effects, Estimand

CURVE_STRIDE = 5  # a table has the ends, the middle and the quarters of a curve
ROUNDING = 1e-7  # an interval this small a share of its mean is that of a constant

_GROUPS = {"observed": "", "typical": ", in a typical group", "new": ", in a new group"}


def sections(effects: Effects) -> Iterator[Section]:
    """A table for each outcome, or one for all the categories of a response."""
    column, by_response = effects.question.column, dict[str, list[Answer]]()
    for answer in _thinned(effects.answers):
        by_response.setdefault("" if answer.of.outcome.startswith("P(") else answer.of.outcome, []).append(answer)
    for answers in by_response.values():
        outcomes = list(dict.fromkeys(answer.of.outcome for answer in answers))
        outcome = outcomes[0] if len(outcomes) == 1 else "each category's chance"
        blocks: list[TextBlock] = [_table(answers, effects), Paragraph(legend(effects), "muted")]
        yield Section("effects", f"Effect of {column} on {outcome}" if column else f"Mean of {outcome}", blocks, column)


def _thinned(answers: Sequence[Answer]) -> list[Answer]:
    grid = sorted({answer.of.x for answer in answers if answer.of.x is not None})
    kept = {None, *grid[::CURVE_STRIDE], *grid[-1:]}
    return [answer for answer in answers if answer.of.x in kept]


def _table(answers: Sequence[Answer], effects: Effects) -> TextTable:
    """One model has a column for each statistic, and several have one column each."""
    rows: dict[Estimand, dict[str, Answer]] = {}
    for answer in answers:
        rows.setdefault(answer.of, {})[answer.model] = answer
    models = list(dict.fromkeys(answer.model for answer in answers))
    outcomes = list(dict.fromkeys(of.outcome for of in rows))
    places = {place: at for at, place in enumerate(dict.fromkeys((of.outcome, of.given) for of in rows))}
    ordered = sorted(rows, key=lambda of: (outcomes.index(of.outcome), places[of.outcome, of.given]))

    if len(models) == 1:
        tail = 50 * (1 - effects.question.interval)
        titles = ["mean", "sd", f"{tail:.4g}%", f"{100 - tail:.4g}%", "P(>0)"]
    else:
        titles = models
    decimals, column, body = _decimals(answers), effects.question.column, []
    for of in ordered:
        words = [of.outcome] if len(outcomes) > 1 else []
        words += [value for _, value in of.given]
        if column or not words:
            words.append(of.name)
        own = [rows[of].get(model) for model in models]
        places_shown = decimals[of.outcome, of.quantity]
        cells = _statistics(own[0], places_shown) if len(own) == 1 else [_span(each, places_shown) for each in own]
        body.append(["; ".join(words), *cells])
    heads = ["outcome"] if len(outcomes) > 1 else []
    heads += [name for name, _ in ordered[0].given] + ([column] if column else [])
    return TextTable(["; ".join(heads), *titles], body).without_blank_columns()


def _decimals(answers: Sequence[Answer]) -> dict[tuple[str, str], int]:
    """For each outcome and quantity, those that show two digits of the narrowest interval's width."""
    widths: dict[tuple[str, str], list[float]] = {}
    for answer in answers:
        own = widths.setdefault((answer.of.outcome, answer.of.quantity), [])
        if answer.high - answer.low > ROUNDING * abs(answer.mean):
            own.append(answer.high - answer.low)
    return {key: decimals_for(min(own, default=math.nan)) for key, own in widths.items()}


def _statistics(answer: Answer | None, decimals: int) -> list[str]:
    assert answer is not None
    numbers = [fixed(value, decimals) for value in (answer.mean, answer.sd, answer.low, answer.high)]
    has_sign = answer.of.quantity in ("difference", "slope") and math.isfinite(answer.mean)
    return [*numbers, probability(answer.p_positive) if has_sign else MISSING]


def _span(answer: Answer | None, decimals: int) -> str:
    if answer is None or math.isnan(answer.mean):
        return MISSING
    mean, low, high = (fixed(value, decimals) for value in (answer.mean, answer.low, answer.high))
    return f"{mean} [{low}, {high}]"


def population(effects: Effects) -> str:
    """What the means are averaged over, as the end of a sentence."""
    question = effects.question
    rows = counted(effects.rows, "row")
    over = f"the {rows} of the fit" if question.data is None else f"the {rows} of {question.data}"
    weighted = f", weighted by {question.weights}" if question.weights else ""
    return f"averaged over {over}{weighted}{_GROUPS[question.groups]}"


def legend(effects: Effects) -> str:
    models = effects.models
    whose = f" in {models[0]}" if len(models) == 1 else ""
    sentences = [f"The expected response{whose}, {population(effects)}."]
    if any(answer.of.quantity == "slope" for answer in effects.answers):
        sentences.append("A slope is its change for one unit.")
    if len(models) > 1:
        sentences.append(f"Each cell is a mean and its {100 * effects.question.interval:g}% interval.")
    if MIX in models:
        shares = ", ".join(f"{name} {weight:.2f}" for name, weight in effects.weights.items())
        sentences.append(f"{MIX} mixes the models by their stacking weights" + (f": {shares}." if shares else "."))
    return " ".join(sentences)


def as_json(effects: Effects) -> str:
    """`rows` has every answer. Where there are no subgroups or conditions, they are also nested as in results.json."""
    question = effects.question
    head: dict[str, object] = {"column": question.column, "groups": question.groups, "interval": question.interval}
    head |= {"weights": dict(effects.weights), "findings": [finding.model_dump() for finding in effects.findings]}
    if question.column and not any(answer.of.given for answer in effects.answers):
        nested = {model: _nested(effects, model) for model in effects.models}
        head |= {"stacked_effects": nested.pop(MIX, {})}
        head |= {"models": {model: {"effects": own} for model, own in nested.items()}}
    lines = ",\n".join(map(to_json, effects.records))
    return f'{to_json(head)[:-1]}, "rows": [\n{lines}\n]}}\n'


def _nested(effects: Effects, model: str) -> object:
    """The ends of the interval are named for their percentiles, as `q5` is."""
    tail = 50 * (1 - effects.question.interval)
    names = {"q5": f"q{tail:.6g}", "q95": f"q{100 - tail:.6g}"}

    def plain(value: object) -> object:
        if isinstance(value, dict):
            renamed = names if isinstance(value.get("sd"), float) else {}
            return {renamed.get(key, key): plain(item) for key, item in value.items()}
        return None if isinstance(value, float) and math.isnan(value) else value

    return plain({key: effect.model_dump() for key, effect in recorded.records(effects, model).items()})


def render(effects: Effects, form: str) -> str:
    """In any format but the terminal's."""
    if form == "json":
        return as_json(effects)
    if form == "csv":
        return spreadsheet.of_records(effects.records)
    return {"markdown": markdown.whole, "latex": latex.render}[form](list(sections(effects)))
