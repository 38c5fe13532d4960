"""The sections on each fit: the sampler's health, the parameters and the hypotheses."""

import math
from collections.abc import Iterator, Mapping

from bayeswf.core.records import record
from bayeswf.core.results import Health, ModelResult, Results, Summary
from bayeswf.core.text import MISSING, counted, decimals_for, fixed, joined, probability
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable, Tone
from bayeswf.store.names import families

type Row = tuple[str, ...]

MOST_COEFFICIENTS = 100  # of one factor or vector: two screens. `show` lists any number
STORED_INTERVAL = 0.9  # that of a Summary's q5 and q95


@record
class Intervals:
    """Central intervals that hold this `mass`. Unless it is the stored one, `ends` has them by model and parameter."""

    mass: float
    ends: Mapping[str, Mapping[str, tuple[float, float]]]

    @property
    def percents(self) -> tuple[str, str]:
        return f"{50 - 50 * self.mass:.8g}", f"{50 + 50 * self.mass:.8g}"

    def of(self, model: str, parameter: str, summary: Summary) -> tuple[float, float]:
        return (summary.q5, summary.q95) if self.mass == STORED_INTERVAL else self.ends[model][parameter]


def health(results: Results) -> Section:
    healths = {name: model.health for name, model in results.models.items()}
    figures = list(dict.fromkeys(heading for fit in healths.values() if fit for heading in fit.figures))
    header = "model", "draws", "R-hat", "bulk ESS", "tail ESS", *figures, "status"
    rows = [(name, *_health_cells(fit, figures)) for name, fit in healths.items()]
    tones: list[Tone] = ["plain" if fit and fit.reliable else "bad" for fit in healths.values()]
    blocks: list[TextBlock] = [TextTable(header, rows, (0, len(header) - 1), tones)]
    blocks.append(Paragraph("R-hat and ESS are those of each model's worst parameter.", "muted"))
    blocks += [item for name, fit in healths.items() if fit for item in _remarks(name, fit)]
    about = f" of {joined(results.data.responses)}" if results.data else ""
    return Section("fits", f"Fits{about} to {counted(results.rows, 'row')}", blocks if rows else [])


def _health_cells(fit: Health | None, figures: list[str]) -> Row:
    """`figures` are the headings of the methods' own columns."""
    if fit is None:
        return (*[MISSING] * (4 + len(figures)), "FAILED")
    sizes = fixed(fit.min_ess_bulk, 0), fixed(fit.min_ess_tail, 0)
    own = [fit.figures.get(heading, MISSING) for heading in figures]
    status = "ok" if fit.reliable else "UNRELIABLE"
    return str(fit.chains * fit.draws), fixed(fit.max_rhat, 3), *sizes, *own, status


def _remarks(name: str, fit: Health) -> Iterator[Item]:
    if fit.remedies:
        yield Item("remedies", name, "; ".join(fit.remedies))
    for label, text in fit.remarks.items():
        yield Item(label, name, text)
    if fit.failed_solves:
        yield Item("ODE", name, f"{counted(fit.failed_solves, 'solve')} failed, and those proposals were rejected")


def parameters(name: str, model: ModelResult, most: int) -> Section:
    """One model's posterior. Of the effects of more than `most` groups, only the extremes are listed."""
    rows: list[Row] = []
    tones: list[Tone] = []
    for family in families(model.parameters):
        members = {member: model.parameters[member] for member in family.members}
        room = most if family.name in model.group_effects else max(most, MOST_COEFFICIENTS)
        shown = _extremes(members) if len(members) > room else [_row(*member) for member in members.items()]
        rows += shown
        tones += ["plain" if row[1] else "muted" for row in shown]
    header = "parameter", "mean", "sd", "5%", "95%", "R-hat", "ESS"
    blocks: list[TextBlock] = [TextTable(header, rows, tones=tones)] if rows else []
    return Section("parameters", f"Posterior of {name}", [*blocks, *hypotheses(model)], name)


def in_full(name: str, model: ModelResult, intervals: Intervals) -> list[TextBlock]:
    """Every parameter, with its median too."""
    rows = []
    for parameter, summary in model.parameters.items():
        values = summary.mean, summary.sd, summary.median, *intervals.of(name, parameter, summary)
        rows.append((parameter, *(fixed(value, _decimals(summary)) for value in values), *_diagnostics([summary])))
    header = "parameter", "mean", "sd", "median", *(f"{percent}%" for percent in intervals.percents), "R-hat", "ESS"
    blocks: list[TextBlock] = [TextTable(header, rows)] if rows else []
    if rows and model.health and not model.health.reliable:
        blocks.append(Paragraph(f"The fit of {name} is UNRELIABLE, and so are these numbers.", "bad"))
    return blocks


def hypotheses(model: ModelResult) -> list[TextBlock]:
    cells = [(text, probability(h.probability, 3), fixed(h.mcse, 3)) for text, h in model.hypotheses.items()]
    return [TextTable(("hypothesis", "probability", "mcse"), cells)] if cells else []


def _row(name: str, summary: Summary) -> Row:
    values = (fixed(value, _decimals(summary)) for value in (summary.mean, summary.sd, summary.q5, summary.q95))
    return name, *values, *_diagnostics([summary])


def _decimals(summary: Summary) -> int:
    """Two digits of the SD, but none beyond the first of the Monte Carlo error."""
    if not summary.sd > 0:
        return max(0, decimals_for(abs(summary.mean), 4))
    decimals = decimals_for(summary.sd)
    return min(decimals, decimals_for(summary.mcse, 1)) if summary.mcse > 0 else decimals


def _diagnostics(summaries: list[Summary]) -> Row:
    """The largest R-hat, and the least of the bulk and tail ESS."""
    rhats = [summary.rhat for summary in summaries if not math.isnan(summary.rhat)]
    sizes = [ess for summary in summaries for ess in (summary.ess_bulk, summary.ess_tail) if not math.isnan(ess)]
    return fixed(max(rhats, default=math.nan), 2), fixed(min(sizes, default=math.nan), 0)


def _extremes(members: Mapping[str, Summary]) -> list[Row]:
    lowest, *between, highest = sorted(members, key=lambda member: members[member].mean)
    elided = f"  ... {len(between):,} more between", "", "", "", "", *_diagnostics([members[m] for m in between])
    return [_row(lowest, members[lowest]), elided, _row(highest, members[highest])]
