"""What the models of a workflow must share for their scores to be compared: responses, and how each row is scored."""

from collections.abc import Sequence

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError, listing
from bayeswf.core.protocols.censoring import INTERVAL, LEFT, RIGHT, censored_kinds, interval_ends
from bayeswf.core.protocols.model import Model
from bayeswf.core.results import Finding
from bayeswf.models.candidate import Candidate, Reading
from bayeswf.workflow.spec import ModelSpec


def check_responses(candidates: Sequence[Candidate[ModelSpec]]) -> None:
    known = [candidate for candidate in candidates if candidate.reading.responses]
    for other in known[1:]:
        first = known[0]
        if set(other.reading.responses) != set(first.reading.responses):
            raise InputError(
                f"'{first.entry.name}' explains {listing(first.reading.responses)}, but '{other.entry.name}' explains "
                f"{listing(other.reading.responses)}. Scores of different data cannot be compared.",
                other.entry.place(),
                "Give every model a likelihood for the same columns, or use separate workflows.",
            )


def censoring(model: Model, rows: Ints) -> Floats:
    """A column for each row: for each response, the kind of its censoring and the end of its interval, or zeros.

    If the model is known to have rows at point masses, their `point_masses` follow.
    """
    kinds, ends = censored_kinds(model, rows), interval_ends(model, rows)
    parts = []
    for response in sorted(model.responses):
        kind = kinds.get(response, np.zeros(len(rows)))
        parts += [kind, np.where(kind == INTERVAL, ends.get(response, 0), 0)]
    if (counts := point_masses(model, rows)) is not None and counts.any():
        parts.append(counts)
    return np.array(parts, dtype=float).reshape(len(parts), len(rows))


def point_masses(model: Model, rows: Ints) -> Floats | None:
    """How many of each row's uncensored responses are at a point mass, or None if the model cannot tell."""
    found = model.offers.point_masses.at_point_mass(rows) if model.offers.point_masses else None
    if found is None:
        return None
    kinds, counts = censored_kinds(model, rows), np.zeros(len(rows))
    for response, is_at_one in found.items():
        counts += is_at_one & (kinds.get(response, 0) == 0)
    return counts


def check_point_masses(models: Sequence[Model], rows: Ints) -> list[Finding]:
    """A point mass scores a probability, which changes with no unit, so it cannot be held against a density."""
    if len(models) < 2:
        return []
    counts = [(model, point_masses(model, rows)) for model in models]
    told = [(model, each) for model, each in counts if each is not None]
    if not any(each.any() for _, each in told):
        return []
    holder, most = max(told, key=lambda pair: pair[1].sum())
    for model, own in told:
        if (differs := own != most).any():
            raise InputError(
                f"'{holder.name}' has a point mass at the response of {differs.sum():,} of the rows, such as line "
                f"{model.table.lines[rows[differs.argmax()]]}, and '{model.name}' has none there. A probability "
                "cannot be ranked against a density, so their scores cannot be compared.",
                model.place,
                "Give every model the same point masses, as two hurdles have, or use separate workflows. "
                "To meet a model that censors those rows, censor them in each.",
            )
    message = f"'{holder.name}' scores {np.count_nonzero(most):,} rows by a point mass. Whether this model does too "
    message += "cannot be told. If it gives them a density, the ranking means nothing."
    advice = "Check that it gives the same values a probability of their own."
    return [
        Finding(code="point-mass-unchecked", severity="warning", model=model.name, message=message, advice=advice)
        for model, each in counts
        if each is None
    ]


def check_censoring(models: Sequence[Model], rows: Ints) -> None:
    """A censored row scores a probability and any other a density, so the models must censor the same rows."""
    models = [model for model in models if model.offers.censoring]  # the others cannot tell
    for model in models[1:]:
        differs = (censoring(model, rows) != censoring(models[0], rows)).any(axis=0)
        if differs.any():
            raise InputError(
                f"'{models[0].name}' and '{model.name}' differ in how they censor {differs.sum():,} of the rows, such "
                f"as line {model.table.lines[rows[differs.argmax()]]}. A censored row scores a probability and any "
                "other a density, so their scores cannot be compared.",
                model.place,
                "Give every model the same censoring, or use separate workflows.",
            )


def binned_responses(readings: Sequence[Reading]) -> frozenset[str]:
    """The responses on which a count model meets a continuous one, which must then be scored on unit bins."""
    counts = {response for reading in readings for response in reading.counts}
    continuous = {response for reading in readings for response in reading.responses if response not in reading.counts}
    return frozenset(counts & continuous)


def check_bins(model: Model, bins: frozenset[str]) -> None:
    """A density cannot be held against a probability, so every model must have honoured `binned_responses`."""
    if continuous := sorted(bins - model.discrete):
        raise InputError(
            f"Another model treats {listing(continuous)} as a count, and this one as continuous. "
            "This kind of model cannot be scored on unit bins to meet it.",
            model.place,
            "Write this model as a formula or statements, or keep the two kinds in separate workflows.",
        )


def scale_notes(model: Model, rows: Ints) -> list[Finding]:
    """Which rows the model scores by a probability, although their response is continuous."""
    findings = [
        Finding(
            code="unit-bins",
            severity="note",
            model=model.name,
            message=f"A rival treats {response} as a count, so this continuous model is fitted and scored by the "
            "probability of lying within 0.5 of each value. That changes its own estimates as well as its score.",
            advice="For its estimates as a continuous model, run it in a workflow without the count models.",
        )
        for response in sorted(model.binned)
    ]
    for response, sides in censored_kinds(model, rows).items():
        right, left, intervals = (np.count_nonzero(sides == kind) for kind in (RIGHT, LEFT, INTERVAL))
        message = f"Of {len(rows):,} values of {response}, {right:,} are right-censored and {left:,} left-censored."
        if intervals:
            message += f" {intervals:,} lie in an interval."
        advice = "If those counts are not what you expect, check that the flag is true where a row is censored."
        findings.append(
            Finding(code="censored-rows", severity="note", model=model.name, message=message, advice=advice)
        )
    return findings
