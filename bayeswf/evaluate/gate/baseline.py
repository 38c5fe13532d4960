"""A run held against a baseline: each model against its namesake, and the best against the best."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from bayeswf.core.errors import InputError
from bayeswf.core.results import DataRecord, Finding, GateOutcome, Results, Validation
from bayeswf.evaluate.gate import changes, series, unpaired
from bayeswf.evaluate.gate.contest import Contest
from bayeswf.evaluate.gate.data import data_changes
from bayeswf.evaluate.gate.limits import GateLimits
from bayeswf.evaluate.outcome import verdict_method
from bayeswf.evaluate.pairing import MismatchError, Pairing, check_data, check_options, pair_units

REFRESH = "If the change is meant, run without --baseline and commit the new results.json as the baseline."
FEWEST_UNITS = 10  # fewer shared units give no standard error worth judging by


def _refusal(cause: str, remedy: str = REFRESH) -> InputError:
    return InputError(f"The baseline and the run cannot be compared, as {cause}.", remedy=remedy)


def check_comparable(
    baseline: Results, methods: Mapping[str, Mapping[str, object]], data: DataRecord | None = None
) -> str:
    """The method by which the gate judges, given each of the run's methods with its options. Needs no sampling."""
    old, new = verdict_method(baseline.validation), verdict_method(methods)
    if old is None and new is None:
        raise InputError("Neither the baseline nor the run scores its models.", remedy="Name a validation method.")
    if old is None or new is None or old != new:
        raise _refusal(f"the method differs: {old or 'none'} in the baseline and {new or 'none'} now")
    try:
        check_options(new, baseline.validation[old].options, methods[new])
        if baseline.data and data:
            check_data(baseline.data, data)
    except MismatchError as error:
        raise _refusal(error.cause) from None
    return new


def apply(
    old: Results, new: Results, limits: GateLimits, allow_removed: Collection[str], left_out: Collection[str]
) -> Iterator[GateOutcome | Finding]:
    method = check_comparable(old, {name: validation.options for name, validation in new.validation.items()})
    contest = Contest(old, new, method, _pairing(old, new, method), limits)
    known_as = namesakes(old, new)
    for name, before in known_as.items():
        if contest.had_score(before):
            _check_alike(contest, before, name)
            yield from contest.with_namesake(before, name)
        else:
            message = "The baseline has no score for this model, so it was not held against a namesake."
            advice = "If it was renamed, give its old name as `was:`. Otherwise refresh the baseline."
            yield Finding(code="gate-new-model", severity="note", model=name, message=message, advice=advice)
    for name in old.models:
        if name not in known_as.values() and name not in left_out:
            yield _removed(name, name in allow_removed)
    scored_before = [name for name in contest.before.models if name not in left_out and contest.had_score(name)]
    best = contest.after.best
    if scored_before and best and known_as.get(best) != scored_before[0]:
        _check_alike(contest, scored_before[0], best)
        yield from contest.with_former_best(
            scored_before[0], best, is_new=not contest.had_score(known_as.get(best, ""))
        )
    yield from _unreliable(contest.before, known_as.values())
    yield from data_changes(old, contest.pairing, contest.after.unit)
    yield from changes.setting_changes(old, new, method, limits)


def check_decided(said: Sequence[GateOutcome | Finding]) -> None:
    """A model that could not be judged leaves no verdict, unless the gate fails in any case."""
    if all(entry.passed for entry in said if isinstance(entry, GateOutcome)):
        for entry in said:
            if isinstance(entry, Finding) and entry.code == unpaired.UNDECIDED:
                raise InputError(entry.message, remedy=unpaired.REMEDY)


def _check_alike(contest: Contest, reference: str, name: str) -> None:
    if cause := series.unlike(contest, reference, name):
        raise _refusal(cause, f"To compare the two, run both under lfo, which gives each the same past. {REFRESH}")


def _pairing(old: Results, new: Results, method: str) -> Pairing:
    """The shared units: half of the smaller run's or more, and `FEWEST_UNITS` unless the baseline is that small.

    Where the rows of the table stayed and only the units moved on, none need be shared, for they are judged as new.
    """
    try:
        pairing = pair_units(old, new, method)
    except MismatchError as error:
        raise _refusal(error.cause) from None
    pairing = unpaired.by_scores(old, new, method, pairing, namesakes(old, new))
    shared, unit = len(pairing.new), new.validation[method].unit
    before, after = shared + pairing.only_old, shared + pairing.only_new
    if not _enough(shared, before, after) and not _moved_on(old, new, method, pairing):
        if unit == "data":
            raise _refusal(f"the rows changed, and {method} scores only the data as a whole")
        hint = "" if new.data is None or new.data.id else " (without data.id, rows are known by their responses)"
        if pairing.revised:
            hint = f", since the response has changed in {pairing.revised} of the {pairing.same_id} rows in both"
        raise _refusal(f"too few {unit}s are shared: {shared}, of {before} in the baseline and {after} now{hint}")
    return pairing


def _enough(shared: int, before: int, after: int) -> bool:
    return shared >= max(min(before, after) / 2, min(before / 2, FEWEST_UNITS), 1)


def _moved_on(old: Results, new: Results, method: str, pairing: Pairing) -> bool:
    """Whether a window slid along, a test file was renewed or the groups grew, and the table was not rewritten."""
    before, after = old.validation[method], new.validation[method]
    if pairing.revised > pairing.same_id / 2:
        return False
    in_both = len(set(before.labels) & set(after.labels))
    if after.unit == "origin":
        return in_both < after.n and len(pairing.new) >= in_both // 2
    if not pairing.mostly_new or not _enough(pairing.same_id - pairing.revised, old.rows, new.rows):
        return False
    return method == "holdout" or (after.unit == "group" and _enough(in_both, before.n, after.n))


def namesakes(old: Results, new: Results) -> dict[str, str]:
    return {name: _namesake(name, old, new) for name in new.models}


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
