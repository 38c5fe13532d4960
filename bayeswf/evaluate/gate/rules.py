"""The rules that need no baseline: the model that must stay best, hypotheses, and limits on metrics."""

import math
from collections.abc import Collection, Iterator

from bayeswf.core.errors import InputError
from bayeswf.core.results import Finding, GateOutcome, Results, Score, Validation
from bayeswf.evaluate.gate.limits import GateLimits, GateRule
from bayeswf.evaluate.gate.loss import NOISE_ERRORS, Loss
from bayeswf.evaluate.outcome import verdict_method
from bayeswf.evaluate.ranking import total
from bayeswf.workflow.spec import METRIC_RULES, GateSpec, Workflow

INHERITED = "This is the baseline's rule, which applies until the baseline is refreshed."


def precheck(workflow: Workflow) -> None:
    """Refuse a rule whose number the run would not compute."""
    limits = workflow.gate or GateSpec()
    if limits.best and not verdict_method(method.name for method in workflow.validation):
        raise InputError("'best' needs a method that ranks models.", workflow.place("gate", "best"), "Add loo.")
    computed = {metric for method in workflow.validation for metric in getattr(method, "metrics", ())}
    for rule, metric in METRIC_RULES.items():
        if getattr(limits, rule) not in (None, {}) and metric not in computed:
            remedy = f"Ask a cross-validation method for it, as in `loo: {{metrics: [{metric}]}}`."
            raise InputError(f"No validation method computes {metric}.", workflow.place("gate", rule), remedy)


def apply(results: Results, limits: GateLimits, left_out: Collection[str]) -> Iterator[GateOutcome | Finding]:
    for name in dict.fromkeys(rule.model for rule in limits.rules if rule.model in left_out):
        message, advice = "This model was not run, so its rules were not applied.", "Run without --model."
        yield Finding(code="gate-not-run", severity="warning", model=name, message=message, advice=advice)
    for key in ("best", "hypotheses", *METRIC_RULES):
        for rule in limits.under(key):
            if rule.model in left_out:
                continue
            for outcome in _outcomes(results, rule, limits):
                inherited = rule in limits.inherited and not outcome.passed
                yield outcome.model_copy(update={"details": (INHERITED,)}) if inherited else outcome


def _outcomes(results: Results, rule: GateRule, limits: GateLimits) -> Iterator[GateOutcome]:
    method, limit = verdict_method(results.validation), limits.rules[rule]
    if rule.key in METRIC_RULES:
        best = results.validation[method].best if method else None
        yield from _metric(results, rule.model or best, rule.key, limit)
    elif rule.model and rule.key == "hypotheses":
        yield _hypothesis(results, rule.model, rule.text, limit)
    elif rule.model and method:
        yield _best(rule.model, results.validation[method], limits)


def _best(name: str, validation: Validation, limits: GateLimits) -> GateOutcome:
    def outcome(passed: bool, message: str) -> GateOutcome:
        return GateOutcome(rule="best", model=name, passed=passed, message=message)

    scored = [model for model, entry in validation.models.items() if math.isfinite(total(entry))]
    if name not in scored:
        return outcome(False, f"{name} should be the best model, but it could not be scored.")
    losses = {rival: Loss.between(validation, rival, validation, name) for rival in scored[: scored.index(name)]}
    if not losses:
        return outcome(True, f"{name} is the best model.")
    rival = min(losses, key=lambda rival: losses[rival].judged(limits)[0])
    passed, why = losses[rival].judged(limits)
    return outcome(passed, f"{name} should be the best model, and trails {rival} by {losses[rival]}: {why}.")


def _hypothesis(results: Results, name: str, text: str, least: float) -> GateOutcome:
    found = results.models[name].hypotheses.get(text) if name in results.models else None
    if found is None or math.isnan(found.probability):
        return GateOutcome(rule=text, model=name, passed=False, message=f"{name} gave no probability for this.")
    noise = NOISE_ERRORS * found.mcse if math.isfinite(found.mcse) else 0
    passed = found.probability + noise >= least
    excuse = ", but the shortfall is within Monte Carlo noise" if passed and found.probability < least else ""
    message = f"Its probability under {name} is {found.probability:.3f}; the least allowed is {least:g}{excuse}."
    return GateOutcome(rule=text, model=name, passed=passed, message=message)


def _metric(results: Results, name: str | None, rule: str, limit: float) -> Iterator[GateOutcome]:
    """A model's metric, for each response, under the first method that has it."""
    metric = METRIC_RULES[rule]
    for method, validation in results.validation.items():
        score = validation.models.get(name or "")
        metrics = score.metrics if isinstance(score, Score) else {}
        if found := {key: estimate for key, estimate in metrics.items() if key.partition("[")[0] == metric}:
            for key, estimate in found.items():
                passed = estimate.value >= limit if GateRule(rule).is_floor else estimate.value <= limit
                message = f"By {method}, the {key} of {name} is {estimate.value:.4g}; the limit is {limit:g}."
                yield GateOutcome(rule=rule, model=name, passed=passed, message=message)
            return
    yield GateOutcome(
        rule=rule, model=name, passed=False, message=f"There is no {metric} for {name or 'a best model'}."
    )
