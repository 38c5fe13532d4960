"""Whether a model of the baseline and one of the run were given the same neighbours of each row."""

import re

from bayeswf.core.results import Results

UNEVEN_METHODS = ("loo", "waic", "kfold", "holdout", "lgo")  # whose prechecks refuse the two kinds within one run
WORDS = {"lagged": "reads lagged responses", "latent": "has a latent series"}


def unlike(old: Results, reference: str, new: Results, name: str, method: str) -> str:
    """Why the two scores cannot be compared, or nothing."""
    before, after = _kind(old, reference), _kind(new, name)
    if before is None or after is None or before == after or method not in UNEVEN_METHODS:
        return ""
    if method == "lgo" and not _cuts_series(old if before == "lagged" else new):
        return ""
    return (
        f"the baseline's {reference} {WORDS[before]} and {name} now {WORDS[after]}, "
        f"and {method} lets the two predict a row from different rows"
    )


def _kind(results: Results, name: str) -> str | None:
    """Format 1 had no latent series, and shows a lagged response only in the statements."""
    model = results.models[name]
    if results.migrated_from != 1 or results.data is None:
        return model.series
    lagged = {column for statement in model.statements for column in re.findall(r"\blag\((?:\w+\()*(\w+)", statement)}
    return None if lagged.isdisjoint(results.data.responses) else "lagged"


def _cuts_series(with_lags: Results) -> bool:
    """A run warns of its lags unless the groups that it leaves out are whole series."""
    return any(finding.code == "future-leaks" for finding in with_lags.findings)
