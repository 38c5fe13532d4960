"""Which of a stored fit's observations is which row of the table."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, Place
from bayeswf.core.records import record
from bayeswf.core.results import Finding
from bayeswf.core.table import Table
from bayeswf.core.text import counted
from bayeswf.models.candidate import CommonGround
from bayeswf.models.response import ResponseScale
from bayeswf.models.stored.source import LogLikelihood

SAME_VALUE = 1e-5  # of the largest value: the fit's data may have passed through single precision, or six digits


@record
class RowMatch:
    """`positions` holds the fit's observation for each row that the run scores. It has `unscored` others.

    The summaries in `scale` are those of the rows that the fit saw. A workflow with no data may have none.
    The match is `checked` by values or by labels.
    """

    positions: Ints
    unscored: int
    scale: ResponseScale | None
    checked: bool

    def findings(self, model: str) -> Iterator[Finding]:
        if self.unscored:
            yield Finding(
                code="fitted-to-more-rows",
                severity="warning",
                model=model,
                message=f"This fit saw {counted(self.unscored, 'row')} that the run leaves out. It is scored on the "
                "run's rows, but learnt from more than the run's own fits do, which favours it.",
                advice="For an even contest, fit it again to the rows that the run keeps.",
            )
        if not self.checked:
            response = self.scale.text if self.scale else "what the others do,"
            yield Finding(
                code="paired-by-position",
                severity="note",
                model=model,
                message=f"This fit holds no data to check. It is taken to score {response} in the rows' order.",
                advice="Make sure of both, and that its log-likelihood keeps every constant.",
            )


@record
class _Guess:
    """The rows of the data as read that the fit saw, in rising order, and the position of each among its own."""

    seen: Ints
    positions: Ints
    by_label: bool = False


def match_positions(fit: LogLikelihood, rows: int, place: Place) -> RowMatch:
    """Where there is no response, and the rows are only the first fit's observations."""
    if fit.size != rows:
        cause = f"{fit.file} scores {counted(fit.size, 'observation')}, and the first fit {rows:,}."
        raise InputError(cause, place, "Fit every model to the same data.")
    return RowMatch(np.arange(rows), 0, None, checked=False)


def match_rows(
    fit: LogLikelihood, scale: ResponseScale, as_read: Table, ground: CommonGround, place: Place
) -> RowMatch:
    """The first way of reading the fit's order that its observed data, if it has any, bear out."""
    scored = np.searchsorted(as_read.lines, ground.table.lines[ground.rows])
    has_response = ~as_read.column(scale.column).missing
    kept = np.searchsorted(as_read.lines, ground.table.lines[ground.table.files == as_read.files[0]])
    choices = [scored, kept, np.flatnonzero(has_response), np.arange(len(as_read))]
    guesses = [*_by_label(fit, as_read, scored), *_by_position(fit, choices)]
    if not guesses:
        _refuse_count(fit, len(as_read), len(scored), place)

    observed = next(iter(fit.observed.values()), None)
    matches, scales = [], []
    for guess in guesses:
        seen = guess.seen[has_response[guess.seen]]
        positions = guess.positions[np.searchsorted(guess.seen, scored)]
        checked = guess.by_label or observed is not None
        scales.append(scale.learnt_from(as_read, seen))
        matches.append(RowMatch(positions, len(seen) - len(scored), scales[-1], checked))
    if observed is None:
        return matches[0]
    for match, learnt in zip(matches, scales, strict=True):
        if not len(_disagreements(observed[match.positions], learnt, ground)):
            return match
    raise _wrong_values(fit, observed[matches[0].positions], scales[0], ground)


def _by_label(fit: LogLikelihood, table: Table, scored: Ints) -> Iterator[_Guess]:
    """Where each of the fit's labels is a row's `data.id`, and every scored row is among them."""
    if not table.id or not fit.identities:
        return
    names = fit.dimensions if set(fit.dimensions) == set(table.id) else table.id
    ids = [", ".join(parts) for parts in zip(*(table.column(name).labels for name in names), strict=True)]
    place_of = {label: at for at, label in enumerate(fit.identities)}
    positions = np.array([place_of.get(label, -1) for label in ids])
    seen = np.flatnonzero(positions >= 0)
    if len(seen) == fit.size and (positions[scored] >= 0).all():
        yield _Guess(seen, positions[seen], by_label=True)


def _by_position(fit: LogLikelihood, choices: list[Ints]) -> Iterator[_Guess]:
    """Each choice of rows holds the one before, so the count tells them apart. An array may run by rows or columns."""
    seen = next((rows for rows in choices if len(rows) == fit.size), None)
    if seen is None:
        return
    positions = np.arange(fit.size)
    yield _Guess(seen, positions)
    if len(fit.shape) > 1:
        yield _Guess(seen, positions.reshape(fit.shape).ravel(order="F"))


def _refuse_count(fit: LogLikelihood, rows: int, scored: int, place: Place) -> NoReturn:
    cause = f"{fit.file} scores {counted(fit.size, 'observation')}, and the data have {counted(rows, 'row')}"
    cause += "." if scored == rows else f", of which the run scores {scored:,}."
    raise InputError(cause, place, "Fit the model again to these data, with a log-likelihood for each row.")


def _disagreements(observed: Floats, scale: ResponseScale, ground: CommonGround) -> Ints:
    """Positions among the scored rows. Labels may have any codes, and a raw response any origin: no score moves."""
    expected = scale.scored(ground.table, ground.rows)
    if ground.table.column(scale.column).numbers is None:
        return np.flatnonzero(_first_alike(observed) != _first_alike(expected))
    if scale.is_raw and not _differ(observed + (expected - observed).mean(), expected).any():
        return np.empty(0, np.int64)
    return np.flatnonzero(_differ(observed, expected))


def _first_alike(values: Floats) -> Ints:
    """For each value, where it first occurs."""
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    return firsts[codes]


def _differ(observed: Floats, expected: Floats) -> Bools:
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return ~np.isclose(observed, expected, rtol=0, atol=SAME_VALUE * largest)


def _wrong_values(fit: LogLikelihood, observed: Floats, scale: ResponseScale, ground: CommonGround) -> InputError:
    table, rows = ground.table, ground.rows
    expected, wrong = scale.scored(table, rows), _disagreements(observed, scale, ground)
    cause = f"The observed data in {fit.file} differ from {scale.text} in {len(wrong):,} of {len(rows):,} rows."
    remedy = "Fit the model again to these data."
    raw = table.column(scale.column).numbers
    if not _differ(np.sort(observed), np.sort(expected)).any():
        cause += " They are the same values in another order."
        remedy = "Put the rows in the fit's order, or label its observations by the values of data.id."
    elif raw is not None:
        cause += f" Here the fit has {observed[wrong[0]]:.6g}, and the data give {expected[wrong[0]]:.6g}."
        steps = np.diff(observed[np.argsort(raw[rows])])
        if not _differ(observed, raw[rows]).any():
            remedy = f"The fit scores the column itself, as a lognormal does: write `response: {scale.column}`."
        elif len(wrong) > len(rows) / 2 and ((steps >= 0).all() or (steps <= 0).all()):
            remedy = f"They seem to be on another scale. Write it out, as in `response: log({scale.column})`."
    return InputError(cause, table.place(rows[wrong[0]], scale.column), remedy)
