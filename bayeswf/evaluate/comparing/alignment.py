"""Line up the observations of a fit made elsewhere with those of another fit or a run, and check that they agree."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import listing
from bayeswf.core.records import record
from bayeswf.core.results import DataRecord
from bayeswf.evaluate.comparing.observations import Observations
from bayeswf.evaluate.matching import GONE
from bayeswf.evaluate.pairing import MismatchError
from bayeswf.store import digests

# Values are equal but for the rounding of single precision or of a text file.
ROUNDING = 2e-7
SINGLE_DIGITS = 7  # what single precision keeps of a number
SAFE_DIGITS = 13  # from this many on, two programs may read a number a little differently


@record
class Alignment:
    """Each of `orders` holds the fit's position of each of the reference's units; there are two where the files do
    not tell which is right. `named` is true if labels pair the units, and `checked` if their observed values agree.
    """

    orders: Sequence[Ints]
    named: bool = False
    checked: bool = False

    def order(self, reference: Floats | None, scores: Floats | None) -> Ints:
        """The one under which the two fits' pointwise scores agree best: models find much the same rows hard."""
        if len(self.orders) == 1 or reference is None or scores is None:
            return self.orders[0]
        return min(self.orders, key=lambda order: np.var(scores[order] - reference))


def align(reference: Observations, fit: Observations, refreshed: bool = False) -> Alignment:
    """Both must hold the same units, unless the fit's data may have been `refreshed`: then its position may be GONE."""
    if fit.dimensions != reference.dimensions and sorted(fit.dimensions) == sorted(reference.dimensions):
        return _transposed(reference, fit, refreshed)
    if reference.keyed or fit.keyed:
        reference, fit = reference.with_keys(), fit.with_keys()
    positions, named = {label: at for at, label in enumerate(fit.labels)}, reference.named and fit.named
    distinct = len(positions) == fit.size and len(set(reference.labels)) == reference.size
    if distinct and (positions.keys() == set(reference.labels) or (named and refreshed)):
        order = np.array([positions.get(label, GONE) for label in reference.labels])
        return _checked(reference, fit, Alignment([order], named))
    if refreshed and (longer := _appended_to(reference, fit)):
        return longer
    orders = _layouts(reference.shape, fit.shape)
    if named and (own := sorted(set(fit.labels) - set(reference.labels))):
        which = f"{len(own)} of the observations" if fit.keyed else f"the observations {listing(own, 3)}"
        raise MismatchError(f"the data differ: only one of them has {which}")
    return _checked(reference, fit, Alignment(orders))


def _transposed(reference: Observations, fit: Observations, refreshed: bool) -> Alignment:
    """For a fit that has the reference's dimensions in another order."""
    axes = [fit.dimensions.index(name) for name in reference.dimensions]
    positions = np.arange(fit.size).reshape(fit.shape).transpose(axes)
    turned = Observations(
        positions.shape,
        reference.dimensions,
        tuple(fit.coordinates[axis] for axis in axes) if fit.coordinates else (),
        fit.named,
        fit.keyed,
        {name: values[positions.ravel()] for name, values in fit.values.items()},
    )
    found = align(reference, turned, refreshed)
    return replace(found, orders=[np.where(order == GONE, GONE, positions.ravel()[order]) for order in found.orders])


def _appended_to(reference: Observations, fit: Observations) -> Alignment | None:
    """Without labels, further observations can be told only where the observed values show that they come last."""
    if fit.size <= reference.size or not fit.values:
        return None
    try:
        found = _checked(reference, fit, Alignment([np.arange(reference.size)]))
    except MismatchError:
        return None
    return found if found.checked else None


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


def _checked(reference: Observations, fit: Observations, found: Alignment) -> Alignment:
    """With the orders that the observed values allow. If they allow none, the first one's failure stands for all."""
    confirmed, possible, failures = list[Ints](), list[Ints](), []
    for order in found.orders:
        try:
            shared = np.flatnonzero(order != GONE)
            if _agree(reference, shared, fit, order[shared]):
                confirmed.append(order)
            else:
                possible.append(order)
        except MismatchError as failure:
            failures.append(failure)
    if not confirmed and not possible:
        raise failures[0]
    return Alignment(confirmed or possible, found.named, checked=bool(confirmed))


def _agree(first: Observations, these: Ints, second: Observations, those: Ints) -> bool:
    """Whether the units' observed values are known to be equal. Raises MismatchError if they are known to differ."""
    if first.values and not second.values:
        return _agree(second, those, first, these)
    if second.values and (first.values or first.data):
        responses = first.data.responses if first.data else tuple(first.values)
        if len(responses) != len(second.values):
            raise MismatchError(f"the responses differ: {listing(responses)} against {listing(second.values)}")
        names = responses if set(responses) == second.values.keys() else second.values
        values = {own: second.values[name][those] for own, name in zip(responses, names, strict=True)}
        if first.data is None:
            for name in responses:
                _check_values(first.values[name][these], values[name])
            return True
    in_order = np.argsort(these) if first.digests else np.argsort(those)
    ours, theirs = first.digests_at(these[in_order]), second.digests_at(those[in_order])
    if ours and ours == theirs:
        return True
    if first.data is not None and second.values:
        rows = np.array(first.rows)[these]
        confirmed = [_confirm(first.data, rows, name, values[name]) for name in values]  # any of them may refuse
        if all(confirmed):
            return True
    recoded = any(side.data and side.data.scale == "probability" for side in (first, second))  # as 1 to 5, or 0 to 4
    if ours and theirs and not recoded:
        raise MismatchError("their observed data differ: in a value, in their order or in their scale")
    return False


def _check_values(expected: Floats, found: Floats) -> None:
    differs = np.flatnonzero(~np.isclose(expected, found, rtol=ROUNDING, atol=0, equal_nan=True))
    if not len(differs):
        return
    if np.allclose(np.sort(expected), np.sort(found), rtol=ROUNDING, atol=0, equal_nan=True):
        raise MismatchError("their observed data are in different orders, with no labels by which to pair them")
    at = differs[0]
    example = f"observation {at + 1} is {expected[at]:.10g} in one and {found[at]:.10g} in the other"
    raise MismatchError(f"the observed data differ at {len(differs)} of {len(found)} observations: {example}")


def _confirm(data: DataRecord, rows: Ints, response: str, values: Floats) -> bool:
    """Cell by cell. False where the run's response has labels, which the other tool holds as codes, or cannot tell.

    A cell's key tells only equal from unequal. So a very long number is excused as long as most values agree;
    and of numbers cut to single precision it tells nothing.
    """
    equal = digests.equal_responses(data, rows, response, values)
    if equal is None or (data.scale == "probability" and not equal.any()):
        return False
    if equal.all():
        return True
    single = np.array_equal(values.astype(np.float32).astype(str).astype(float), values)
    if single and np.mean(_has_digits(values[~equal], SINGLE_DIGITS)) > 0.5:
        return False
    short = ~_has_digits(values[~equal], SAFE_DIGITS)
    if short.any() or equal.mean() < 0.5:
        line = data.lines[rows[~equal][short.argmax()]]
        where = f"{(~equal).sum()} of {len(rows)} observations, such as line {line} of {data.file}"
        raise MismatchError(f"the observed data, their order or their scale differ from {response} at {where}")
    return True


def _has_digits(values: Floats, least: int) -> Bools:
    return np.array([float(f"{value:.{least - 1}g}") != value for value in values], dtype=bool)
