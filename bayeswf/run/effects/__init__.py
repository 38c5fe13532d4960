"""Effects on the response's own scale, by standardisation (Hernán and Robins 2020, chapter 13).

A column is set to a value in every row, the others stay, and each draw's expected response is averaged over the rows.
Every kind of model answers through its `Forecaster`, and the answers stand side by side with their stacked mix.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from bayeswf.core.arrays import evenly_spaced
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.prediction import Forecaster
from bayeswf.core.results import Finding
from bayeswf.core.text import counted, joined
from bayeswf.evaluate import outcome
from bayeswf.run.effects import dependence, population
from bayeswf.run.effects.answers import GROUPS, MIX, Answer, Effects, Question
from bayeswf.run.effects.averaging import Averager
from bayeswf.run.effects.estimands import Drawn, Effort, Estimator
from bayeswf.run.effects.plan import new_groups, plan
from bayeswf.run.finished import Run
from bayeswf.run.predict import mix
from bayeswf.store.cache import digest

FULL = Effort()
NEGLIGIBLE = 0.005  # a model this light may be missing from the mix: its weight is printed as 0.00


def estimate(run: Run, question: Question, only: Sequence[str] = (), effort: Effort = FULL) -> Effects:
    """For the models in `only`, or else for all that can answer, and for their mix if that has all its weight."""
    _check(question)
    models, findings = _forecasters(run, only, question.groups)
    if question.groups != "observed" and not any(model.needs.roles.groups for model in models.values()):
        cause = f"No model that can answer pools its groups, so there is no {question.groups} one."
        raise InputError(cause, remedy=f"Leave out --groups {question.groups}.")
    table, rows, name = run.study.table, run.study.rows, question.column
    planned = plan(question, table, rows, list(models.values()))
    users = [each for each, model in models.items() if name is None or _reads(model, name)]
    weights = {} if only else _weights(run, models)
    models = {each: model for each, model in models.items() if each in users or each in weights}

    renewed = _group_columns(models, question) if question.groups == "new" else {}
    if question.data is None:
        people = population.of_fit(table, rows, question)
    else:
        given = {*question.at, *(column for own in renewed.values() for column in own)}
        if name and not planned.step:  # a slope is taken at each row's own value
            given.add(name)
        people = population.of_file(table, int(rows[0]), run.workflow.data, question, list(models.values()), given)

    drawn: dict[str, Drawn] = {}
    for each, model in models.items():
        seed = int(digest(run.results.seed or 0, "levels", each), 16)
        groups = new_groups(people.table, renewed.get(each, ()))
        estimator = Estimator(Averager(model, people, seed), planned, groups, question.by, effort)
        try:
            drawn[each] = estimator.draws()
        except InputError as error:
            if only or len(users) == 1:
                raise
            findings.append(_left_out(each, error))
            continue
        findings += estimator.caveats()
        if question.data is not None:
            findings += model.on(people.table, seed).caveats(people.rows)
    if not drawn.keys() & users:
        raise InputError(findings[-1].message, remedy=findings[-1].advice)

    shown = {each: own for each, own in drawn.items() if each in users}
    if len(weights) > 1 and weights.keys() <= drawn.keys():
        shown[MIX] = _mixed(drawn, weights)
        findings += _notes_on_mix(name, weights, users)
    answers = [
        Answer.from_draws(each, of, draws, question.interval)
        for each, own in shown.items()
        for of, draws in own.items()
    ]
    reliable = set(drawn) - set(outcome.unreliable_fits(run.results))
    findings += [*planned.findings, *mix.unreliable(run.results, list(drawn)), *_undefined(question, answers)]
    findings += dependence.findings(question, [answer for answer in answers if answer.model in reliable], weights)
    dates = name is not None and bool(planned.grid) and table.column(name).text is not None
    used = weights if MIX in shown else {}
    return Effects(question, answers, used, len(people.rows), tuple(dict.fromkeys(findings)), dates)


def _check(question: Question) -> None:
    if not 0 < question.interval < 1:
        cause = f"The interval must lie between 0 and 1, and {question.interval:g} does not."
        raise InputError(cause, remedy="Try 0.9.")
    if question.groups not in GROUPS:
        raise InputError(f"There are no '{question.groups}' groups.", remedy=nearest(question.groups, GROUPS))
    if question.by in question.at:
        raise InputError(f"'{question.by}' cannot be both set and split by.", remedy="Keep one of --at and --by.")


def _reads(model: Forecaster, column: str) -> bool:
    return column in model.needs.columns and column not in model.needs.noise


def _forecasters(run: Run, only: Sequence[str], groups: str) -> tuple[dict[str, Forecaster], list[Finding]]:
    """Best first. A model that cannot predict is an error if it was asked for, or if none can."""
    for name in only:
        if name not in run.results.models:
            raise InputError(f"The run has no model '{name}'.", remedy=nearest(name, run.results.models))
    models, refusals = {}, {}
    for name in only or outcome.ranked(run.results):
        try:
            models[name] = mix.forecaster_of(run, name, groups)
        except InputError as error:
            refusals[name] = error
    if refusals and (only or not models):
        raise next(iter(refusals.values()))
    return models, [_left_out(name, error) for name, error in refusals.items()]


def _left_out(name: str, error: InputError) -> Finding:
    return Finding(code="no-effect", severity="warning", model=name, message=error.cause, advice=error.remedy)


def _weights(run: Run, models: Mapping[str, Forecaster]) -> dict[str, float]:
    """None if the run has none, or if a model that carries weight cannot answer."""
    with suppress(InputError):
        weights = mix.choose(run.results, None, stack=True)
        kept = {name: weight for name, weight in weights.items() if name in models or weight >= NEGLIGIBLE}
        if kept.keys() <= models.keys():
            return {name: weight / math.fsum(kept.values()) for name, weight in kept.items()}
    return {}


def _group_columns(models: Mapping[str, Forecaster], question: Question) -> dict[str, list[str]]:
    """By model, the columns that are to get a new label."""
    found = {}
    for name, model in models.items():
        roles, found[name] = model.needs.roles, mix.group_columns(model)
        if stuck := roles.groups & roles.numbers if found[name] else roles.groups:
            cause = f"'{name}' reads {joined(sorted(stuck))} as more than a group, so it can have no new one."
            raise InputError(cause, remedy="Take --groups typical, or give the group a column of its own.")
        if clash := {question.column, *question.at}.intersection(found[name]):
            raise InputError(f"'{clash.pop()}' cannot be both set and new.", remedy="Leave out --groups new.")
    return found


def _mixed(drawn: Mapping[str, Drawn], weights: Mapping[str, float]) -> Drawn:
    """The estimands that all the models have, with each model's share of the draws."""
    mixed = {}
    for of in drawn[next(iter(weights))]:
        if all(of in drawn[name] for name in weights):
            parts = [drawn[name][of] for name in weights]
            edges = np.round(np.cumsum([0, *weights.values()]) * max(map(len, parts))).astype(int)
            shares = zip(parts, np.diff(edges), strict=True)
            mixed[of] = np.concatenate([part[evenly_spaced(len(part), count)] for part, count in shares])
    return mixed


def _notes_on_mix(column: str | None, weights: Mapping[str, float], users: Sequence[str]) -> Iterator[Finding]:
    others = {name: weight for name, weight in weights.items() if name not in users}
    if (share := sum(others.values())) >= NEGLIGIBLE:
        message = (
            f"{joined(list(others))}, with {share:.2f} of the weight, gives {column} no effect in the stacked mix."
        )
        advice = "That pulls the mix towards 0. If the effect is not in doubt, read the other models."
        yield Finding(code="effect-absent", severity="note", message=message, advice=advice)


def _undefined(question: Question, answers: Sequence[Answer]) -> Iterator[Finding]:
    lacking: dict[str, list[Answer]] = {}
    for answer in answers:
        if math.isnan(answer.mean) and answer.model != MIX:
            lacking.setdefault(answer.model, []).append(answer)
    for model, own in lacking.items():
        column = question.column
        if all(answer.of.quantity == "slope" for answer in own):
            message = f"The mean has no slope in {column}: it jumps, is flat at every row, or does not exist."
            advice = f"Compare two values instead, with `bayeswf effects RUN {column} --at {column}=V1,V2`."
        else:
            message = f"{counted(len(own), 'estimate')} lacks a value: the mean is infinite or undefined in some row."
            advice = "Check that the model holds at these values. Heavy tails on a log scale have no mean."
        yield Finding(code="no-effect", severity="warning", model=model, message=message, advice=advice)
