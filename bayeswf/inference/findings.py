"""Findings about a fit: what went wrong in sampling, which parameters are involved, and what to try."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import listing
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.results import Finding, Summary
from bayeswf.inference.problem import Sampled
from bayeswf.inference.tails import heavy_tails
from bayeswf.stats.thresholds import MAX_RHAT, MIN_ESS, SETTLED_APART_RHAT, UNMIXED_RHAT

_MOST = 300  # parameters searched for correlations


def fit_findings(fit: Posterior, summaries: Mapping[str, Summary]) -> list[Finding]:
    health, name, findings = fit.health, fit.model.name, []
    if health.faults:
        clues, advice = _clues(fit, summaries)
        message = " ".join([f"The fit is unreliable: {'; '.join(health.faults)}.", *clues])
        findings.append(Finding(code="fit-unreliable", severity="error", model=name, message=message, advice=advice))
    if health.max_depth_hits > 0.01 * fit.size:
        message = f"{health.max_depth_hits:,} draws reached the greatest tree depth, which costs time but not accuracy."
        advice = "Tighter priors, or fewer redundant parameters, would speed the fit."
        findings.append(Finding(code="tree-depth", severity="note", model=name, message=message, advice=advice))
    if health.min_ebfmi < 0.3:
        message = f"E-BFMI is {health.min_ebfmi:.2f}, under 0.3: the chains may not have reached the posterior's tails."
        advice = "Give scale parameters priors with lighter tails."
        findings.append(Finding(code="low-ebfmi", severity="warning", model=name, message=message, advice=advice))
    if health.failed_solves:
        message = f"{health.failed_solves:,} ODE solves failed, warm-up included, and their proposals were rejected."
        advice = "That does no harm in warm-up. With divergences, use priors that rule out solutions which blow up."
        findings.append(Finding(code="failed-solves", severity="note", model=name, message=message, advice=advice))
    if health.reliable:
        findings += _tail_findings(cast(Sampled, fit))
    return findings


def _tail_findings(fit: Sampled) -> list[Finding]:
    if not (shapes := heavy_tails(fit.problem, fit.position, fit.parameters())):
        return []
    heaviest = max(shapes.values())
    harm = "not exist" if heaviest > 0.9 else "be off by many times its mcse"
    message = (
        f"The posterior of {listing(shapes, 3)} has a heavy tail (Pareto k up to {heaviest:.1f}), which draws "
        f"cannot cover. The mean may {harm}, and the sd may be far too small."
    )
    advice = "Report the median and the interval. If you need the mean, use priors with lighter tails."
    return [Finding(code="heavy-tail", severity="warning", model=fit.model.name, message=message, advice=advice)]


def _clues(fit: Posterior, summaries: Mapping[str, Summary]) -> tuple[list[str], str]:
    if fit.health.unweighed_modes:
        crossing = MAX_RHAT < fit.health.max_rhat < UNMIXED_RHAT
        return [], (
            f"These draws do not weigh the modes, and more draws {'may' if crossing else 'will not'} help. If signs or "
            "labels can be swapped without changing the fit, fix them with lower= or upper=; otherwise bound these "
            "parameters to one mode at a time, or give priors that rule out the others."
        )
    values = fit.parameters(defined=False)
    worst = sorted(values, key=lambda name: np.nan_to_num(min(summaries[name].ess_bulk, summaries[name].ess_tail)))
    ranks = {name: values[name].argsort().argsort() / fit.size for name in worst[:_MOST]}
    pairs = _correlated(ranks)
    clues = [f"Strongly correlated: {listing(pairs, 3)}."] if pairs else []
    health = fit.health
    if not health.max_rhat < SETTLED_APART_RHAT:
        return clues, (
            "The chains settled in different places, so more draws will not help. If signs or labels can be swapped "
            "without changing the fit, fix them with lower= or upper=; otherwise tighten these parameters' priors."
        )
    if health.divergences > 1:
        return clues, "Give the parameters involved priors that keep them from extreme values, or simplify the model."
    if pairs:
        return clues, "The data tell these parameters apart poorly: drop one, or give them tighter priors."
    if health.max_rhat > MAX_RHAT or min(health.min_ess_bulk, health.min_ess_tail) < MIN_ESS:
        return clues, "Raise sampling.draws, or tighten the priors of these parameters."
    return clues, "Rescale the states, or smooth any jump in the rates."


def _correlated(ranks: Mapping[str, Floats]) -> list[str]:
    names, matrix = list(ranks), np.triu(np.atleast_2d(np.corrcoef(list(ranks.values()))), 1)
    pairs = sorted(np.argwhere(np.abs(matrix) > 0.9).tolist(), key=lambda pair: -abs(matrix[*pair]))
    return [f"{names[i]} with {names[j]} ({matrix[i, j]:+.2f})" for i, j in pairs]
