"""Stored fits on either side of the gate: paired here, judged there, and given no verdict on a doubtful scale."""

from collections.abc import Callable, Iterator

import numpy as np

from bayeswf.core.errors import InputError
from bayeswf.core.results import Finding, ModelResult, Results
from bayeswf.evaluate.comparing.alignment import Alignment, align
from bayeswf.evaluate.comparing.contenders import Ranked, first_pointwise, pointwise
from bayeswf.evaluate.comparing.notes import pairing_notes, scale_doubt
from bayeswf.evaluate.comparing.observations import Observations
from bayeswf.evaluate.matching import GONE
from bayeswf.evaluate.outcome import verdict_method
from bayeswf.evaluate.pairing import MismatchError, pair_units, unit_labels

# The gate's rules and findings that rest on the difference between two sets of scores.
ON_DIFFERENCES = ("baseline", "best against best", "new rows", "gate-large-gain")


def hold(new: Ranked, old: Ranked, judge: Callable[[Results, Results], Results], same_scale: bool = False) -> Results:
    """The new results with the gate's outcomes. `judge` is the gate, which takes the new results and the baseline."""
    method = verdict_method(new.results.validation)
    if method is None or method != verdict_method(old.results.validation) or _all_are_runs(method, new, old):
        return judge(new.results, old.results)
    after, before = _with_models(new.results, method), _with_models(old.results, method)
    if len(after.models) == len(before.models) == 1 and (new.named_by_file or old.named_by_file):
        name, former = next(iter(after.models)), next(iter(before.models))
        model = after.models[name]
        after = after.model_copy(update={"models": {name: model.model_copy(update={"was": former})}})
    aligned = Alignment([], named=True, checked=True)
    if after.data is None or before.data is None:
        aligned = _aligned(new, old, method)
        after, before = _labelled(after, before, method, aligned)
    judged = judge(after, before)
    doubts = [] if same_scale else list(_scale_doubts(after, before, method, aligned.checked))
    doubted = {finding.model for finding in doubts}
    outcomes = [each for each in judged.gate if not (each.model in doubted and each.rule in ON_DIFFERENCES)]
    findings = [each for each in judged.findings if not (each.model in doubted and each.code in ON_DIFFERENCES)]
    findings += [*pairing_notes({"the baseline": aligned}), *doubts]
    validation = new.results.validation[method]
    validation = validation.model_copy(update={"trusted": validation.trusted and not doubts})
    return new.results.model_copy(
        update={
            "validation": new.results.validation | {method: validation},
            "gate": tuple(outcomes),
            "findings": tuple(findings),
        }
    )


def _all_are_runs(method: str, *sides: Ranked) -> bool:
    return all(
        side.results.data and side.results.validation[method].models.keys() <= side.results.models.keys()
        for side in sides
    )


def _with_models(results: Results, method: str) -> Results:
    """The gate wants a record of each model, and a stored fit has none."""
    blank = {name: ModelResult() for name in results.validation[method].models}
    return results.model_copy(update={"models": blank | results.models})


def _aligned(new: Ranked, old: Ranked, method: str) -> Alignment:
    """With one order: the new position of each of the baseline's observations."""
    before, after = (side.observations or Observations.of_results(side.results, method) for side in (old, new))
    try:
        found = align(before, after, refreshed=True)
    except MismatchError as error:
        remedy = "If the change is meant, save the output of `compare --format json` as the new baseline."
        raise InputError(f"The baseline and the fit cannot be compared, as {error.cause}.", remedy=remedy) from None
    scores = (first_pointwise(side.results.validation[method].models.values()) for side in (old, new))
    return Alignment([found.order(*scores)], found.named, found.checked)


def _labelled(new: Results, old: Results, method: str, aligned: Alignment) -> tuple[Results, Results]:
    """Both without data, and with one label for each pair of observations, by which the gate then pairs them."""
    after, before = new.validation[method], old.validation[method]
    labels = unit_labels(after, new.data, np.arange(after.n))
    former = [f"gone {unit}" if at == GONE else labels[at] for unit, at in enumerate(aligned.orders[0])]
    after = after.model_copy(update={"labels": tuple(labels)})
    before = before.model_copy(update={"labels": tuple(former), "options": after.options})
    versions = {name: version for name, version in new.versions.items() if name in old.versions}
    return (
        new.model_copy(update={"data": None, "validation": new.validation | {method: after}, "versions": versions}),
        old.model_copy(
            update={
                "data": None,
                "validation": old.validation | {method: before},
                "versions": {name: old.versions[name] for name in versions},
            }
        ),
    )


def _scale_doubts(new: Results, old: Results, method: str, checked: bool) -> Iterator[Finding]:
    """Of each model against its namesake, and of the best against the best."""
    after, before, pairing = new.validation[method], old.validation[method], pair_units(old, new, method)
    for name, model in new.models.items():
        rivals = [rival for rival in (model.was, name) if rival in before.models][:1]
        if name == after.best and before.best is not None and before.best not in rivals:
            rivals.append(before.best)
        for rival in rivals:
            scores, rival_scores = pointwise(after.models.get(name)), pointwise(before.models[rival])
            shown = checked and name not in after.unchecked and rival not in before.unchecked
            if not shown and pairing.exact and scores is not None and rival_scores is not None:
                yield from scale_doubt(name, scores[pairing.new], f"the baseline's {rival}", rival_scores[pairing.old])
