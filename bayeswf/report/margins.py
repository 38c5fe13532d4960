"""The tables that say why a model wins: its metrics, their differences from the best's, and elpd level by level."""

from collections.abc import Mapping

from bayeswf.core.results import Estimate, Validation
from bayeswf.core.text import MISSING, decimals_for, fixed, joined
from bayeswf.report.sections import Paragraph, TextBlock, TextTable
from bayeswf.stats.metrics import HIGHER_IS_BETTER


def with_error(estimate: Estimate | None, most_decimals: int = 20) -> str:
    if estimate is None:
        return MISSING
    decimals = min(max(0, decimals_for(estimate.se)), most_decimals)
    return f"{fixed(estimate.value, decimals)} ({fixed(estimate.se, decimals)})"


def estimates(by_model: Mapping[str, Mapping[str, Estimate]], suffix: str, most_decimals: int = 20) -> list[TextBlock]:
    """A row for each model that has any."""
    keys = list(dict.fromkeys(key for own in by_model.values() for key in own))
    rows = [(name, *(with_error(own.get(key), most_decimals) for key in keys)) for name, own in by_model.items() if own]
    return [TextTable(("model", *(key + suffix for key in keys)), rows)] if keys else []


def metrics(validation: Validation) -> list[TextBlock]:
    scores = validation.scores()
    blocks = estimates({name: score.metrics for name, score in scores.items()}, " (se)")
    diffs = {name: score.metric_diffs for name, score in scores.items() if name != validation.best}
    legend = []
    if paired := estimates(diffs, " diff (se)"):
        blocks += paired
        legend.append(f"Each diff is the model minus {validation.best}, paired by {validation.unit}.")
    kinds = list(dict.fromkeys(key.partition("[")[0] for score in scores.values() for key in score.metrics))
    higher = [kind for kind in kinds if kind in HIGHER_IS_BETTER]
    lower = [kind for kind in kinds if kind not in (*higher, "coverage")]
    for way, names in (("Higher", higher), ("Lower", lower)):
        if names:
            legend.append(f"{way} is better for {joined(names, len(names))}.")
    if "coverage" in kinds:
        legend.append("Coverage is the share of held-out rows inside their 90% interval.")
    return [*blocks, Paragraph(" ".join(legend), "muted")] if blocks else []


def by_level(validation: Validation, most: int | None = None) -> list[TextBlock]:
    """Of more than `most` levels, those are kept in which some model is furthest from the best."""
    rivals = {name: score.by for name, score in validation.scores().items() if score.by and name != validation.best}
    if not rivals:
        return []
    column, levels = str(validation.options.get("by")), next(iter(rivals.values()))
    widest = sorted(levels, key=lambda level: -max(abs(shares[level].elpd_diff) for shares in rivals.values()))
    kept = set(widest[:most])
    rows = []
    for level in filter(kept.__contains__, levels):
        cells = [f"{fixed(shares[level].elpd_diff)} ({fixed(shares[level].se_diff)})" for shares in rivals.values()]
        rows.append((level, str(levels[level].n), *cells))
    legend = f"Each model's elpd_diff (se) against {validation.best}, split by {column}."
    if len(kept) < len(levels):
        legend += f" These are the {len(kept)} levels of {len(levels):,} with the largest differences."
    return [TextTable((column, f"{validation.unit}s", *rivals), rows), Paragraph(legend, "muted")]
