"""What changed between a baseline and a run, in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal

from bayeswf.core.errors import listing
from bayeswf.core.results import Finding, ModelResult, Results
from bayeswf.evaluate.gate.limits import GateLimits, thresholds

MOST_STATEMENTS = 8  # that are listed on each side of a change
NOTABLE_SDS = 0.25  # five Monte Carlo errors of a mean, at the least ESS that a reliable fit has
DEFAULT = "  # default"


def statement_changes(old: ModelResult, new: ModelResult) -> list[str]:
    """The statements that only one of the two has. Their order means nothing."""
    lines = []
    for word, these, those in (("was", old, new), ("now", new, old)):
        others = set(map(_as_chosen, those.statements))
        own = [statement for statement in these.statements if _as_chosen(statement) not in others]
        lines += [f"{word}: {statement.strip()}" for statement in own[:MOST_STATEMENTS]]
        if len(own) > MOST_STATEMENTS:
            lines.append(f"{word}: ... and {len(own) - MOST_STATEMENTS} more")
    return lines


def _as_chosen(statement: str) -> str:
    """A default prior without its numbers, which follow from the data and from the other statements."""
    if not statement.endswith(DEFAULT):
        return statement
    target, _, law = statement.partition(" ~ ")
    return f"{target} ~ {law.partition('(')[0]}{DEFAULT}"


def is_code(model: ModelResult) -> bool:
    """A `python:` model's statements are its code. That may read files, so they cannot show that it is unchanged."""
    return any(statement.startswith("# python:") for statement in model.statements)


def explanation(old: ModelResult, new: ModelResult) -> list[str]:
    if not old.statements or not new.statements:  # another tool's fit
        return []
    same = "Its code did not change, but what it loads may have." if is_code(new) else "Its statements did not change."
    return [*(statement_changes(old, new) or [same]), *parameter_moves(old, new)]


def shifts(old: ModelResult, new: ModelResult) -> dict[str, float]:
    """How far the posterior mean of each shared parameter moved, in the baseline's posterior SDs."""
    shared = [name for name in new.parameters if name in old.parameters and old.parameters[name].sd > 0]
    return {name: (new.parameters[name].mean - old.parameters[name].mean) / old.parameters[name].sd for name in shared}


def shift_error(old: ModelResult, new: ModelResult, name: str) -> float:
    """The Monte Carlo error of one of the `shifts`."""
    return math.hypot(old.parameters[name].mcse, new.parameters[name].mcse) / old.parameters[name].sd


def population_shifts(old: ModelResult, new: ModelResult) -> dict[str, float]:
    """The `shifts` of all but the groups' effects, which a group's new rows may rightly move far."""
    grouped = {*old.group_effects, *new.group_effects}
    return {name: shift for name, shift in shifts(old, new).items() if name.partition("[")[0] not in grouped}


def parameter_moves(old: ModelResult, new: ModelResult) -> list[str]:
    moves = shifts(old, new)
    notable = sorted((name for name in moves if abs(moves[name]) >= NOTABLE_SDS), key=lambda name: -abs(moves[name]))
    if notable:
        return ["Moved, in posterior SDs: " + listing((f"{name} {moves[name]:+.1f}" for name in notable), 4) + "."]
    return [f"No shared parameter moved by {NOTABLE_SDS} posterior SDs."] if moves else []


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    def shown(value: object) -> str:
        if value in (None, {}):
            return "unset"
        return f"{value:g}" if isinstance(value, float) else str(value)

    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return "; ".join(f"{key} from {shown(old.get(key))} to {shown(new.get(key))}" for key in keys)


def setting_changes(old: Results, new: Results, method: str, limits: GateLimits) -> Iterator[Finding]:
    """Notes on what differs around the models: versions, thresholds, and how the scores are computed."""
    if changed := _differences(old.versions, new.versions):
        advice = "If a score moved with no change to its model, look here first. Then refresh the baseline."
        yield Finding(code="gate-versions", severity="note", message=f"Versions changed: {changed}.", advice=advice)
    if changed := _differences(thresholds(old).model_dump(), thresholds(new).model_dump()):
        message, advice = f"The gate's thresholds changed: {changed}.", "The stricter of each pair applies."
        if kept := sorted(map(str, limits.inherited)):
            advice = f"The baseline's {listing(kept)} applied, being stricter. Refresh the baseline to loosen them."
        severity: Literal["warning", "note"] = "warning" if kept else "note"
        yield Finding(code="gate-thresholds", severity=severity, message=message, advice=advice)
    if changed := _differences(old.validation[method].options, new.validation[method].options):
        message, advice = f"Options of {method} changed: {changed}.", "They may move a score a little."
        yield Finding(code="gate-options", severity="note", message=message, advice=advice)
