"""What a method scores, and what became of each such unit under one model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.protocols.study import Study
from bayeswf.core.records import record
from bayeswf.stats.elpd import Estimates, held_out


@record
class Units:
    """The rows of each unit. `describe` names units for a reader, and `split` is each unit's fold.

    `labels` identify groups and origins across runs. Each unit shares rows with the `overlap` units after it.
    """

    kind: Literal["row", "group", "origin"]
    members: Sequence[Ints] | Ints
    describe: Callable[[Ints], list[str]]
    labels: tuple[str, ...] = ()
    split: tuple[str, ...] = ()
    overlap: int = 0

    @classmethod
    def of_rows(cls, study: Study, rows: Ints, split: Iterable[str] = ()) -> Self:
        return cls("row", rows[:, None], lambda units: study.table.describe(rows[units]), split=tuple(split))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def all(self) -> Ints:
        return np.arange(len(self))

    @property
    def owners(self) -> Ints:
        """The unit of each of `rows(all)`."""
        if isinstance(self.members, np.ndarray):
            return np.repeat(self.all, self.members.shape[1])
        return np.repeat(self.all, [len(members) for members in self.members])

    def rows(self, units: Ints) -> Ints:
        """The rows of these units, one unit after another."""
        if isinstance(self.members, np.ndarray):
            return self.members[units].ravel()
        return np.concatenate([self.members[unit] for unit in units])


class Fault(StrEnum):
    """Why a unit's score is unreliable. The value is the code of the finding."""

    PARETO_K = "high-pareto-k"
    WALL = "bounding-row"
    FIXED_BOUND = "bound-from-response"
    WAIC_P = "waic-unreliable"
    NOISY = "noisy-score"
    INEXACT_INTEGRAL = "inexact-integral"
    NO_PREDICTION = "no-proper-prediction"
    NOT_FINITE = "score-not-finite"
    REFIT_FAILED = "refit-failed"
    REFIT_UNHEALTHY = "refit-unreliable"


class Repair(StrEnum):
    INTEGRATION = "integration"
    GROUP_INTEGRATION = "group integration"
    SCALES = "new draws of the scales"
    MOMENT_MATCHING = "moment matching"
    REFIT = "refit"
    BRIDGE = "bridge sampling"


@record(eq=False)
class Note:
    """How a unit was scored. `levels` are the effects that were integrated out.

    `error` is a standard error beyond that of the draws. `doubt`, if known, bounds what the fault may have cost.
    """

    repair: Repair | None = None
    fault: Fault | None = None
    detail: str = ""
    levels: tuple[str, ...] = ()
    error: float = 0.0
    doubt: float | None = None
    caution: str = ""  # of an unhealthy refit: the setting that would make its sampler surer


PLAIN = Note()


@record
class Outcomes(Estimates):
    """Estimates with a Note for each unit, and what its metrics need.

    Each unit's `errors` are an array of its rows by responses by `metrics.KINDS`, or None where no metric is asked for.
    """

    notes: NDArray[np.object_]
    errors: NDArray[np.object_]

    @classmethod
    def of(cls, estimates: Estimates, note: Note = PLAIN, errors: Floats | None = None) -> Self:
        """`errors` has a row for each unit, or all the rows of a single unit."""
        count = len(estimates.elpd)
        by_unit = np.full(count, None, dtype=object)
        if errors is not None and errors.size:
            by_unit = np.fromiter(errors.reshape(count, -1, *errors.shape[1:]), dtype=object, count=count)
        return cls(**vars(estimates), notes=np.full(count, note, dtype=object), errors=by_unit)

    @classmethod
    def unscored(cls, note: Note, errors: Floats) -> Self:
        return cls.of(held_out(np.full((len(errors), 1), np.nan)), note, errors)

    def row_errors(self) -> tuple[Floats, Ints]:
        """The errors of all the units' rows, and the unit of each."""
        return np.concatenate(list(self.errors)), np.repeat(np.arange(len(self.errors)), list(map(len, self.errors)))

    @property
    def noted(self) -> Ints:
        """The units whose note may say something. Among a million, there are usually none."""
        return np.flatnonzero(self.notes != PLAIN)

    def whose_note(self, holds: Callable[[Note], bool]) -> Bools:
        found, noted = np.full(len(self.notes), holds(PLAIN)), self.noted
        found[noted] = [holds(note) for note in self.notes[noted]]
        return found

    @property
    def faulty(self) -> Bools:
        return self.whose_note(lambda note: note.fault is not None)

    @property
    def refitted(self) -> Bools:
        """The units that were scored by a fit which never saw them, and so have no importance weights."""
        return self.whose_note(lambda note: note.repair in (Repair.REFIT, Repair.BRIDGE))

    def amend(self, change: Callable[[Note], Note], where: Bools | Ints | slice = slice(None)) -> Self:
        notes = self.notes.copy()
        notes[where] = [change(note) for note in notes[where]]
        return replace(self, notes=notes)

    def blame(self, fault: Fault, where: Bools) -> Self:
        """Give this fault to those of the units `where` that have none yet."""
        return self.amend(lambda note: note if note.fault else replace(note, fault=fault), where)
