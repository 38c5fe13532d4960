"""Line up the observations of a fit made elsewhere with those of another fit or a run, and check that they agree."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayeswf import identity
from bayeswf.arrays import Bools, Floats, Ints
from bayeswf.errors import listing
from bayeswf.pairing import MismatchError
from bayeswf.results import DataRecord
from bayeswf.store.foreign.source import LogLikelihood
from bayeswf.table import Column, Table

POSITION = "(position)"


@dataclass(frozen=True)
class Alignment:
    """`order` is the fit's position of each of the reference's units. `basis` is what shows that they are the same."""

    order: Ints
    basis: Literal["identity", "data", "position"]


def _check_count(expected: int, fit: LogLikelihood) -> None:
    if expected != fit.size:
        raise MismatchError(f"the data differ: {expected} observations in one and {fit.size} in the other")


def with_fit(reference: LogLikelihood, fit: LogLikelihood) -> Alignment:
    _check_count(reference.size, fit)
    positions = {label: at for at, label in enumerate(fit.labels)}
    order = np.arange(fit.size)
    if len(positions) == fit.size and positions.keys() == set(reference.labels):
        order = np.array([positions[label] for label in reference.labels])
    elif reference.identities and fit.identities and (own := set(fit.identities) - set(reference.identities)):
        raise MismatchError(f"the data differ: only one of them has the observations {listing(sorted(own), 3)}")
    named = set(reference.identities) == positions.keys() and len(positions) == fit.size
    if not (reference.observed and fit.observed):
        return Alignment(order, "identity" if named else "position")
    if len(reference.observed) != len(fit.observed):
        raise MismatchError(f"the responses differ: {listing(reference.observed)} against {listing(fit.observed)}")
    names = reference.observed if reference.observed.keys() == fit.observed.keys() else fit.observed
    for expected, name in zip(reference.observed.values(), names, strict=True):
        _check_values(expected, fit.observed[name][order])
    return Alignment(order, "identity" if named else "data")


def _check_values(expected: Floats, found: Floats) -> None:
    """Equal but for the rounding of single precision or of a text file."""
    differs = np.flatnonzero(~np.isclose(expected, found, rtol=2e-7, atol=0, equal_nan=True))
    if not len(differs):
        return
    if np.allclose(np.sort(expected), np.sort(found), rtol=2e-7, atol=0, equal_nan=True):
        raise MismatchError("their observed data are in different orders, with no labels by which to pair them")
    at = differs[0]
    example = f"observation {at + 1} is {expected[at]:.10g} in one and {found[at]:.10g} in the other"
    raise MismatchError(f"the observed data differ at {len(differs)} of {len(found)} observations: {example}")


def with_run(data: DataRecord, rows: Ints, fit: LogLikelihood) -> Alignment:
    """By position, for a run keeps only digests of its cells; with these the fit's observed data are checked."""
    _check_count(len(rows), fit)
    if not fit.observed:
        return Alignment(np.arange(fit.size), "position")
    if len(fit.observed) != len(data.responses):
        raise MismatchError(f"the responses differ: {listing(data.responses)} against {listing(fit.observed)}")
    names = data.responses if set(data.responses) == fit.observed.keys() else fit.observed
    confirmed = [_confirm(data, rows, own, fit.observed[name]) for own, name in zip(data.responses, names, strict=True)]
    return Alignment(np.arange(fit.size), "data" if all(confirmed) else "position")


def _confirm(data: DataRecord, rows: Ints, response: str, values: Floats) -> bool:
    """False where the run's response has labels, which the other tool holds as codes.

    A digest tells only equal from unequal, so a number of 13 or more digits, which two programs may read a little
    differently, is excused as long as most values agree.
    """
    equal = _equal(data, rows, response, values)
    if data.scale == "probability" and not equal.any():
        return False
    short = np.array([float(f"{value:.12g}") == value for value in values[~equal]], dtype=bool)
    if short.any() or equal.mean() < 0.5:
        line = data.lines[rows[~equal][short.argmax()]]
        where = f"{(~equal).sum()} of {len(rows)} observations, such as line {line} of {data.file}"
        raise MismatchError(f"the observed data, their order or their scale differ from {response} at {where}")
    return True


def _equal(data: DataRecord, rows: Ints, response: str, values: Floats) -> Bools:
    positions, column = np.arange(len(data.lines)), np.full(len(data.lines), np.nan)
    column[rows] = values
    columns = {response: Column(column), POSITION: Column(positions.astype(float))}
    table = Table(columns, np.full(len(positions), data.file, dtype=object), positions, {})
    theirs = identity.record(table, [response], [POSITION], data.scale)
    ours = theirs.model_copy(update={"digests": theirs.digests | {response: data.digests.get(response, "")}})
    return np.isin(rows, identity.pair(ours, theirs)[0])
