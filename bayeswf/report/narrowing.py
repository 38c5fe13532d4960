"""Results cut down to the models and parameters that a reader asked for."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from bayeswf.core.errors import InputError, nearest
from bayeswf.core.results import Results


def narrowed(results: Results, models: Sequence[str], patterns: Sequence[str]) -> Results:
    """Only these models, and the parameters that match a pattern. Differences stay those from the best of all."""
    known = [*results.models, *(name for validation in results.validation.values() for name in validation.models)]
    for name in models:
        if name not in known:
            raise InputError(f"The run has no model '{name}'.", remedy=nearest(name, known))

    def chosen[T](by_model: Mapping[str, T]) -> dict[str, T]:
        return {name: entry for name, entry in by_model.items() if name in models or not models}

    kept = chosen(results.models)
    if patterns:
        matching = _matching(patterns, [name for model in kept.values() for name in model.parameters])
        for name, model in kept.items():
            parameters = {key: summary for key, summary in model.parameters.items() if key in matching}
            kept[name] = model.model_copy(update={"parameters": parameters})
    validations = {
        method: validation.model_copy(update={"models": chosen(validation.models)})
        for method, validation in results.validation.items()
    }
    findings = tuple(finding for finding in results.findings if not models or finding.model in (None, *models))
    mixed = {} if models else results.stacked_effects
    update = {"models": kept, "validation": validations, "stacked_effects": mixed, "findings": findings}
    return results.model_copy(update=update)


def _matching(patterns: Sequence[str], names: Sequence[str]) -> set[str]:
    """`*` and `?` are wild, and brackets are not. A pattern matches a whole name, or the part before its index."""
    found: set[str] = set()
    for pattern in patterns:
        glob = pattern.replace("[", "[[]")
        matched = {name for name in names if fnmatchcase(name, glob) or fnmatchcase(name.partition("[")[0], glob)}
        if not matched:
            stems = list(dict.fromkeys(name.partition("[")[0] for name in names))
            remedy = f"{nearest(pattern, stems)} In a pattern, * stands for any text, as in 'b_*'."
            raise InputError(f"No parameter matches '{pattern}'.", remedy=remedy.strip())
        found |= matched
    return found
