"""One model fitted to all the rows, and what the results say of that fit."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

from bayeswf.core.arrays import Floats, Ints, blocks
from bayeswf.core.errors import InputError
from bayeswf.core.protocols.fit import FitError
from bayeswf.core.protocols.model import Model, Posterior
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.records import record
from bayeswf.core.results import Finding, Hypothesis, ModelResult, Number, Summary
from bayeswf.evaluate.gate.surprise import PAR_DRAWS, lean, par
from bayeswf.evaluate.neighbours import local_parameters
from bayeswf.evaluate.validation.requirements import series_kind
from bayeswf.inference.findings import fit_findings
from bayeswf.stats.diagnostics import summarise
from bayeswf.store.cache import digest
from bayeswf.workflow.spec import Workflow

# The decimals that results.json keeps for each row. More would only add Monte Carlo noise to the file.
PAR_DECIMALS, LEAN_DECIMALS = 2, 6


@record
class FittedModel:
    """`fit` is None if no draws could be made, and a finding then says why."""

    fit: Posterior | None
    result: ModelResult
    findings: list[Finding]


def fit_model(
    model: Model, workflow: Workflow, study: Study, context: Context, inherited: Sequence[str]
) -> FittedModel:
    """`inherited` are the hypotheses of a baseline's gate. They are evaluated where they still make sense."""
    rows = study.rows
    described = {"statements": model.statements(rows), "was": workflow.models[model.name].was, "columns": model.columns}
    try:
        fit = context.fit(model, rows, "all rows")
    except FitError as error:
        return FittedModel(None, ModelResult().model_copy(update=described), [_failure(model, error)])

    claims = tuple(workflow.hypotheses(model.name))
    key = ["summary", model.fingerprint, digest(rows, claims)]
    result, findings = context.remember(key, tuple[ModelResult, list[Finding]], partial(_summary, fit, claims, context))

    hypotheses = dict(result.hypotheses)
    for text in inherited:
        with suppress(InputError):
            hypotheses |= _hypotheses(fit, [text], context)
    for_gate: dict[str, object] = {"hypotheses": hypotheses, "group_effects": _group_effects(model, result.parameters)}
    if workflow.validation:
        for_gate["series"] = series_kind(model, study)
        if study.table.time or any(each.lagged_responses for each in study.models.values()):
            key = ["local parameters", model.fingerprint, digest(rows, study.table.time_order)]
            for_gate["local_parameters"] = context.remember(key, float, partial(local_parameters, fit))
        key = ["par and lean", model.fingerprint, digest(rows, study.test_rows)]
        for_gate |= context.remember(key, dict[str, tuple[Number, ...]], partial(_par_and_lean, fit, study, context))
    return FittedModel(fit, result.model_copy(update=described | for_gate), findings)


def _failure(model: Model, error: FitError) -> Finding:
    message = f"No draws could be made: {error}."
    advice = "Check that every scale is positive, every probability within 0 and 1, and every response possible."
    return Finding(code="fit-failed", severity="error", model=model.name, message=message, advice=advice)


def _summary(fit: Posterior, claims: Sequence[str], context: Context) -> tuple[ModelResult, list[Finding]]:
    parameters = _summaries(fit.parameters(), fit.health.chains, context)
    hypotheses = _hypotheses(fit, claims, context)
    result = ModelResult(parameters=parameters, divergences=fit.health.marked, health=fit.health, hypotheses=hypotheses)
    return result, fit_findings(fit, parameters)


def _hypotheses(fit: Posterior, claims: Sequence[str], context: Context) -> dict[str, Hypothesis]:
    truths = _summaries({text: fit.evaluate(text) for text in claims}, fit.health.chains, context)
    return {text: Hypothesis(probability=truth.mean, mcse=truth.mcse) for text, truth in truths.items()}


def _summaries(draws: Mapping[str, Floats], chains: int, context: Context) -> dict[str, Summary]:
    """In blocks, since one copy of all the draws may not fit in memory beside them."""

    def of_block(block: slice) -> list[Summary]:
        statistics = summarise(np.array(rows[block]), chains)
        columns = [values.tolist() for values in statistics.values()]
        return [Summary(**dict(zip(statistics, each, strict=True))) for each in zip(*columns, strict=True)]

    rows = list(draws.values())
    parts = context.map(of_block, list(blocks(len(rows), len(rows[0])))) if rows else []
    return dict(zip(draws, chain.from_iterable(parts), strict=True))


def _par_and_lean(fit: Posterior, study: Study, context: Context) -> dict[str, tuple[float, ...]]:
    """For each row of the table, and NaN for one that is not scored. `evaluate.gate.surprise` defines the two."""
    scored = np.concatenate([study.rows, study.test_rows])
    pieces = [scored[block] for block in blocks(len(scored), PAR_DRAWS)]

    def by_row(measure: Callable[[Posterior, Ints], Floats], decimals: int) -> tuple[float, ...]:
        filled = np.full(len(study.table), np.nan)
        filled[scored] = np.concatenate(context.map(partial(measure, fit), pieces or [scored])).round(decimals)
        return tuple(filled.tolist())

    return {"par": by_row(par, PAR_DECIMALS), "lean": by_row(lean, LEAN_DECIMALS)}


def _group_effects(model: Model, parameters: Mapping[str, Summary]) -> tuple[str, ...]:
    """The indexed names, other than those of parameters that have a prior of their own, as a factor's levels do."""
    own = {info.name.partition("[")[0] for info in model.parameter_info if info.top_level}
    indexed = dict.fromkeys(name.partition("[")[0] for name in parameters if name.endswith("]"))
    return tuple(name for name in indexed if name not in own)
