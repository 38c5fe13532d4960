"""The sections on each validation method: the ranking, the metrics, and the Pareto k diagnostics."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from bayeswf.core.results import Band, Evidence, Results, Score, Trouble, Validation
from bayeswf.core.text import MISSING, counted, decimals_for, fixed, joined, probability
from bayeswf.evaluate.outcome import DISPLAY_ONLY
from bayeswf.report import margins
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, TextTable, Tone

WORST_UNITS = 5  # the most that are listed for a model
WORST_REPAIRED = 3  # fewer, where nothing is left to mend
MOST_LEVELS = 12  # of `by`; `show` has them all
LARGEST_SPELT_FACTOR = 1e5  # a larger Bayes factor is shown as a power of ten

TITLES = {
    "loo": "Leave-one-out cross-validation",
    "waic": "Widely applicable information criterion",
    "dic": "Deviance information criterion",
    "aic": "Akaike information criterion",
    "holdout": "Prediction of the test file",
    "kfold": "K-fold cross-validation",
    "lgo": "Leave-group-out cross-validation",
    "lfo": "Leave-future-out cross-validation",
    "bayes_factor": "Bayes factors",
}


def comparison(method: str, results: Results) -> Section:
    validation, section = results.validation[method], ranking(method, results)
    why = [*margins.metrics(validation), *margins.by_level(validation, MOST_LEVELS)]
    return replace(section, blocks=[*section.blocks, *why])


def ranking(method: str, results: Results) -> Section:
    validation = results.validation[method]
    evidence = validation.evidence()
    blocks: list[TextBlock] = [Paragraph(_scope(validation, results))]
    if evidence:
        blocks += _evidence(evidence)
    elif method in DISPLAY_ONLY:
        blocks += _criterion(method, validation.scores())
    elif validation.models:
        blocks += _ranking(validation.scores())
    if absent := [name for name in results.models if name not in validation.models]:
        blocks.append(Paragraph(f"Not scored: {joined(absent)}. The findings say why.", "warning"))
    return Section("comparison", f"{TITLES.get(method, 'Comparison')} ({method})", blocks, method)


def _scope(validation: Validation, results: Results) -> str:
    """What was scored: the responses, the units, and the options that define them."""
    options = validation.options
    units = counted(results.rows, "row") if validation.unit == "data" else counted(validation.n, validation.unit)
    parts = [f"{joined(results.data.responses)}, on {units}" if results.data else units]
    if validation.split and len(set(validation.split)) > 1:
        parts.append(f"in {counted(len(set(validation.split)), 'fold')}")
    wording = {"group": "by {}", "stratify": "stratified by {}", "folds": "from the column {}", "path": "of {}"}
    parts += [text.format(options[key]) for key, text in wording.items() if options.get(key)]
    if options.get("horizon"):
        parts.append(f"with horizon {options['horizon']}")
    return f"Scored: {' '.join(parts)}."


def _marked[T: Score | Evidence](header: tuple[str, ...], rows: list[list[str]], entries: Mapping[str, T]) -> TextTable:
    """A row for each model, with a mark on those whose numbers are unreliable."""
    names = [name if entry.reliable else f"{name} (!)" for name, entry in entries.items()]
    tones: list[Tone] = ["plain" if entry.reliable else "warning" for entry in entries.values()]
    named = [(name, *row) for name, row in zip(names, rows, strict=True)]
    return TextTable(("model", *header), named, tones=tones).without_blank_columns()


def _legend(text: str, entries: Mapping[str, Score | Evidence]) -> Paragraph:
    doubtful = not all(entry.reliable for entry in entries.values())
    return Paragraph(text + (" (!) marks unreliable numbers; the findings say why." if doubtful else ""), "muted")


def _ranking(scores: Mapping[str, Score]) -> list[TextBlock]:
    own = [[fixed(score.elpd), fixed(score.se), fixed(score.p), fixed(score.mcse, 2)] for score in scores.values()]
    has_p = any(math.isfinite(score.p) for score in scores.values())
    legend = "Higher elpd predicts better" + ("; p is the effective number of parameters." if has_p else ".")
    if len(scores) == 1 and not any(score.elpd_diff < 0 for score in scores.values()):
        return [_marked(("elpd", "se", "p", "mcse"), own, scores), _legend(legend, scores)]
    rows = []
    for place, score in enumerate(scores.values()):
        p_worse = probability(score.p_worse)
        rows.append([fixed(score.elpd_diff), fixed(score.se_diff), p_worse, fixed(score.weight, 2), *own[place]])
    header = "elpd_diff", "se_diff", "p_worse", "weight", "elpd", "se", "p", "mcse"
    legend += " The stacking weights give the best mix for prediction: they are not model probabilities."
    return [_marked(header, rows, scores), _legend(legend, scores)]


def _criterion(method: str, scores: Mapping[str, Score]) -> list[TextBlock]:
    rows = [[fixed(s.elpd_diff), fixed(s.elpd), fixed(s.p), fixed(-2 * s.elpd)] for s in scores.values()]
    legend = f"For display only: {method.upper()} is -2 elpd, has no standard error, and never gives the verdict."
    return [_marked(("elpd_diff", "elpd", "p", method.upper()), rows, scores), _legend(legend, scores)] if rows else []


def bayes_factor(log_bf: float) -> str:
    """exp(log_bf), for a log Bayes factor that is not negative."""
    if log_bf > math.log(LARGEST_SPELT_FACTOR) and math.isfinite(log_bf):
        return f"10^{log_bf / math.log(10):.0f}"
    return fixed(math.exp(log_bf), decimals_for(math.exp(log_bf), 3 if log_bf < 1 else 2))


def _evidence(entries: Mapping[str, Evidence]) -> list[TextBlock]:
    rows = [
        [
            fixed(entry.log_bf, 2),
            fixed(entry.log_bf_mcse, 3),
            bayes_factor(abs(entry.log_bf)),
            fixed(entry.prior_probability, 2),
            probability(entry.posterior_probability, 3),
            fixed(entry.log_marginal_likelihood, 2),
            fixed(entry.mcse, 3),
        ]
        for entry in entries.values()
    ]
    header = "log_bf", "mcse", "BF", "prior", "posterior", "log_ml", "mcse"
    legend = (
        "log_ml is the log marginal likelihood, and BF is the Bayes factor of the best model over this one. "
        "Prior and posterior are model probabilities, given that one of these models is true."
    )
    blocks: list[TextBlock] = [_marked(header, rows, entries), _legend(legend, entries)]
    if moved := margins.estimates({name: entry.sensitivity for name, entry in entries.items()}, "", 2):
        blocks += [Paragraph("log_bf (mcse) with the priors rescaled:"), *moved]
    return blocks


def pareto(method: str, validation: Validation) -> Section:
    """Count, share and least ESS in each band of k; then the worst units, and what repaired them."""
    return Section("pareto", f"Pareto k ({method})", [*bands(validation), *repairs(validation)], method)


def bands(validation: Validation) -> list[TextBlock]:
    scores = {name: score for name, score in validation.scores().items() if score.bands}
    repaired = any(band.count != band.count_after for score in scores.values() for band in score.bands)
    header = ["model", "Pareto k", f"{validation.unit}s", "share", "least ESS"]
    if repaired:
        header.append("after repair")
    rows = [row[: len(header)] for name, score in scores.items() for row in _bands(name, score.bands)]
    blocks: list[TextBlock] = [TextTable(header, rows, (0, 1))] if rows else []
    if even := [
        f"{name}: {counted(score.tailless, validation.unit)}." for name, score in scores.items() if score.tailless
    ]:
        blocks.append(Item("weights too even to have a tail, so that k is not estimated", "", even[0], even[1:]))
    return blocks


def repairs(validation: Validation, in_full: bool = False) -> list[TextBlock]:
    scores = {name: score for name, score in validation.scores().items() if score.bands or in_full}
    blocks = _worst_units(scores, validation.unit, in_full)
    if done := [f"{name}: {text}." for name, score in scores.items() if (text := _repairs(score, validation.unit))]:
        blocks.append(Item("repairs", "", done[0], done[1:]))
    return blocks


def _bands(name: str, bands: tuple[Band, ...]) -> Iterator[tuple[str, ...]]:
    total, lower = sum(band.count for band in bands), math.nan
    for band in bands:
        if band.count or band.count_after:
            span = f"up to {band.upper:.2g}" if math.isfinite(band.upper) else f"over {lower:.2g}"
            share = f"{band.count / total:.1%}"
            yield name, f"{band.name}, {span}", str(band.count), share, fixed(band.min_ess, 0), str(band.count_after)
            name = ""
        lower = band.upper


def _worst_units(scores: Mapping[str, Score], unit: str, in_full: bool) -> list[TextBlock]:
    rows: list[tuple[str, ...]] = []
    tones: list[Tone] = []
    for name, score in scores.items():
        unrepaired = sum(trouble.repair is None for trouble in score.troubles)
        count = None if in_full else min(max(unrepaired, WORST_REPAIRED), WORST_UNITS)
        for at, trouble in enumerate(sorted(score.troubles, key=_gravity)[:count]):
            before = fixed(trouble.k_before, 2)
            after = fixed(trouble.k_after, 2) if trouble.repair else MISSING
            rows.append(("" if at else name, trouble.label, before, after, trouble.repair or "none"))
            tones.append("plain" if trouble.repair else "warning")
    grid = TextTable(("model", f"worst {unit}s", "k", "after", "repair"), rows, (0, 1, 4), tones)
    return [grid.without_blank_columns()] if rows else []


def _repairs(score: Score, unit: str) -> str:
    parts = [f"own effects integrated out for {counted(score.integrated, unit)}"] if score.integrated else []
    if score.troubles:
        mended = sum(trouble.repair is not None for trouble in score.troubles)
        parts.append(f"{mended} of {counted(len(score.troubles), f'difficult {unit}')} repaired")
    if score.refits:
        parts.append(counted(score.refits, "refit"))
    return "; ".join(parts)


def _gravity(trouble: Trouble) -> tuple[bool, float]:
    return trouble.repair is not None, -math.inf if math.isnan(trouble.k_before) else -trouble.k_before
