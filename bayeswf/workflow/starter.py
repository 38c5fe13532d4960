"""A first workflow for a data file: commented, and ready to run."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from bayeswf.core.errors import InputError, Place
from bayeswf.core.table import Table
from bayeswf.workflow import suggest
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables.data import complete_rows, read_table

ROWS_FOR_A_SLOPE = 6  # in every group: three for each of its intercept and its slope
_MOST_LISTED = 20  # columns left out, so that the comment fits on a screen

_POOLING = {
    "pooled": ("complete", "all groups alike"),
    "heterogeneous": ("none", "each group on its own"),
    "hierarchical": ("partial", "groups differ, and learn from each other"),
}
_PRIORS = """\
# The default priors are weakly informative, and `bayeswf explain` prints them. To set your own:
# priors:
#   Intercept: normal(CENTRE, SD)  # where all predictors are 0, on the scale of the link
"""
_CHECKS = """\
# Do data simulated from each fit look like yours? Other checks: prior_predictive, fake_data.
checks: [posterior_predictive]

validation:
  - loo  # how well each model predicts a row left out; the first method gives the verdict
  # - kfold: {k: 10}"""


def write_starter(data: DataSpec, response: str, group: str | None, out: Path) -> None:
    """`data.path` is relative to the current folder. An existing file is never replaced."""
    text = starter(data, response, group, out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError("The file exists already.", Place(str(out)), "Choose another name with --out.") from None


def starter(data: DataSpec, response: str, group: str | None, folder: Path) -> str:
    """The text of a workflow that will stand in `folder`."""
    everything = read_table(data, Path(), Place(data.path), {response, group or response})
    dropping = data.model_copy(update={"missing": "drop"})
    table = complete_rows(everything, [response, group] if group else [response], dropping)
    _check_names(table, response, group)
    family, predictors = suggest.family(table, response), suggest.predictors(table, response, group)
    dropped = len(everything) - len(complete_rows(table, predictors.chosen, dropping))
    path = Path(os.path.relpath(Path(data.path).parent.resolve(), folder.resolve()), Path(data.path).name)
    sections = [
        _data(data.model_copy(update={"path": path.as_posix()}), dropped),
        _PRIORS.splitlines(),
        [*_reasons(response, family, predictors), *_doubts(table, response, family.name, predictors.chosen)],
        _models(table, response, group, family.name, predictors.chosen),
        _checks(group),
    ]
    return "\n\n".join("\n".join(section) for section in sections) + "\n"


def _checks(group: str | None) -> Iterator[str]:
    yield _CHECKS
    if group:
        yield f"  # - lgo: {{group: {_scalar(group)}}}  # a group never seen"


def _check_names(table: Table, response: str, group: str | None) -> None:
    for name in filter(None, (response, group)):
        if "`" in name:
            raise InputError("A formula cannot quote a name with a backtick.", table.place(0, name), "Rename it.")
    if group and (group == response or not 1 < len(table.column(group).factor[0]) < len(table)):
        cause = "A group column needs two or more groups, some of several rows, and cannot be the response."
        raise InputError(cause, Place(table.files[0], key=f"column {group}"), "Choose another, or leave --group out.")


def _data(data: DataSpec, dropped: int) -> Iterator[str]:
    yield "data:"
    for key, value in data.model_dump(exclude_defaults=True).items():
        if isinstance(value, tuple):
            yield f"  {key}: [{', '.join(map(_scalar, value))}]"
        elif isinstance(value, int):
            yield f"  {key}: {value}"
        else:
            yield f"  {key}: {_scalar(str(value))}"
    if dropped:
        yield f"  missing: drop  # leaves out the rows that lack a value: {dropped} at present"


def _reasons(response: str, family: suggest.FamilyGuess, predictors: suggest.Predictors) -> Iterator[str]:
    yield f"# The family of {response!r} is {family.name}, because {family.reason}."
    if predictors.left_out:
        yield "# Columns that the formulas leave out:"
    for name, reason in list(predictors.left_out.items())[:_MOST_LISTED]:
        yield f"#   {name!r}: {reason}"
    if (more := len(predictors.left_out) - _MOST_LISTED) > 0:
        yield f"#   and {more} more"


def _doubts(table: Table, response: str, family: str, terms: Sequence[str]) -> Iterator[str]:
    """Other readings of the columns, which only their owner can settle."""
    for name in suggest.codes(table, terms):
        yield f"# {name!r} gets a slope. If its few whole numbers stand for categories, write factor({_term(name)})."
    if family in ("poisson", "neg_binomial") and (trials := suggest.trials(table, response, terms)):
        yield f"# If {response!r} counts successes out of {trials!r}, drop that term, use binomial and write"
        yield f"#   {_term(response)} | trials({_term(trials)}) ~ ..."


def _models(table: Table, response: str, group: str | None, family: str, terms: Sequence[str]) -> Iterator[str]:
    def model(name: str, comment: str, terms: Sequence[str]) -> list[str]:
        formula = f"{_term(response)} ~ {' + '.join(map(_term, terms)) or 1}"
        return [f"  {name}:  # {comment}", f"    formula: {_scalar(formula)}", f"    family: {family}"]

    yield "models:"
    if not group:
        yield from model("constant", "no predictors: the model to beat", ())
        if terms:
            yield from model("regression", "each predictor adds its effect", terms)
        return
    for name, (pooling, comment) in _POOLING.items():
        yield from model(name, comment, terms)
        yield from (f"    group: {_scalar(group)}", f"    pooling: {pooling}")
        if terms and pooling != "complete" and not _slope_can_vary(table, group, family, terms):
            yield "    varying: [Intercept]  # name a predictor here to let its effect vary too"


def _slope_can_vary(table: Table, group: str, family: str, terms: Sequence[str]) -> bool:
    """Only a lone numeric predictor, and only where every group has the rows to estimate its own line."""
    enough = np.bincount(table.column(group).factor[1]).min() >= ROWS_FOR_A_SLOPE
    lone = len(terms) == 1 and table.column(terms[0]).numbers is not None
    return bool(enough and lone and family not in ("bernoulli", "categorical"))


def _term(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else f"`{name}`"


def _scalar(text: str) -> str:
    """Plain where YAML is sure to read it back as it is, and else in quotes."""
    if re.fullmatch(r"[A-Za-z_./][\w ./~+-]*\w", text) and yaml.safe_load(text) == text:
        return text
    return str(yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf)).rstrip("\n")
