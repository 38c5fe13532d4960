"""Bayes factors and posterior model probabilities (Kass and Raftery 1995), by bridge sampling."""

import math
from collections.abc import Iterator, Mapping
from textwrap import indent
from typing import Literal

import numpy as np
import yaml

from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.protocols.needs import DENSITY, NORMALISED_PRIOR, require
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Evidence, Finding, Validation
from bayeswf.evaluate.ranking import noise_decides
from bayeswf.evaluate.validation.marginal import GROWTH, ROUNDS, Marginal, contenders, marginals
from bayeswf.evaluate.validation.prior_scales import Moved, sensitivity
from bayeswf.workflow.spec import Method, Workflow

NEEDS = (DENSITY,)


class BayesFactor(Method):
    """Marginal likelihoods by bridge sampling. Every prior must be written out."""

    name: Literal["bayes_factor"] = "bayes_factor"


def precheck(method: BayesFactor, workflow: Workflow, study: Study) -> list[Finding]:
    """Refuse models whose marginal likelihoods would be arbitrary, or on different scales."""
    _refuse_mixed_scales(workflow, study)
    for model in study.models.values():
        _refuse_improper(model)
    _refuse_defaults(workflow, study)
    return []


def evaluate(
    method: BayesFactor, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    found = marginals(fits, context)
    found = dict(sorted(found.items(), key=lambda item: np.nan_to_num(-item[1].value, nan=np.inf)))
    decided = len(found) == len(study.models) and not any(found[name].fault for name in contenders(found))
    best = next(name for name, entry in found.items() if not entry.fault) if decided else None
    moved, findings = sensitivity(best, found, fits, context) if best else ({}, [])
    entries = _evidence(best, found, _prior_probabilities(workflow, study), moved)
    noisy = list(_too_noisy(best, entries))
    validation = Validation(unit="data", n=1, best=best, trusted=decided and not noisy, models=dict(entries))
    return validation, [*_unreliable(found), *noisy, *_more_draws(found, fits), *_outweighed(best, entries), *findings]


def _refuse_mixed_scales(workflow: Workflow, study: Study) -> None:
    for name, model in study.models.items():
        if model.binned:
            counts = [other for other, rival in study.models.items() if rival.discrete & (model.binned - rival.binned)]
            raise InputError(
                f"A Bayes factor cannot weigh a density against a probability: {name} treats "
                f"{listing(sorted(model.binned))} as continuous, and {listing(counts)} as a count.",
                workflow.place("validation", "bayes_factor"),
                "Keep to count models or to continuous ones, or rank them by loo, which scores both on unit bins.",
            )


def _refuse_improper(model: Model) -> None:
    faults = "".join(f"\n  {name}: {fault}" for name, fault in model.offers.prior_faults.items())
    cause = (
        "A Bayes factor needs priors that integrate to 1 and do not depend on the response, "
        f"and {model.name} is not known to have them.{faults}"
    )
    remedy = "Write each prior as a proper distribution with numbers of your own, or rank the models by loo."
    require(model, [NORMALISED_PRIOR], "bayes_factor", model.place, remedy, cause)
    if faults:  # a prior that is scaled from the response is proper, and serves every purpose but this
        raise InputError(cause, model.place, remedy)


def _refuse_defaults(workflow: Workflow, study: Study) -> None:
    defaults = {}
    for name, model in study.models.items():
        if (source := model.offers.default_priors) and (priors := source.default_priors(study.rows)):
            defaults[name] = priors
    if not defaults:
        return
    missing = "; ".join(f"{listing(priors)} in {name}" for name, priors in defaults.items())
    formulas = {name: {"priors": priors} for name, priors in defaults.items() if _has_priors_key(workflow, name)}
    statements = [text for name in defaults if name not in formulas for text in defaults[name].items()]
    remedy = "These are the priors now in use. Put in what you knew before seeing the data, and add them:\n\n"
    if formulas:
        remedy += yaml.safe_dump({"models": formulas}, sort_keys=False, allow_unicode=True, width=math.inf)
    remedy += indent("".join(f"{key} ~ {text}\n" for key, text in statements), "      ")
    raise InputError(
        f"A Bayes factor hinges on every prior, so none may be a default or be computed from the data: {missing}.",
        workflow.place("validation", "bayes_factor"),
        remedy.rstrip(),
    )


def _has_priors_key(workflow: Workflow, model: str) -> bool:
    """Such a model's priors are pasted under that key, and any other's as statements."""
    return "priors" in type(workflow.models[model]).model_fields


def _prior_probabilities(workflow: Workflow, study: Study) -> dict[str, float]:
    """Models without a `prior_probability` share what is left; those that are run are then scaled to sum to 1."""
    given = {name: spec.prior_probability for name, spec in workflow.models.items() if spec.prior_probability}
    share = (1 - sum(given.values())) / max(1, len(workflow.models) - len(given))
    weights = {name: given.get(name, share) for name in study.models}
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def _evidence(
    best: str | None, found: Mapping[str, Marginal], priors: Mapping[str, float], moved: Moved
) -> dict[str, Evidence]:
    """Without a best model there are only the marginal likelihoods: no Bayes factor, and no probability."""
    top = found[best] if best else Marginal(value=math.nan, mcse=math.nan, draws=0)
    log_bf = {name: entry.value - top.value for name, entry in found.items()}
    log_bf = {name: value if value <= 0 else math.nan for name, value in log_bf.items()}
    odds = {name: priors[name] * math.exp(value) for name, value in log_bf.items()}
    total = float(np.nansum(list(odds.values()))) or math.nan
    return {
        name: Evidence(
            log_marginal_likelihood=entry.value,
            mcse=entry.mcse,
            log_bf=log_bf[name],
            log_bf_mcse=0.0 if name == best else math.hypot(entry.mcse, top.mcse),
            posterior_probability=odds[name] / total,
            prior_probability=priors[name],
            draws=entry.draws,
            reliable=not entry.fault,
            sensitivity=moved.get(name, {}),
        )
        for name, entry in found.items()
    }


def _unreliable(found: Mapping[str, Marginal]) -> Iterator[Finding]:
    for name, entry in found.items():
        if entry.fault:
            matters = name in contenders(found)
            effect = "It could be the best, so there is no verdict." if matters else "It is far behind in any case."
            yield Finding(
                code="bf-unreliable",
                severity="error" if matters else "warning",
                model=name,
                message=f"The marginal likelihood from {entry.draws:,} draws is unreliable: {entry.fault}. {effect}",
                advice="Mend any fault of the sampler, raise sampling.draws, or rank the models by loo.",
            )


def _too_noisy(best: str | None, entries: Mapping[str, Evidence]) -> Iterator[Finding]:
    for name, entry in entries.items():
        if entry.reliable and noise_decides(entry, entry.log_bf_mcse):
            yield Finding(
                code="bf-noisy",
                severity="error",
                model=name,
                message=f"The log Bayes factor against {best} is {entry.log_bf:.2f} with a Monte Carlo error of "
                f"{entry.log_bf_mcse:.2f}, which could change the conclusion.",
                advice="Raise sampling.draws.",
            )


def _more_draws(found: Mapping[str, Marginal], fits: Mapping[str, Posterior]) -> Iterator[Finding]:
    for name, entry in found.items():
        if entry.draws > fits[name].size:
            yield Finding(
                code="bf-more-draws",
                severity="note",
                model=name,
                message=f"To reduce its Monte Carlo error, the marginal likelihood comes from a new fit with "
                f"{entry.draws:,} draws (the bound is {GROWTH**ROUNDS} times the first fit's {fits[name].size:,}).",
            )


def _outweighed(best: str | None, entries: Mapping[str, Evidence]) -> Iterator[Finding]:
    likeliest = max(entries, key=lambda name: np.nan_to_num(entries[name].posterior_probability), default=None)
    if best and likeliest and likeliest != best:
        yield Finding(
            code="bf-prior-odds",
            severity="note",
            model=likeliest,
            message=f"The data favour {best}, but its prior_probability leaves {likeliest} the most probable model.",
        )
