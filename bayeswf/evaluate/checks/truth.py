"""The true values that a workflow gives to `fake_data`, matched with a model's parameters."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.model import Draws, Model
from bayeswf.evaluate.checks.job import CheckJob, Request
from bayeswf.evaluate.checks.trials import posterior_truths
from bayeswf.language.syntax import bare


def check_names(requests: Sequence[Request], truth: Mapping[str, float]) -> None:
    """Refuse a name that none of these models has."""
    offered = [info.name for request in requests for info in request.model.parameter_info]
    for key in truth:
        if not any(_may_have(request.model, bare(key)) for request in requests):
            raise _unknown(requests[0], key, offered)


def draw_truths(job: CheckJob, truth: Mapping[str, float] | str, repeats: int) -> Draws | None:
    """A truth for each repeat; None if they are to come from a fit that failed."""
    model, rng = job.model, job.rng("truths")
    if truth == "posterior":
        return job.fit and posterior_truths(job.fit, repeats, rng)
    fixed = given(job, truth)
    truths = job.prior(repeats, rng, fixed)
    if not fixed or truths.offers.prior_density is None:
        return truths
    for name, density in truths.offers.prior_density.log_prior().items():
        keys = [key for key in fixed if bare(name) in (bare(key), bare(key).partition("[")[0])]
        if keys and np.isneginf(density).all():
            cause = f"The prior of {name} in the model '{model.name}' rules out the true value given for it."
            raise InputError(cause, job.request.place("truth", keys[0]), "Choose a value that the prior allows.")
    return truths


def given(job: CheckJob, truth: Mapping[str, float] | str) -> dict[str, float]:
    """The part of `truth` that this model has."""
    model = job.model
    if isinstance(truth, str):
        return {}
    labels = [*job.prior(1, job.rng("names")).parameters(defined=False)]
    known = {bare(name) for name in (*labels, *(info.name for info in model.parameter_info))}
    for key in truth:
        if bare(key) not in known and _may_have(model, bare(key)):
            raise _unknown(job.request, key, labels)
    return {key: value for key, value in truth.items() if bare(key) in known}


def _may_have(model: Model, key: str) -> bool:
    """Judged without compiling the model, so a level is held only against the columns of its index."""
    for info in model.parameter_info:
        if key == bare(info.name):
            return True
        if info.index and key.startswith(f"{bare(info.name)}[") and key.endswith("]"):
            level = key[len(bare(info.name)) + 1 : -1]
            labels = {
                bare(label)
                for name in info.index
                if name in model.table
                for label in model.table.column(name).factor[0]
            }
            return "(" in info.name or not labels or level in labels or labels.issuperset(re.split("[,:]", level))
    return False


def _unknown(request: Request, key: str, offered: Sequence[str]) -> InputError:
    whose = "No model has a" if request.keys[0] == "checks" else f"The model '{request.model.name}' has no"
    cause = f"{whose} parameter '{key}' to give a true value to."
    return InputError(cause, request.place("truth", key), nearest(key, offered))
