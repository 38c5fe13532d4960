"""The verdict, in one plain sentence."""

import math
from collections.abc import Mapping

from bayeswf.core.results import Evidence, Results, Score, Validation
from bayeswf.core.text import counted, fixed, joined
from bayeswf.evaluate import outcome
from bayeswf.report.comparison import bayes_factor
from bayeswf.report.sections import Paragraph, Section, Tone

# A difference is clear when it is at least this much elpd and this many standard errors (Sivula et al.),
# and a Bayes factor when it is "worth more than a bare mention" (Kass and Raftery).
CLEAR_ELPD, CLEAR_ERRORS, CLEAR_LOG_BF = 4, 2, math.log(3)

TONES: dict[int, Tone] = {outcome.DONE: "good", outcome.FAILED: "bad", outcome.UNRELIABLE: "warning"}


def section(results: Results) -> Section:
    return Section("verdict", "Verdict", [Paragraph(sentence(results), TONES[outcome.exit_status(results)])])


def sentence(results: Results) -> str:
    method = outcome.verdict_method(results.validation)
    finding = _ranking(method, results) if method else _fits(results)
    return "; ".join([finding, *_failures(results)]) + "."


def _fits(results: Results) -> str:
    if faulty := outcome.unreliable_fits(results):
        return f"We cannot tell what the data say: no reliable fit was reached for {joined(faulty)}"
    return f"{counted(len(results.models), 'model')} fitted reliably, and no ranking was asked for"


def _ranking(method: str, results: Results) -> str:
    validation = results.validation[method]
    if validation.best is None or not validation.trusted:
        return _untrusted(method, validation, results)
    best = validation.models[validation.best]
    others = {name: entry for name, entry in validation.models.items() if name != validation.best}
    if isinstance(best, Evidence):
        return _by_evidence(validation.best, best, {n: e for n, e in others.items() if isinstance(e, Evidence)})
    return _by_score(method, validation.best, best, {n: e for n, e in others.items() if isinstance(e, Score)})


def _untrusted(method: str, validation: Validation, results: Results) -> str:
    names = dict.fromkeys([*validation.models, *results.models])
    absent = [name for name in names if name not in validation.models]
    doubtful = [name for name, entry in validation.models.items() if not entry.reliable]
    causes = [f"{joined(absent)} could not be fitted"] * bool(absent)
    causes += [f"the numbers for {joined(doubtful)} are unreliable"] * bool(doubtful)
    if _scale_in_doubt(results):
        causes.append("the fits may score the response on different scales")
    cause = " and ".join(causes) or "the Monte Carlo error is too large"
    question = f"how well {next(iter(names))} does" if len(names) == 1 else "which model is best"
    return f"By {method}, we cannot tell {question}, because {cause}"


def _scale_in_doubt(results: Results) -> bool:
    return any(finding.code == "scale-unchecked" for finding in results.findings)


def _by_score(method: str, name: str, best: Score, others: Mapping[str, Score]) -> str:
    ranked = {other: score for other, score in others.items() if math.isfinite(score.elpd_diff)}
    if not ranked:
        return f"By {method}, {name} has an elpd of {fixed(best.elpd)} (se {fixed(best.se)}), with no rival to rank"
    clear = [other for other, s in ranked.items() if -s.elpd_diff >= max(CLEAR_ELPD, CLEAR_ERRORS * s.se_diff)]
    close = [other for other in ranked if other not in clear]
    second = (close or clear)[0]
    lead, se = fixed(-ranked[second].elpd_diff), fixed(ranked[second].se_diff)
    if not close:
        return f"By {method}, {name} predicts best, ahead of {second} by {lead} elpd (se {se})"
    behind = f", but {joined(clear)} {'is' if len(clear) == 1 else 'are'} clearly worse" if clear else ""
    return f"By {method}, we cannot tell {name} from {joined(close)} (a lead of {lead} elpd, se {se}){behind}"


def _by_evidence(name: str, best: Evidence, others: Mapping[str, Evidence]) -> str:
    ranked = {other: entry for other, entry in others.items() if math.isfinite(entry.log_bf)}
    if not ranked:
        return (
            f"{name} has a log marginal likelihood of {fixed(best.log_marginal_likelihood, 2)}, with no rival to rank"
        )
    second = max(ranked, key=lambda other: ranked[other].log_bf)
    factor = bayes_factor(-ranked[second].log_bf)
    if close := [other for other, entry in ranked.items() if -entry.log_bf < CLEAR_LOG_BF]:
        return f"We cannot tell {name} from {joined(close)}, as the Bayes factor in its favour is only {factor}"
    return f"Under these priors the data favour {name}, by a Bayes factor of {factor} over {second}"


def _failures(results: Results) -> list[str]:
    clauses = []
    if required := [f"{name} ({model})" if model else name for model, name in outcome.failed_requirements(results)]:
        clauses.append(f"the required check{'s' if len(required) > 1 else ''} {joined(required)} FAILED")
    if broken := [rule for rule in results.gate if not rule.passed]:
        models = list(dict.fromkeys(rule.model for rule in broken if rule.model))
        clauses.append("the gate FAILED" + (f" for {joined(models)}" if models else ""))
    elif results.gate and not _scale_in_doubt(results):
        clauses.append("the gate passed")
    return clauses
