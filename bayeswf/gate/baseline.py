"""A run held against a baseline: each model against its namesake, and the best against the best."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayeswf.errors import InputError, listing
from bayeswf.gate import changes
from bayeswf.gate.loss import Loss, total
from bayeswf.outcome import verdict_method
from bayeswf.pairing import MismatchError, Pairing, check_options, check_responses, pair_units, unit_labels
from bayeswf.results import Finding, GateOutcome, Results, Score, Validation

REFRESH = "If the change is meant, run without --baseline and commit the new results.json as the baseline."
FEWEST_UNITS, WORST_UNITS = 10, 3


def _refusal(cause: str) -> InputError:
    return InputError(f"The baseline and the run cannot be compared, as {cause}.", remedy=REFRESH)


def check_comparable(
    baseline: Results, methods: Mapping[str, Mapping[str, object]], responses: Sequence[str] = ()
) -> str:
    """The method by which the gate judges, given each of the run's methods with its options. Needs no sampling."""
    old, new = verdict_method(baseline.validation), verdict_method(methods)
    if old is None and new is None:
        raise InputError("Neither the baseline nor the run scores its models.", remedy="Name a validation method.")
    if old is None or new is None or old != new:
        raise _refusal(f"the method differs: {old or 'none'} in the baseline and {new or 'none'} now")
    try:
        check_options(new, baseline.validation[old].options, methods[new])
        if baseline.data and responses:
            check_responses(baseline.data.responses, responses)
    except MismatchError as error:
        raise _refusal(error.cause) from None
    return new


def apply(
    old: Results, new: Results, allow_removed: Collection[str], left_out: Collection[str]
) -> Iterator[GateOutcome | Finding]:
    method = check_comparable(old, {name: validation.options for name, validation in new.validation.items()})
    contest = Contest(old, new, method, _pairing(old, new, method))
    namesakes = {name: _namesake(name, old, new) for name in new.models}
    for name, before in namesakes.items():
        if contest.had_score(before):
            yield contest.hold("baseline", before, name)
        else:
            message = "The baseline has no score for this model, so it was not held against a namesake."
            advice = "If it was renamed, give its old name as `was:`. Otherwise refresh the baseline."
            yield Finding(code="gate-new-model", severity="note", model=name, message=message, advice=advice)
    for gone in (name for name in old.models if name not in namesakes.values() and name not in left_out):
        yield _removed(gone, gone in allow_removed)
    before = next((name for name in contest.before.models if name not in left_out and contest.had_score(name)), "")
    if before and (best := contest.after.best) and namesakes.get(best) != before:
        yield contest.hold("best against best", before, best)
    yield from _unreliable(contest.before, namesakes.values())
    yield from _row_changes(contest.pairing, contest.after)
    yield from changes.setting_changes(old, new, method)


def _pairing(old: Results, new: Results, method: str) -> Pairing:
    """The shared units: half of the smaller run's or more, and `FEWEST_UNITS` unless the baseline is that small."""
    try:
        pairing = pair_units(old, new, method)
    except MismatchError as error:
        raise _refusal(error.cause) from None
    shared, unit = len(pairing.new), new.validation[method].unit
    before, after = shared + pairing.only_old, shared + pairing.only_new
    if shared < max(min(before, after) / 2, min(before / 2, FEWEST_UNITS), 1):
        if unit == "data":
            raise _refusal(f"the rows changed, and {method} scores only the data as a whole")
        raise _refusal(f"too few {unit}s are shared: {shared}, of {before} in the baseline and {after} now")
    return pairing


def _namesake(name: str, old: Results, new: Results) -> str:
    """The model's name in the baseline. A `was` that the baseline has already taken in no longer applies."""
    was = new.models[name].was
    absorbed = name in old.models and old.models[name].was == was
    return was if was in old.models and not absorbed else name


def _removed(name: str, allowed: bool) -> GateOutcome:
    message = f"{name} is in the baseline but not in this run" + (", which --allow-removed allows." if allowed else ".")
    advice = f"If it was renamed, give the new model `was: {name}`. If it is meant to go, pass --allow-removed {name}."
    return GateOutcome(
        rule="removed", model=name, passed=allowed, message=message, details=() if allowed else (advice,)
    )


def _unreliable(baseline: Validation, held: Iterable[str]) -> Iterator[Finding]:
    message = "The baseline's score of this model is unreliable, and so is any difference from it."
    advice = "Refresh the baseline from a run in which it is reliable."
    for name in held:
        if name in baseline.models and not baseline.models[name].reliable:
            yield Finding(code="gate-unreliable-baseline", severity="note", model=name, message=message, advice=advice)


def _row_changes(pairing: Pairing, validation: Validation) -> Iterator[Finding]:
    if not pairing.complete:
        yield Finding(
            code="gate-rows-changed",
            severity="warning",
            message=f"The scored rows changed. The gate judged the {len(pairing.new)} shared {validation.unit}s, "
            f"and left ungated {pairing.only_new} that are new or revised and {pairing.only_old} of the baseline's "
            "that are gone or revised.",
            advice="Refresh the baseline, so that the gate covers all of them again.",
        )
    if pairing.moved:
        yield Finding(
            code="gate-folds-moved",
            severity="note",
            message="As the data file changed, some shared rows fell into other folds, which itself moves the scores.",
            advice="To keep each row in its fold, set data.id or give kfold a `folds` column.",
        )


@dataclass(frozen=True)
class Contest:
    """Two runs whose units under one method have been paired."""

    old: Results
    new: Results
    method: str
    pairing: Pairing

    @property
    def before(self) -> Validation:
        return self.old.validation[self.method]

    @property
    def after(self) -> Validation:
        return self.new.validation[self.method]

    def had_score(self, name: str) -> bool:
        return name in self.old.models and name in self.before.models and math.isfinite(total(self.before.models[name]))

    def hold(self, rule: str, reference: str, name: str) -> GateOutcome:
        """Hold the run's model `name` against the baseline's `reference`."""
        old, new = self.old.models[reference], self.new.models[name]
        edits = changes.statement_changes(old, new)
        if name not in self.after.models or not math.isfinite(total(self.after.models[name])):
            message = f"{name} had a score in the baseline, and now has none that is finite."
            return GateOutcome(rule=rule, model=name, passed=False, message=message, details=tuple(edits))
        loss = Loss.between(self.before, reference, self.after, name, (self.pairing.old, self.pairing.new))
        passed, why = loss.judged(changes.thresholds(self.new))
        unchanged = not edits and not changes.is_code(new) and self.pairing.complete
        if not passed and self._only_folds_moved(reference, [name] if rule == "baseline" else self.after.models):
            passed, why = True, "neither the model nor its data changed, and the rows only fell into other folds"
        elif not passed and unchanged and loss.amount <= loss.noise + self._doubt(reference, name):
            passed, why = True, "neither it nor the data changed, and its unreliable scores can differ by that much"
        details = (
            *(() if passed else self._worst(loss)),
            *(changes.explanation(old, new) if not passed or (edits and rule == "baseline") else ()),
        )
        rival = "the baseline" if reference == name else f"the baseline's {reference}"
        message = f"{name} scores the same as {rival}."
        if abs(loss.amount) >= 0.05 or not passed:
            message = f"{name} {'lost' if loss.amount > 0 else 'gained'} {loss} against {rival}"
            message += f": {why}." if loss.amount > 0 else "."
        return GateOutcome(rule=rule, model=name, passed=passed, message=message, details=details)

    def _only_folds_moved(self, reference: str, names: Iterable[str]) -> bool:
        """Whether one of `names` is the baseline's `reference` over again, on the same rows in other folds."""
        old, models = self.old.models[reference], (self.new.models[name] for name in names)
        same = any(not changes.statement_changes(old, new) and not changes.is_code(new) for new in models)
        return same and self.pairing.moved and self.pairing.complete

    def _doubt(self, reference: str, name: str) -> float:
        """How far the two scores could be off, if either is unreliable; without bound where that is not known."""
        entries = [entry for entry in (self.before.models[reference], self.after.models[name]) if not entry.reliable]
        return sum(entry.doubt if isinstance(entry, Score) and entry.doubt > 0 else math.inf for entry in entries)

    def _worst(self, loss: Loss) -> list[str]:
        if self.after.unit == "data" or self.new.data is None:
            return []
        worst = np.argsort(-loss.parts, kind="stable")[:WORST_UNITS]
        worst = worst[loss.parts[worst] > 0]
        labels = unit_labels(self.after, self.new.data, self.pairing.new[worst])
        named = listing(f"{label} ({part:.1f})" for label, part in zip(labels, loss.parts[worst], strict=True))
        worse = f"{(loss.parts > 0).sum()} of {len(loss.parts)} {self.after.unit}s"
        return [f"It is worse on {worse}, most of all on {named}."]
