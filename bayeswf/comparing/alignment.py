"""Line up the observations of a fit made elsewhere with those of another fit or a run, and check that they agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from bayeswf import digests
from bayeswf.arrays import Floats, Ints
from bayeswf.errors import listing
from bayeswf.pairing import MismatchError
from bayeswf.results import DataRecord
from bayeswf.store.foreign.source import LogLikelihood


@dataclass(frozen=True)
class Alignment:
    """Each of `orders` holds the fit's position of each of the reference's units; there are two where the files do
    not tell which is right. `named` is true if labels pair the units, and `checked` if their observed values agree.
    """

    orders: Sequence[Ints]
    named: bool = False
    checked: bool = False

    def order(self, reference: Floats, scores: Floats) -> Ints:
        """The one under which the two fits' pointwise scores agree best: models find much the same rows hard."""
        return min(self.orders, key=lambda order: np.var(scores[order] - reference))


def _layouts(expected: tuple[int, ...], found: tuple[int, ...]) -> list[Ints]:
    """How an array of one shape may hold one of another. R and Stan flatten by columns, and NumPy by rows."""
    if prod(expected) != prod(found):
        raise MismatchError(f"the data differ: {prod(expected)} observations in one and {prod(found)} in the other")
    expected, found = (tuple(length for length in shape if length > 1) for shape in (expected, found))
    positions = np.arange(prod(found))
    if expected == found:
        return [positions]
    if len(expected) == 1:
        return [positions, positions.reshape(found).ravel(order="F")]
    if len(found) == 1:
        return [positions, positions.reshape(expected, order="F").ravel()]
    if expected == found[::-1]:
        return [positions.reshape(found).T.ravel()]
    one, other = (" by ".join(map(str, shape)) for shape in (expected, found))
    raise MismatchError(f"the data differ: the observations are {one} in one and {other} in the other")


def _agreeing(orders: Sequence[Ints], check: Callable[[Ints], object]) -> list[Ints]:
    """The orders that pass the check. If none does, the first one's failure stands for all."""
    passed, failures = [], []
    for order in orders:
        try:
            check(order)
            passed.append(order)
        except MismatchError as failure:
            failures.append(failure)
    if not passed:
        raise failures[0]
    return passed


def with_fit(reference: LogLikelihood, fit: LogLikelihood) -> Alignment:
    if fit.dimensions != reference.dimensions and sorted(fit.dimensions) == sorted(reference.dimensions):
        return _transposed(reference, fit)
    positions = {label: at for at, label in enumerate(fit.labels)}
    labelled = reference.size == len(positions) == fit.size and positions.keys() == set(reference.labels)
    if labelled:
        orders = [np.array([positions[label] for label in reference.labels])]
    else:
        orders = _layouts(reference.shape, fit.shape)
    if reference.identities and fit.identities and (own := set(fit.identities) - set(reference.identities)):
        raise MismatchError(f"the data differ: only one of them has the observations {listing(sorted(own), 3)}")
    named = labelled and bool(reference.identities)
    if not (reference.observed and fit.observed):
        return Alignment(orders, named)
    if len(reference.observed) != len(fit.observed):
        raise MismatchError(f"the responses differ: {listing(reference.observed)} against {listing(fit.observed)}")
    names = reference.observed if reference.observed.keys() == fit.observed.keys() else fit.observed
    for expected, name in zip(reference.observed.values(), names, strict=True):
        orders = _agreeing(orders, partial(_check_values, expected, fit.observed[name]))
    return Alignment(orders, named, checked=True)


def _transposed(reference: LogLikelihood, fit: LogLikelihood) -> Alignment:
    """For a fit that has the reference's dimensions in another order."""
    axes = [fit.dimensions.index(name) for name in reference.dimensions]
    positions = np.arange(fit.size).reshape(fit.shape).transpose(axes)
    turned = replace(
        fit,
        shape=positions.shape,
        dimensions=reference.dimensions,
        coordinates=tuple(fit.coordinates[axis] for axis in axes) if fit.coordinates else (),
        observed={name: values[positions.ravel()] for name, values in fit.observed.items()},
    )
    found = with_fit(reference, turned)
    return replace(found, orders=[positions.ravel()[order] for order in found.orders])


def _check_values(expected: Floats, values: Floats, order: Ints) -> None:
    """Equal but for the rounding of single precision or of a text file."""
    found = values[order]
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
    orders = _layouts((len(rows),), fit.shape)
    if not fit.observed:
        return Alignment(orders)
    if len(fit.observed) != len(data.responses):
        raise MismatchError(f"the responses differ: {listing(data.responses)} against {listing(fit.observed)}")
    names = data.responses if set(data.responses) == fit.observed.keys() else fit.observed
    confirmed = [_confirm(data, rows, own, fit.observed[name]) for own, name in zip(data.responses, names, strict=True)]
    return Alignment(orders[:1], checked=all(confirmed))


def _confirm(data: DataRecord, rows: Ints, response: str, values: Floats) -> bool:
    """False where the run's response has labels, which the other tool holds as codes, or cannot be checked.

    A digest tells only equal from unequal, so a number of 13 or more digits, which two programs may read a little
    differently, is excused as long as most values agree.
    """
    equal = digests.equal_responses(data, rows, response, values)
    if equal is None or (data.scale == "probability" and not equal.any()):
        return False
    short = np.array([float(f"{value:.12g}") == value for value in values[~equal]], dtype=bool)
    if short.any() or equal.mean() < 0.5:
        line = data.lines[rows[~equal][short.argmax()]]
        where = f"{(~equal).sum()} of {len(rows)} observations, such as line {line} of {data.file}"
        raise MismatchError(f"the observed data, their order or their scale differ from {response} at {where}")
    return True
