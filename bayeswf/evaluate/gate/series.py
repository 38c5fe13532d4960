"""Whether a model of the baseline and one of the run were given the same neighbours of each row."""

import re

from bayeswf.core.results import ModelResult, Results
from bayeswf.evaluate.gate.changes import statement_changes
from bayeswf.evaluate.gate.contest import Contest
from bayeswf.evaluate.gate.loss import Loss
from bayeswf.evaluate.neighbours import cuts_series, hindsight


def unlike(contest: Contest, reference: str, name: str) -> str:
    """Why the two scores cannot be compared, or nothing."""
    before, after, method = _with_kind(contest.old, reference), _with_kind(contest.new, name), contest.method
    if before.series == after.series and not statement_changes(before, after):
        return ""
    if (worth := hindsight(after, before, method)) and cuts_series(contest.old, method):
        was, now, is_favoured = "reads lagged responses", _follows(after), method != "holdout"
    elif (worth := hindsight(before, after, method)) and cuts_series(contest.new, method):
        was, now, is_favoured = _follows(before), "reads lagged responses", method == "holdout"
    else:
        return ""
    is_latent = "latent" in (before.series, after.series)
    if not is_latent and _passes_even_so(contest, reference, name, worth if is_favoured else 0):
        return ""
    return (
        f"the baseline's {reference} {was} and {name} now {now}, "
        f"and {method} lets the two predict a row from different rows"
    )


def _passes_even_so(contest: Contest, reference: str, name: str, head_start: float) -> bool:
    if not contest.pairing.exact or contest.pairing.mostly_new or not contest.has_score(name):
        return False
    loss = Loss.between(contest.before, reference, contest.after, name, contest.pairing)
    if head_start:
        return loss.amount + head_start <= contest.limits.of("max_loss")
    return len(loss.parts) > 0 and loss.judged(contest.limits)[0]


def _follows(model: ModelResult) -> str:
    return "has a latent series" if model.series == "latent" else "has a curve in time, or levels"


def _with_kind(results: Results, name: str) -> ModelResult:
    """Format 1 had no latent series, and shows a lagged response only in the statements."""
    model = results.models[name]
    if results.migrated_from != 1 or results.data is None:
        return model
    lagged = {column for statement in model.statements for column in re.findall(r"\blag\((?:\w+\()*(\w+)", statement)}
    return model if lagged.isdisjoint(results.data.responses) else model.model_copy(update={"series": "lagged"})
