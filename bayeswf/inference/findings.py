"""Findings about a fit by any method: what went wrong, which parameters are involved, and what to try."""

from collections.abc import Mapping

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Stored
from bayeswf.core.results import Finding, Health, Summary
from bayeswf.inference.convergence import MOST_NAMED, is_mixed
from bayeswf.inference.density import Sampled
from bayeswf.inference.labels import SORT_THEM, swapped_in
from bayeswf.inference.propriety import IMPROPER
from bayeswf.inference.samplers import SAMPLERS
from bayeswf.inference.tails import has_suspects, heavy_tails
from bayeswf.stats.thresholds import MAX_RHAT, SETTLED_APART_RHAT, UNMIXED_RHAT

MOST_SEARCHED = 300  # of the parameters that mix worst, for correlations, whose number grows with the square
STRONG_CORRELATION = 0.9  # of ranks: one parameter then explains four fifths of the other
MEANLESS_SHAPE = 0.9  # from a Pareto k of 1 on there is no mean, and k is known to about 0.1
_SIGNS = "If a sign can be swapped, fix it with lower= or upper=."


def fit_findings(fit: Stored, summaries: Mapping[str, Summary]) -> list[Finding]:
    health, name, findings = fit.health, fit.model.name, []
    if not health.reliable:
        findings.append(_unreliable(fit, summaries))
    if health.method in SAMPLERS:
        findings += SAMPLERS[health.method].findings(fit)
    if health.failed_solves:
        message = f"{health.failed_solves:,} ODE solves failed, warm-up included, and their proposals were rejected."
        advice = "That does no harm in warm-up. With divergences, use priors that rule out solutions which blow up."
        findings.append(Finding(code="failed-solves", severity="note", model=name, message=message, advice=advice))
    if health.reliable and isinstance(fit, Sampled) and has_suspects(values := fit.parameters()):
        shapes = heavy_tails(fit.density, fit.position, values)
        if shapes:
            findings.append(_heavy_tail(name, shapes))
    return findings


def _heavy_tail(model: str, shapes: Mapping[str, float]) -> Finding:
    heaviest = max(shapes.values())
    harm = "not exist" if heaviest > MEANLESS_SHAPE else "be off by many times its mcse"
    message = (
        f"The posterior of {listing(shapes, MOST_NAMED)} has a heavy tail (Pareto k up to {heaviest:.1f}), which "
        f"draws cannot cover. The mean may {harm}, and the sd may be far too small."
    )
    advice = "Report the median and the interval. If you need the mean, use priors with lighter tails."
    return Finding(code="heavy-tail", severity="warning", model=model, message=message, advice=advice)


def _unreliable(fit: Stored, summaries: Mapping[str, Summary]) -> Finding:
    health = fit.health
    pairs = [] if health.unweighed_modes else _correlated(fit.parameters(defined=False), summaries)
    message = f"The fit is unreliable: {'; '.join(health.faults)}."
    if pairs:
        message += f" Strongly correlated: {listing(pairs, MOST_NAMED)}."
    advice = _advice(health, correlated=bool(pairs))
    return Finding(code="fit-unreliable", severity="error", model=fit.model.name, message=message, advice=advice)


def _advice(health: Health, correlated: bool) -> str:
    if health.method not in SAMPLERS:
        return "Sample again in the tool that made this fit, with more draws or smaller steps."
    if any(fault.startswith(IMPROPER) for fault in health.faults):
        return "Give these parameters proper priors. No sampler and no number of draws will help."
    if swapped := swapped_in(health):
        return f"The modes only swap the labels of {listing(swapped, MOST_NAMED)}. {SORT_THEM}"
    if health.unweighed_modes:
        crossing = MAX_RHAT < health.max_rhat < UNMIXED_RHAT
        return (
            f"These draws do not weigh the modes, and more draws {'may' if crossing else 'will not'} help. "
            f"With up to a few dozen parameters, sampling.method: smc weighs them. {_SIGNS} Otherwise bound these "
            "parameters to one mode at a time, or give priors that rule out the others."
        )
    if not health.max_rhat < SETTLED_APART_RHAT:
        return (
            f"The chains settled in different places, so more draws will not help. {_SIGNS} Otherwise tighten "
            "these parameters' priors."
        )
    if own := SAMPLERS[health.method].advice(health):
        return own
    if correlated:
        return "The data tell these parameters apart poorly: drop one, or give them tighter priors."
    if not is_mixed(health):
        return "Raise sampling.draws, or tighten the priors of these parameters."
    return "Rescale the states, or smooth any jump in the rates."  # only the density's audit is left to have failed


def _correlated(values: Mapping[str, Floats], summaries: Mapping[str, Summary]) -> list[str]:
    """The pairs whose ranks are strongly correlated, the strongest first."""

    def ess(name: str) -> float:
        return float(np.nan_to_num(min(summaries[name].ess_bulk, summaries[name].ess_tail)))

    names = sorted(values, key=ess)[:MOST_SEARCHED]
    ranks = [values[name].argsort().argsort() for name in names]
    matrix = np.triu(np.atleast_2d(np.corrcoef(ranks)), 1)
    pairs = np.argwhere(np.abs(matrix) > STRONG_CORRELATION).tolist()
    pairs.sort(key=lambda pair: -abs(matrix[*pair]))
    return [f"{names[i]} with {names[j]} ({matrix[i, j]:+.2f})" for i, j in pairs]
