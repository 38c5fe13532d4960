"""Censoring as users write it, with brms's codes and labels, and as the engine wants it: a 0/1 flag for each kind."""

from dataclasses import replace

import numpy as np

from bayeswf.core.errors import InputError, Place
from bayeswf.core.protocols.censoring import INTERVAL, LEFT, RIGHT
from bayeswf.core.table import Table
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, call, label, total
from bayeswf.models.statements.structure.design import Design
from bayeswf.models.statements.structure.structure import Likelihood, Structure

_CODES = {"none": 0, "right": RIGHT, "left": LEFT, "interval": INTERVAL}
_CHOICES = "The kinds of censoring are none (0), right (1), left (-1) and interval (2)."


def as_code(kind: Expr, table: Table) -> Expr:
    """An expression for each row's code, where `kind` gives labels; otherwise `kind` itself."""
    match kind:
        case Text(text):
            return Number(float(_code(text, None)))
        case Call("where" | "ifelse", (test, yes, no)):
            return replace(kind, args=(test, as_code(yes, table), as_code(no, table)))
        case Name(name, ()) if name in table and table.column(name).numbers is None:
            levels, positions = table.column(name).factor
            terms: list[Expr] = []
            for position in np.unique(positions):
                if text := str(levels[position]):
                    code = _code(text, table.place(int(np.argmax(positions == position)), name))
                    terms.append(call("*", code, call("==", kind, Text(text))))
            return total(terms)
    return kind


def _code(text: str, place: Place | None) -> int:
    """As in brms, the start of a word stands for it."""
    for word, code in _CODES.items():
        if text and (word.startswith(text.casefold()) or text == str(code)):
            return code
    remedy = f'{_CHOICES} For other labels write a comparison, such as status == "{text}".'
    raise InputError(f"'{text}' is not a kind of censoring.", place, remedy)


def with_flags(structure: Structure, table: Table) -> Structure:
    """The structure with each likelihood's code split into flags, for just the kinds that the table has.

    Every flag costs a CDF in every row, so right censoring alone must not pay for the others.
    """
    design = Design(structure, table)
    return replace(structure, likelihoods=tuple(_split(each, design) for each in structure.likelihoods))


def _split(likelihood: Likelihood, design: Design) -> Likelihood:
    code, end = likelihood.censored, likelihood.interval_end
    if code is None or design.structure.facts(code).unknowns:
        return likelihood
    rows = np.arange(len(design.table))
    if design.structure.facts(code).learnt:
        design = design.encoded(design.learn(rows))
    codes = design.column(code, rows)
    _check_codes(likelihood, design, codes)
    if end is None and LEFT not in codes:
        return likelihood
    right, left, interval = (call("==", code, kind) for kind in (RIGHT, LEFT, INTERVAL))
    lefts = [flag for flag in (left if LEFT in codes else None, likelihood.left_censored) if flag]
    return replace(
        likelihood,
        censored=right if RIGHT in codes else None,
        left_censored=total(lefts) if lefts else None,
        interval_censored=end and interval,
        interval_end=end and call("where", interval, end, Name(likelihood.response)),
    )


def _check_codes(likelihood: Likelihood, design: Design, codes: np.ndarray) -> None:
    assert likelihood.censored is not None
    columns = design.structure.facts(likelihood.censored).columns

    def refuse(bad: np.ndarray, cause: str, remedy: str) -> None:
        if bad.any():
            place = design.table.place(int(bad.argmax()), min(columns)) if columns else likelihood.place
            raise InputError(f"{cause} ({likelihood.place}).", place, remedy)

    unknown = ~np.isin(codes, list(_CODES.values())) & ~np.isnan(codes)
    refuse(
        unknown,
        f"{label(likelihood.censored)} is {codes[unknown.argmax()]:g}, which is not a kind of censoring",
        f"{_CHOICES} For other codes write a comparison, such as status == 0.",
    )
    if likelihood.interval_end is None:
        refuse(
            codes == INTERVAL,
            "This row is marked as an interval, and the model gives no upper end",
            "Write cens(kind, upper), or interval_end=upper in a statement. "
            "If 2 means an event and 1 a censored row, write status == 1.",
        )
