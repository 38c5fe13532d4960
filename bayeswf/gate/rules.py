"""The rules that need no baseline: the model that must stay best, hypotheses, and the best model's metrics."""

import math
from collections.abc import Collection, Iterator

from bayeswf.errors import InputError
from bayeswf.gate.changes import thresholds
from bayeswf.gate.loss import NOISE_ERRORS, Loss, total
from bayeswf.outcome import verdict_method
from bayeswf.results import Finding, GateOutcome, Results, Score, Validation
from bayeswf.workflow.spec import GateSpec, Workflow

METRIC_RULES = {"max_mae": "mae", "max_rmse": "rmse", "min_coverage": "coverage"}


def precheck(workflow: Workflow) -> None:
    """Refuse a rule whose number the run would not compute."""
    limits = workflow.gate or GateSpec()
    if limits.best and not verdict_method(method.name for method in workflow.validation):
        raise InputError("'best' needs a method that ranks models.", workflow.place("gate", "best"), "Add loo.")
    computed = {metric for method in workflow.validation for metric in getattr(method, "metrics", ())}
    for rule, metric in METRIC_RULES.items():
        if getattr(limits, rule) is not None and metric not in computed:
            remedy = f"Ask a cross-validation method for it, as in `loo: {{metrics: [{metric}]}}`."
            raise InputError(f"No validation method computes {metric}.", workflow.place("gate", rule), remedy)


def apply(results: Results, left_out: Collection[str]) -> Iterator[GateOutcome | Finding]:
    limits, method = thresholds(results), verdict_method(results.validation)
    for name in dict.fromkeys(filter(None, (limits.best, *limits.hypotheses))):
        if name in left_out:
            message, advice = "This model was not run, so its rules were not applied.", "Run without --model."
            yield Finding(code="gate-not-run", severity="warning", model=name, message=message, advice=advice)
    if method and limits.best and limits.best not in left_out:
        yield _best(limits.best, results.validation[method], limits)
    for name, wanted in limits.hypotheses.items():
        if name not in left_out:
            yield from (_hypothesis(results, name, text, least) for text, least in wanted.items())
    for rule in METRIC_RULES:
        if (limit := getattr(limits, rule)) is not None:
            yield from _metric(results, results.validation[method].best if method else None, rule, limit)


def _best(name: str, validation: Validation, limits: GateSpec) -> GateOutcome:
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


def _metric(results: Results, best: str | None, rule: str, limit: float) -> Iterator[GateOutcome]:
    """The best model's metric, for each response, under the first method that has it."""
    metric = METRIC_RULES[rule]
    for method, validation in results.validation.items():
        score = validation.models.get(best or "")
        metrics = score.metrics if isinstance(score, Score) else {}
        if found := {key: estimate for key, estimate in metrics.items() if key.partition("[")[0] == metric}:
            for key, estimate in found.items():
                passed = estimate.value >= limit if metric == "coverage" else estimate.value <= limit
                message = f"By {method}, the {key} of {best} is {estimate.value:.4g}; the limit is {limit:g}."
                yield GateOutcome(rule=rule, model=best, passed=passed, message=message)
            return
    yield GateOutcome(rule=rule, model=best, passed=False, message=f"There is no {metric} for a best model.")
