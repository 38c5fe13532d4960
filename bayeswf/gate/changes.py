"""What changed between a baseline and a run, in words."""

from collections.abc import Iterator, Mapping

from pydantic import ValidationError

from bayeswf.errors import InputError, listing
from bayeswf.results import Finding, ModelResult, Results
from bayeswf.workflow.spec import GateSpec

MOST_STATEMENTS = 8
NOTABLE_SDS = 0.25


def statement_changes(old: ModelResult, new: ModelResult) -> list[str]:
    """The statements that only one of the two has. Their order means nothing."""
    lines = []
    for word, these, those in (("was", old, new), ("now", new, old)):
        others = set(those.statements)
        own = [statement for statement in these.statements if statement not in others]
        lines += [f"{word}: {statement}" for statement in own[:MOST_STATEMENTS]]
        lines += [f"{word}: ... and {len(own) - MOST_STATEMENTS} more"] * (len(own) > MOST_STATEMENTS)
    return lines


def is_code(model: ModelResult) -> bool:
    """A `python:` model's statements are only an outline, so they cannot show that it is unchanged."""
    return any(statement.startswith("# python:") for statement in model.statements)


def explanation(old: ModelResult, new: ModelResult) -> list[str]:
    same = "Its outline is the same: look at its code." if is_code(new) else "Its statements did not change."
    return [*(statement_changes(old, new) or [same]), *parameter_moves(old, new)]


def parameter_moves(old: ModelResult, new: ModelResult) -> list[str]:
    """How far the posterior means moved, in the baseline's posterior SDs."""
    shared = [name for name in new.parameters if name in old.parameters and old.parameters[name].sd > 0]
    moves = {name: (new.parameters[name].mean - old.parameters[name].mean) / old.parameters[name].sd for name in shared}
    notable = sorted((name for name in moves if abs(moves[name]) >= NOTABLE_SDS), key=lambda name: -abs(moves[name]))
    if notable:
        return ["Moved, in posterior SDs: " + listing((f"{name} {moves[name]:+.1f}" for name in notable), 4) + "."]
    return [f"No shared parameter moved by {NOTABLE_SDS} posterior SDs."] if moves else []


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    def shown(value: object) -> str:
        return "unset" if value in (None, {}) else f"{value:g}" if isinstance(value, float) else str(value)

    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return "; ".join(f"{key} from {shown(old.get(key))} to {shown(new.get(key))}" for key in keys)


def setting_changes(old: Results, new: Results, method: str) -> Iterator[Finding]:
    """Notes on what differs around the models: versions, thresholds, and how the scores are computed."""
    if changed := _differences(old.versions, new.versions):
        advice = "If a score moved with no change to its model, look here first. Then refresh the baseline."
        yield Finding(code="gate-versions", severity="note", message=f"Versions changed: {changed}.", advice=advice)
    if changed := _differences(*(thresholds(results).model_dump() for results in (old, new))):
        message, advice = f"The gate's thresholds changed: {changed}.", "The new ones apply: check that this is meant."
        yield Finding(code="gate-thresholds", severity="note", message=message, advice=advice)
    if changed := _differences(old.validation[method].options, new.validation[method].options):
        message, advice = f"Options of {method} changed: {changed}.", "They may move a score a little."
        yield Finding(code="gate-options", severity="note", message=message, advice=advice)


def thresholds(results: Results) -> GateSpec:
    try:
        return GateSpec.model_validate(results.thresholds)
    except ValidationError:
        raise InputError("The thresholds in these results are damaged.", remedy="Make that run again.") from None
