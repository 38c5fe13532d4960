"""K-fold cross-validation: each row is scored on its own, by a fit to the other folds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bayeswf.core.arrays import Ints, members
from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.model import Posterior
from bayeswf.core.protocols.needs import POINTWISE, REFITS
from bayeswf.core.protocols.study import Context, Study
from bayeswf.core.results import Finding, Validation
from bayeswf.core.table import Column, Table
from bayeswf.evaluate.validation.job import Job, score_models
from bayeswf.evaluate.validation.refit import refit_and_score, without
from bayeswf.evaluate.validation.requirements import check_gaps, check_training
from bayeswf.evaluate.validation.scoring import full_lpd
from bayeswf.evaluate.validation.summary import Attempt
from bayeswf.evaluate.validation.units import Outcomes, Units
from bayeswf.stats.folds import Keys, assign
from bayeswf.store import identity
from bayeswf.workflow.faults import BadKeyError
from bayeswf.workflow.fields import Text, whole
from bayeswf.workflow.spec import CrossValidation, DataSpec, Workflow

NEEDS = (
    POINTWISE,
    REFITS,
)

MOST_FOLDS = 1000  # each is a fit; a column with more labels is an id that was named by mistake
DECILES = 10  # the strata of a measurement


class Kfold(CrossValidation):
    """K-fold cross-validation."""

    name: Literal["kfold"] = "kfold"
    k: int = whole(2, 1000, "The number of folds.", 10)
    stratify: Text | None = Field(default=None, description="A column whose levels are spread over the folds.")
    group: Text | None = Field(default=None, description="A column whose levels are each kept in one fold.")
    folds: Text | None = Field(default=None, description="A column of fold labels.")

    @property
    def columns(self) -> list[str]:
        return [column for column in (self.stratify, self.group, self.folds) if column]

    @property
    def groups(self) -> list[str]:
        return [self.group] if self.group else []

    def faults(self, data: DataSpec) -> Iterator[BadKeyError]:
        if self.folds:
            for other in sorted(self.model_fields_set & {"k", "stratify", "group"}):
                cause = f"'folds' fixes the split, so '{other}' has no meaning."
                yield BadKeyError((other,), cause, "Remove one of them.")


def precheck(method: Kfold, workflow: Workflow, study: Study) -> list[Finding]:
    if not (method.folds or method.group or study.responses):  # a row's fold rests on responses that are not yet known
        _fold_count(method, workflow, len(study.rows))
        return []
    folds = split(method, workflow, study)
    for fold in np.unique(folds):
        check_training(study, study.rows[folds != fold], f"without fold {fold}")
    return check_gaps(method, workflow, study)


def evaluate(
    method: Kfold, workflow: Workflow, study: Study, fits: Mapping[str, Posterior], context: Context
) -> tuple[Validation, list[Finding]]:
    units = Units.of_rows(study, study.rows, split(method, workflow, study).tolist())
    return score_models(method, study, fits, context, units, _attempt)


def split(method: Kfold, workflow: Workflow, study: Study) -> NDArray[np.str_]:
    """The fold of each of the study's rows."""
    table, place = study.table.take(study.rows), workflow.place("validation", "kfold")
    if method.folds:
        return _from_column(method, table.column(method.folds, place), place)
    if method.group:
        labels = table.column(method.group, place).plain_labels
        keys, item_of = np.unique(identity.label_keys(labels), return_inverse=True)
    else:
        keys, item_of = identity.row_keys(table, study.responses), np.arange(len(table))
    count = _fold_count(method, workflow, len(keys))
    return (assign(keys, count, _strata(method, table, item_of, place)) + 1).astype(str)[item_of]


def _fold_count(method: Kfold, workflow: Workflow, items: int) -> int:
    """For so many rows or groups. The default number shrinks to suit them."""
    count = method.k if "k" in method.model_fields_set else min(method.k, items)
    if not 2 <= count <= items:
        noun = f"levels of {method.group}" if method.group else "rows"
        cause = f"{max(count, 2)} folds need at least as many {noun}, and there are {items}."
        raise InputError(cause, workflow.place("validation", "kfold", "k"), "Choose a smaller k, or another method.")
    return count


def _from_column(method: Kfold, column: Column, place: Place) -> NDArray[np.str_]:
    count = len(column.factor[0])
    if not 2 <= count <= MOST_FOLDS:
        cause = f"The number of fold labels in '{method.folds}' is {count}; it must be from 2 to {MOST_FOLDS}."
        raise InputError(cause, place, "Name a column that holds each row's fold.")
    return column.plain_labels


def _strata(method: Kfold, table: Table, item_of: Ints, place: Place) -> Keys | None:
    """A key for the stratum of each row or group. A measurement is cut at its deciles."""
    if not method.stratify:
        return None
    column = table.column(method.stratify, place)
    if column.numbers is not None and len(column.factor[0]) > DECILES and (column.numbers % 1).any():
        edges = np.quantile(column.numbers, np.arange(1, DECILES) / DECILES)
        column = Column(np.searchsorted(edges, column.numbers).astype(float))
    by_row = identity.label_keys(column.plain_labels)
    by_item = by_row[np.unique(item_of, return_index=True)[1]]
    if len(mixed := np.flatnonzero(by_item[item_of] != by_row)):
        cause = f"'{method.stratify}' varies within a level of '{method.group}', so it cannot stratify those groups."
        raise InputError(cause, table.place(mixed[0], method.stratify), "Remove stratify or group from kfold.")
    return by_item


def _attempt(job: Job) -> Attempt:
    folds = members(np.array(job.units.split))

    def score(units: Ints) -> Outcomes:
        return refit_and_score(job, without(job, units), units, f"fold {job.units.split[units[0]]}", len(folds))[0]

    outcomes = Outcomes.gather(job.context.map(score, folds, job.progress("refits")), folds)
    return Attempt(replace(outcomes, lpd=full_lpd(job)), refits=len(folds))
