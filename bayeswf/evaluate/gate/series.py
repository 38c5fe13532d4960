"""Whether a model of the baseline and one of the run were given the same neighbours of each row."""

import re

from bayeswf.core.results import ModelResult, Results
from bayeswf.evaluate.gate.changes import statement_changes
from bayeswf.evaluate.neighbours import cuts_series, sees_more


def unlike(old: Results, reference: str, new: Results, name: str, method: str) -> str:
    """Why the two scores cannot be compared, or nothing."""
    before, after = _with_kind(old, reference), _with_kind(new, name)
    if before.series == after.series and not statement_changes(before, after):
        return ""
    if sees_more(after, before, method) and cuts_series(old, method):
        was, now = "reads lagged responses", _follows(after)
    elif sees_more(before, after, method) and cuts_series(new, method):
        was, now = _follows(before), "reads lagged responses"
    else:
        return ""
    return (
        f"the baseline's {reference} {was} and {name} now {now}, "
        f"and {method} lets the two predict a row from different rows"
    )


def _follows(model: ModelResult) -> str:
    return "has a latent series" if model.series == "latent" else "has a curve in time, or levels"


def _with_kind(results: Results, name: str) -> ModelResult:
    """Format 1 had no latent series, and shows a lagged response only in the statements."""
    model = results.models[name]
    if results.migrated_from != 1 or results.data is None:
        return model
    lagged = {column for statement in model.statements for column in re.findall(r"\blag\((?:\w+\()*(\w+)", statement)}
    return model if lagged.isdisjoint(results.data.responses) else model.model_copy(update={"series": "lagged"})
