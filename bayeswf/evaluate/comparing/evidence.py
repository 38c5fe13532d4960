"""Bayes factors across stored runs."""

import math
from collections.abc import Mapping

import numpy as np

from bayeswf.core.results import Evidence, Validation

OWN_EVIDENCE = {"log_marginal_likelihood", "mcse", "draws", "reliable"}


def weigh(entries: Mapping[str, Evidence]) -> Validation:
    """Marginal likelihoods from several runs, with equal prior probabilities: a run's own do not carry over."""
    names = sorted(entries, key=lambda name: np.nan_to_num(-entries[name].log_marginal_likelihood, nan=math.inf))
    if not names or not all(entry.reliable for entry in entries.values()):
        bare = {name: Evidence(**entries[name].model_dump(include=OWN_EVIDENCE)) for name in names}
        return Validation(unit="data", n=1, best=None, trusted=False, models={**bare})
    best = entries[names[0]]
    log_bf = {name: entries[name].log_marginal_likelihood - best.log_marginal_likelihood for name in names}
    total = sum(map(math.exp, log_bf.values()))
    weighed = {
        name: Evidence(
            **entries[name].model_dump(include=OWN_EVIDENCE),
            log_bf=log_bf[name],
            log_bf_mcse=math.hypot(entries[name].mcse, best.mcse) if name != names[0] else 0,
            prior_probability=1 / len(names),
            posterior_probability=math.exp(log_bf[name]) / total,
        )
        for name in names
    }
    return Validation(unit="data", n=1, best=names[0], trusted=True, models={**weighed})
