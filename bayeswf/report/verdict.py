"""The verdict, in one plain sentence."""

from collections.abc import Mapping, Sequence

from bayeswf.core.results import Evidence, Results, Score, Validation
from bayeswf.core.text import counted, fixed, joined
from bayeswf.evaluate import neighbours, outcome, ranking
from bayeswf.evaluate.ranking import Standing
from bayeswf.report.comparison import bayes_factor
from bayeswf.report.sections import Paragraph, Section, Tone

MOST_NAMED = 3  # of the close rivals, each with its figures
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
    standing = ranking.standing(validation)
    if standing is None:
        return _untrusted(method, validation, results)
    evidence = validation.evidence()
    return _by_evidence(standing, evidence) if evidence else _by_score(method, standing, validation.scores())


def _untrusted(method: str, validation: Validation, results: Results) -> str:
    names = dict.fromkeys([*validation.models, *results.models])
    absent = [name for name in names if name not in validation.models]
    doubtful = [name for name, entry in validation.models.items() if not entry.reliable]
    causes = []
    if absent:
        causes.append(f"{joined(absent)} could not be fitted")
    if doubtful:
        causes.append(f"the numbers for {joined(doubtful)} are unreliable")
    if outcome.scale_in_doubt(results):
        causes.append("the fits may score the response on different scales")
    if any(finding.code == neighbours.UNLIKE and finding.severity == "error" for finding in results.findings):
        causes.append("the models are given different rows to predict from")
    cause = " and ".join(causes) or "the Monte Carlo error is too large"
    question = f"how well {next(iter(names))} does" if len(names) == 1 else "which model is best"
    return f"By {method}, we cannot tell {question}, because {cause}"


def _by_score(method: str, standing: Standing, scores: Mapping[str, Score]) -> str:
    name, close, beaten = standing.best, standing.close, standing.beaten
    if not close and not beaten:
        best = scores[name]
        return f"By {method}, {name} has an elpd of {fixed(best.elpd)} (se {fixed(best.se)}), with no rival to rank"
    if not close:
        second = scores[beaten[0]]
        lead = f"{fixed(-second.elpd_diff)} elpd (se {fixed(second.se_diff)})"
        return f"By {method}, {name} predicts best, ahead of {beaten[0]} by {lead}"
    luck = f"allowing for luck among {standing.candidates} candidates, " if standing.by_luck else ""
    return f"By {method}, {luck}we cannot tell {name} from {_close_scores(close, scores)}{_behind(beaten)}"


def _close_scores(close: Sequence[str], scores: Mapping[str, Score]) -> str:
    """Each rival with its own lead and error, since one that is far behind may be as uncertain."""
    named, others = _few(close)
    clauses = [
        f"{rival} (a lead of {fixed(-scores[rival].elpd_diff)} elpd, se {fixed(scores[rival].se_diff)})"
        for rival in named
    ]
    if others:
        leads = [-scores[rival].elpd_diff for rival in others]
        clauses.append(f"{len(others)} others (leads of {fixed(min(leads))} to {fixed(max(leads))})")
    return " or ".join(clauses)


def _few(rivals: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Those that the sentence has room to name, and the rest."""
    return (rivals, []) if len(rivals) <= MOST_NAMED else (rivals[: MOST_NAMED - 1], rivals[MOST_NAMED - 1 :])


def _behind(beaten: Sequence[str]) -> str:
    return f", but {joined(beaten)} {'is' if len(beaten) == 1 else 'are'} clearly worse" if beaten else ""


def _by_evidence(standing: Standing, evidence: Mapping[str, Evidence]) -> str:
    name, close, beaten = standing.best, standing.close, standing.beaten
    if not close and not beaten:
        value = fixed(evidence[name].log_marginal_likelihood, 2)
        return f"{name} has a log marginal likelihood of {value}, with no rival to rank"
    factors = {rival: bayes_factor(-evidence[rival].log_bf) for rival in (*close, *beaten)}
    if not close:
        second = max(beaten, key=lambda rival: evidence[rival].log_bf)
        return f"Under these priors the data favour {name}, by a Bayes factor of {factors[second]} over {second}"
    named, others = _few(sorted(close, key=lambda rival: -evidence[rival].log_bf))
    clauses = [f"{rival} (a Bayes factor of only {factors[rival]})" for rival in named]
    if others:
        clauses.append(f"{len(others)} others (up to {factors[others[-1]]})")
    return f"We cannot tell {name} from {' or '.join(clauses)}{_behind(beaten)}"


def _failures(results: Results) -> list[str]:
    clauses = []
    if required := [f"{name} ({model})" if model else name for model, name in outcome.failed_requirements(results)]:
        clauses.append(f"the required check{'s' if len(required) > 1 else ''} {joined(required)} FAILED")
    if broken := [rule for rule in results.gate if not rule.passed]:
        models = list(dict.fromkeys(rule.model for rule in broken if rule.model))
        clauses.append("the gate FAILED" + (f" for {joined(models)}" if models else ""))
    elif results.gate and not outcome.scale_in_doubt(results):
        clauses.append("the gate passed")
    return clauses
