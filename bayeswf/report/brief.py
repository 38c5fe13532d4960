"""What a run prints: of the whole report, what a reader needs first. `tables.py` has the rest."""

from dataclasses import replace

from bayeswf.core.results import Results
from bayeswf.core.text import counted, joined
from bayeswf.evaluate import outcome
from bayeswf.report import document, fits
from bayeswf.report.sections import Paragraph, Section


def sections(results: Results) -> list[Section]:
    """Under a ranking, only the best model's posterior is listed, and the fits' table only if one is unreliable."""
    whole = document.sections(results)
    method = outcome.verdict_method(results.validation)
    best = results.validation[method].best if method else None
    if best is None or not results.models:
        return whole
    healthy = not outcome.unreliable_fits(results)
    kept = []
    for section in whole:
        if section.kind == "parameters" and section.subject != best:
            name = str(section.subject)
            section = replace(section, title=f"Hypotheses of {name}", blocks=fits.hypotheses(results.models[name]))
        if section.blocks and not (section.kind == "fits" and healthy):
            kept.append(section)
    *before, verdict = kept
    return [*before, Section("fits", "", [Paragraph(_pointer(results, healthy), "muted")]), verdict]


def _pointer(results: Results, healthy: bool) -> str:
    sentences = []
    if healthy:
        sentences.append(f"{counted(len(results.models), 'model')} fitted reliably.")
        if remedied := [name for name, model in results.models.items() if model.health and model.health.remedies]:
            sentences.append(f"Sampling needed remedies for {joined(remedied)}.")
    return " ".join([*sentences, "`bayeswf show RUN` has every table in full."])
