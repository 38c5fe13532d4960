"""The key `inputs`: what each variable of a program's data block is made of."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.core.roles import ColumnRoles
from bayeswf.core.table import Table
from bayeswf.language.functions import CONSTANTS, bind_arguments, check_call, is_reduction, whole_number
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import Call, Expr, Name, Number, Text, call, children, listed, rewrite, unparse, walk
from bayeswf.models.stan.source import Source, read_text
from bayeswf.models.stan.syntax import Declaration
from bayeswf.models.statements.structure.names import MAX_LAG, respelt
from bayeswf.models.statements.structure.response import unscaled

type Written = str | Sequence[Written]


class Kind(Enum):
    COUNT = auto()  # of the rows
    LEVELS = auto()  # how many a column has
    INDEX = auto()  # each row's level, from 1
    ROWS = auto()  # an expression of each row, or a list of them
    CONSTANT = auto()  # a number or a nested list of them, which may be summaries of the training rows


@record
class Input:
    """The `expr` of LEVELS and INDEX is the column."""

    declared: Declaration
    kind: Kind
    expr: Expr
    place: Place

    @property
    def columns(self) -> list[str]:
        return [node.id for node in walk(self.expr) if isinstance(node, Name)]

    @property
    def is_by_row(self) -> bool:
        return self.kind in (Kind.INDEX, Kind.ROWS)

    def reads_own(self, column: str) -> bool:
        """Whether a row's value reads that row's cell of the column."""
        return self.is_by_row and Name(column) in walk(self.expr, lambda node: not (is_reduction(node) or is_lag(node)))


def is_lag(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.function == "lag"


def lag_steps(lag: Call) -> int:
    assert isinstance(lag.args[1], Number)
    return int(lag.args[1].value)


def lags_of(expr: Expr, back: int = 0, needed: int = 0) -> Iterator[tuple[str, int, int]]:
    """Each column that is read through a lag, how many rows back, and how many earlier rows that needs."""
    if isinstance(expr, Name) and back:
        yield expr.id, back, needed
    elif isinstance(expr, Call) and is_lag(expr):
        has_fill = len(expr.args) > 2
        back += lag_steps(expr)
        yield from lags_of(expr.args[0], back, needed if has_fill else back)
    else:
        for child in children(expr):
            yield from lags_of(child, back, needed)


def column_roles(inputs: Mapping[str, Input], response: str | None) -> ColumnRoles:
    """Levels that the program counts are taken for groups, of which new rows may bring more."""
    labels, groups, numbers = set[str](), set[str](), set[str]()
    for each in inputs.values():
        if each.kind in (Kind.LEVELS, Kind.INDEX):
            (groups if each.kind is Kind.LEVELS and each.columns != [response] else labels).update(each.columns)
            continue
        calls = [node for node in walk(each.expr) if isinstance(node, Call) and node.args]
        compared = {unparse(node.args[0], str) for node in calls if isinstance(node.args[-1], Text)}
        labels |= compared
        numbers |= set(each.columns) - compared
    return ColumnRoles(frozenset(labels | groups), frozenset(groups), frozenset(numbers))


def read_data_file(path: Path, asked_at: Place) -> dict[str, object]:
    remedy = "Give Stan's JSON format, as cmdstanr's write_stan_json() writes it."
    try:
        data = json.loads(read_text(path, asked_at))
    except json.JSONDecodeError as error:
        raise InputError(f"This is not JSON: {error.msg}.", Place(str(path), error.lineno), remedy) from None
    except RecursionError:
        data = None
    if not isinstance(data, dict):
        raise InputError("This file does not give values by name.", Place(str(path)), remedy)
    return data


def read_inputs(
    written: Mapping[str, Written], declared: Mapping[str, Declaration], source: Source, table: Table, place: Place
) -> dict[str, Input]:
    """One for each variable of the data block. `place` is that of the key `inputs`."""
    found = {}
    for name in written:
        if name not in declared:
            raise InputError(f"The program's data block has no '{name}'.", place, nearest(name, declared))
    for name, declaration in declared.items():
        if name in written:
            at = Place(place.file, place.line, f"{place.key}.{name}")
            found[name] = _input(declaration, _parsed(written[name], table, at), table, at)
        elif name in table and declaration.dimensions:
            found[name] = _input(declaration, Name(name), table, source.place(declaration.start))
    by_row = [each for each in found.values() if each.is_by_row]
    counts = {each.declared.dimensions[0] for each in by_row}
    for name, declaration in declared.items():
        is_count = name in counts or (name == "N" and name not in found and len(table.columns) > 0)
        if is_count and declaration.kind == "int" and not declaration.dimensions:
            _check_count(found.get(name), table)
            found[name] = Input(declaration, Kind.COUNT, Number(0), source.place(declaration.start))
        elif name not in found:
            close = f" {nearest(name, table.columns)}" if declaration.dimensions and table.columns else ""
            example = "a column or an expression" if declaration.dimensions else "a number, or levels(column)"
            remedy = f"Give it under the model's inputs, as `{name}: ...` with {example}.{close}"
            raise InputError(f"Nothing gives the data variable '{name}'.", source.place(declaration.start), remedy)
    return {name: found[name] for name in declared}


def _check_count(given: Input | None, table: Table) -> None:
    """A count of the rows may be written out, and then follows the rows of each fit like one that is not."""
    is_levels = given and given.kind is Kind.LEVELS and len(table.column(given.columns[0]).present) == len(table)
    if given and given.expr != Number(float(len(table))) and not is_levels:
        cause = f"'{given.declared.name}' is the length of an input that has a value for each of {len(table):,} rows."
        raise InputError(cause, given.place, "Remove this entry: the count of the rows needs none.")


def _parsed(written: Written, table: Table, place: Place) -> Expr:
    if not isinstance(written, str):
        return Call("[]", tuple(_parsed(item, table, place) for item in written))
    if written in table:
        return Name(written)
    return rewrite(respelt(parse_expression(written, place), place), unscaled)


def _input(declared: Declaration, expr: Expr, table: Table, place: Place) -> Input:
    match expr:
        case Call("levels" | "index" as function, (Name(column, ()),), ()):
            table.column(column, place)
            found = Input(declared, Kind.LEVELS if function == "levels" else Kind.INDEX, Name(column), place)
        case Name(column, ()) if column in table and table.column(column, place).numbers is None:
            found = _labels(declared, column, table, place)
        case _:
            expr = _checked(expr, table, place)
            by_row = any(isinstance(node, Name) for node in walk(expr, lambda node: not is_reduction(node)))
            found = Input(declared, Kind.ROWS if by_row else Kind.CONSTANT, expr, place)
    axes = int(found.is_by_row) + (found.kind is Kind.ROWS and listed(expr) != (expr,))
    if found.kind is not Kind.CONSTANT and axes != len(declared.dimensions):
        shapes = ("one number", "a value for each row", "a matrix of rows by columns")
        cause = f"This gives {shapes[axes]}, and the program declares '{declared.name}' otherwise."
        remedy = "Give a number for a scalar, an expression for a vector, and a list of expressions for a matrix."
        raise InputError(cause, place, remedy)
    return found


def _labels(declared: Declaration, column: str, table: Table, place: Place) -> Input:
    """Labels count from 1, unless the variable is declared to be 0 or 1. The second of two is then the 1."""
    labels = table.column(column).present
    if len(labels) == 2 and (declared.kind != "int" or re.search(r"lower\s*=\s*0|upper\s*=\s*1\b", declared.bounds)):
        return Input(declared, Kind.ROWS, call("==", Name(column), Text(labels[1])), place)
    if declared.kind != "int":
        remedy = f'Compare it to a label, as in {column} == "{labels[0]}", or declare an array of int.'
        raise InputError(f"The column '{column}' holds labels, and '{declared.name}' is real.", place, remedy)
    return Input(declared, Kind.INDEX, Name(column), place)


def _checked(expr: Expr, table: Table, place: Place) -> Expr:
    """With constants as numbers, and each lag as `lag(x, steps)` or `lag(x, steps, fill)`."""

    def rule(node: Expr) -> Expr | None:
        match node:
            case Name(name, ()) if name in CONSTANTS and name not in table:
                return Number(CONSTANTS[name])
            case Name(name, ()):
                if table.column(name, place).numbers is None:
                    remedy = f'Write index({name}) for the whole input, or compare it to a label: {name} == "...".'
                    raise InputError(f"The column '{name}' holds labels, where numbers are needed.", place, remedy)
            case Call("==" | "!=", (Name(name, ()), Text(label))):
                if label not in (labels := table.column(name, place).present):
                    raise InputError(f"The column '{name}' has no label '{label}'.", place, nearest(label, labels))
                return node
            case Call("lag"):
                return _lag(node, table, place)
            case Call("levels" | "index"):
                remedy = "Write it alone, with one column, as in index(Subject)."
                raise InputError(f"'{unparse(node)}' cannot stand here.", place, remedy)
            case Call(function) if function != "[]":
                check_call(node, place, ("lag", "levels", "index"))
            case Name() | Text():
                raise InputError(f"'{unparse(node)}' is neither a number nor a column.", place)
        return None

    return rewrite(expr, rule)


def _lag(node: Call, table: Table, place: Place) -> Expr:
    given = bind_arguments(node, ("x", "k", "fill"), 1, place)
    if table.time is None:
        raise InputError("lag() needs to know the order of the rows.", place, "Name the time column in data.time.")
    steps = whole_number(given.get("k", Number(1.0)), "The number of rows in lag()", 1, MAX_LAG, place)
    fill = [given["fill"]] if "fill" in given else []
    if fill and not isinstance(fill[0], Number):
        raise InputError(f"In '{unparse(node)}', fill must be a number.", place)
    return call("lag", _checked(given["x"], table, place), steps, *fill)
