"""The model that a refit uses, which must owe nothing to the responses of the rows that it holds out."""

from bayeswf.core.arrays import Ints
from bayeswf.core.protocols.fit import FitError
from bayeswf.models.pymc import habits
from bayeswf.models.pymc.built import Built
from bayeswf.models.pymc.reuse import taught_by_responses
from bayeswf.models.pymc.summaries import Tape

LEAK = "learns from the responses in a way that a refit cannot repeat on its own rows"


def for_refit(built: Built, rows: Ints, in_order: bool) -> Built:
    """What cannot be learnt from these rows alone, such as ranks, is kept from all, if only predictors teach it."""
    if taught := built.taught(rows, in_order):
        return taught
    summarised = built.summarised(rows)
    if _learns_from_responses(built, built.kept_summaries if summarised else Tape()):
        raise FitError(f"the function {LEAK}")
    return summarised or built


def would_leak(built: Built) -> bool:
    """Whether the responses teach the function more than the summaries that any refit can take anew."""
    return _learns_from_responses(built, built.kept_summaries)


def _learns_from_responses(built: Built, tape: Tape) -> bool:
    return bool(taught_by_responses(built, tape)) or habits.learns_scale(built, tape)
