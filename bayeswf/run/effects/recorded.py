"""The workflow's `effects`: checked before sampling, and kept in the results without any value of a numeric column."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Effect, EffectSummary, Finding, Results
from bayeswf.evaluate.outcome import ranked, unreliable_fits
from bayeswf.run.effects import estimate
from bayeswf.run.effects.answers import MIX, Answer, Effects, Estimand, Quantity, Question
from bayeswf.run.effects.estimands import Effort
from bayeswf.run.finished import Run
from bayeswf.store.cache import digest
from bayeswf.workflow.spec import Workflow

_WITHOUT_CURVES = Effort(curve_cells=0)  # a curve's ends would tell cells of the data
_SAID_ALREADY = "predicted-from-unreliable"


def precheck(workflow: Workflow, study: Study) -> None:
    predictors = sorted(study.columns.difference(study.responses))
    if all(model.columns for model in study.models.values()):  # those of code that was not run are not known
        for at, name in enumerate(workflow.effects):
            place = workflow.place("effects", at)
            study.table.column(name, place)
            if name not in predictors:
                raise InputError(f"No model has '{name}' as a predictor.", place, nearest(name, predictors))


def with_effects(run: Run, context: Context) -> Run:
    """An unchanged run works nothing out again."""
    by_model: dict[str, dict[str, Effect]] = {}
    findings = list(run.results.findings)
    for column in dict.fromkeys(run.workflow.effects):
        key, compute = ["effects", column, _digest(run, column)], partial(_kept, run, column)
        kept, found = context.remember(key, tuple[dict[str, dict[str, Effect]], list[Finding]], compute)
        findings += found
        for model, effects in kept.items():
            by_model.setdefault(model, {}).update(effects)
    models = {
        name: result.model_copy(update={"effects": by_model.get(name, {})})
        for name, result in run.results.models.items()
    }
    update = {"models": models, "stacked_effects": by_model.get(MIX, {}), "findings": tuple(dict.fromkeys(findings))}
    return replace(run, results=run.results.model_copy(update=update))


def _kept(run: Run, column: str) -> tuple[dict[str, dict[str, Effect]], list[Finding]]:
    """By model. Fits that took long are not lost to an effect that cannot be had: it becomes a finding."""
    try:
        effects = estimate(run, Question(column), effort=_WITHOUT_CURVES)
    except InputError as error:
        message = f"{column}: {error.cause}"
        return {}, [Finding(code="no-effect", severity="warning", message=message, advice=error.remedy)]
    findings = [finding for finding in effects.findings if finding.code != _SAID_ALREADY]
    return {model: records(effects, model) for model in effects.models}, findings


def _digest(run: Run, column: str) -> str:
    """What an effect depends on: the fits, their order and weights, and the names of the levels and the outcomes."""
    results, table = run.results, run.study.table
    models = [(name, run.study.models[name].fingerprint, name in run.fits) for name in ranked(results)]
    weights = [
        (method, name, score.weight)
        for method, each in results.validation.items()
        for name, score in each.scores().items()
    ]
    labels = [part for name in (column, *run.study.responses) if name in table for part in table.column(name).factor]
    return digest(models, weights, sorted(unreliable_fits(results)), run.study.rows, table.lines, *labels)


def at_interval(run: Run, wanted: Results, interval: float) -> list[Effects]:
    """As `from_results`, but worked out again from the draws."""
    found = []
    for kept in from_results(wanted):
        only = () if MIX in kept.models else kept.models
        found.append(estimate(run, replace(kept.question, interval=interval), only, _WITHOUT_CURVES))
    return found


def records(effects: Effects, model: str) -> dict[str, Effect]:
    """Under the column's name for the first outcome, and as `COLUMN on OUTCOME` for any other."""
    by_outcome: dict[str, list[Answer]] = {}
    for answer in effects.answers:
        if answer.model == model:
            by_outcome.setdefault(answer.of.outcome, []).append(answer)
    column, found = str(effects.question.column), dict[str, Effect]()
    for outcome, answers in by_outcome.items():
        found[f"{column} on {outcome}" if found else column] = Effect(
            column=column,
            outcome=outcome,
            means=_summaries(answers, "mean"),
            contrasts=_summaries(answers, "difference"),
            ratios=_summaries(answers, "ratio"),
            slope=_summaries(answers, "slope").get(""),
        )
    return found


def _summaries(answers: Iterable[Answer], quantity: Quantity) -> dict[str, EffectSummary]:
    return {
        each.of.level: EffectSummary(
            mean=each.mean, sd=each.sd, median=each.median, q5=each.low, q95=each.high, p_positive=each.p_positive
        )
        for each in answers
        if each.of.quantity == quantity
    }


def from_results(results: Results) -> list[Effects]:
    """For each column, what `with_effects` kept, with the best model first."""
    kept = {name: results.models[name].effects for name in ranked(results)} | {MIX: results.stacked_effects}
    answers: dict[str, list[Answer]] = {}
    for model, effects in kept.items():
        for effect in effects.values():
            answers.setdefault(effect.column, []).extend(_answers(model, effect))
    return [Effects(Question(column), own, {}, results.rows) for column, own in answers.items()]


def at_levels(results: Results) -> list[Effects]:
    """Those of `from_results` that have means at levels, and so need no draws to be plotted."""
    return [
        found
        for found in from_results(results)
        if any(each.of.quantity == "mean" and math.isfinite(each.mean) for each in found.answers)
    ]


def _answers(model: str, effect: Effect) -> Iterator[Answer]:
    reference = next(iter(effect.means), "")
    parts: Mapping[Quantity, Mapping[str, EffectSummary]] = {
        "mean": effect.means,
        "difference": effect.contrasts,
        "ratio": effect.ratios,
        "slope": {"": effect.slope} if effect.slope else {},
    }
    for quantity, summaries in parts.items():
        for level, each in summaries.items():
            of = Estimand(effect.outcome, (), quantity, level, reference if quantity in ("difference", "ratio") else "")
            yield Answer(model, of, each.mean, each.sd, each.median, each.q5, each.q95, each.p_positive)
