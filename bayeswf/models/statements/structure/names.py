"""Resolve the names and calls in an expression, or say what is wrong with them."""

import re
from collections.abc import Mapping
from dataclasses import field, replace
from datetime import datetime, timedelta

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.core.table import Table, number_label
from bayeswf.language.distributions import template
from bayeswf.language.functions import CONSTANTS, SYNONYMS, bind_arguments, check_call, whole_number
from bayeswf.language.parse import parse_expression
from bayeswf.language.syntax import (
    COMPARISONS,
    Call,
    Expr,
    Name,
    Number,
    Text,
    bare,
    call,
    label,
    names,
    quote,
    rewrite,
    unparse,
)
from bayeswf.models.statements.structure.bases import BASES, read_basis
from bayeswf.models.statements.structure.laws import Law, check_weights
from bayeswf.models.statements.structure.structure import ENTRY, ROWS, Index, without_contrast
from bayeswf.models.statements.structure.vectors import Vector, Vectors, has_range, scalar_of
from bayeswf.workflow.tables.spelling import as_written, matched, meaning

MAX_LAG = 10_000  # rows; a year of hours is fewer


def respelt(expr: Expr, place: Place) -> Expr:
    """The expression with the functions of Stan and R in our spelling."""

    def ours(node: Expr) -> Expr | None:
        if not (isinstance(node, Call) and node.function in SYNONYMS):
            return None
        formals, meaning = SYNONYMS[node.function]
        given = bind_arguments(node, tuple(formals.split()), len(formals.split()), place)
        return template(meaning, {formal: respelt(value, place) for formal, value in given.items()})

    return rewrite(expr, ours)


@record
class Names:
    """`declared` gives the written index of each parameter, definition and state. With `timed`, `t` is the time.

    `mentioned` are the columns that the model names. Any of them may be compared with a label that another holds.
    """

    table: Table
    declared: Mapping[str, Index]
    categories: Mapping[str, tuple[str, ...]]
    timed: bool = False
    mentioned: frozenset[str] = frozenset()
    vectors: Vectors = field(default_factory=dict)
    picks: dict[tuple[Vector, Expr], Place] = field(default_factory=dict)  # each `mu[c]` so far, to be checked later

    def resolve(self, expr: Expr, place: Place) -> Expr:
        return rewrite(expr, lambda node: self._node(node, place))

    def law(self, law: Law, place: Place) -> Law:
        def argument(position: int, expr: Expr) -> Expr:
            if not (isinstance(expr, Call) and expr.function == "[]"):
                return self.resolve(expr, place)
            if not law.takes_list(position):
                cause = f"{law.name}() takes one number here, and {label(expr)} is a list of {len(expr.args)}."
                raise InputError(cause, place, f"Pick one, such as {label(expr.args[0])}.")
            return Call("[]", tuple(self.resolve(item, place) for item in expr.args))

        if law.parts:
            check_weights(law, place)
        args = tuple(argument(position, expr) for position, expr in enumerate(law.args))
        lower, upper = (edge and self.resolve(edge, place) for edge in (law.lower, law.upper))
        parts = tuple(self.law(part, place) for part in law.parts)
        return replace(law, args=args, parts=parts, lower=lower, upper=upper)

    def index(self, index: Index, place: Place) -> Index:
        """A declared index: columns of any kind, or numeric expressions of them, each perhaps in contrast()."""

        def item(written: Expr) -> Expr:
            inner = without_contrast(written)
            if isinstance(inner, Number | Text):
                raise InputError(
                    f"An index is a column, and {unparse(inner)} is not.",
                    place,
                    "Write name[column] for all its levels, or name[1:3] for a vector.",
                )
            if isinstance(written, Call) and written.function == ROWS and len(index) == 1:
                return self._rows(written, place)
            if isinstance(inner, Name) and inner.id not in self.declared:
                if inner.id in ("i", "j", "n") and inner.id not in self.table:
                    remedy = "Rows need no index: write mu = a + b * x. For groups, name their column: a[school]."
                    raise InputError(f"The index '{inner.id}' is not a column.", place, remedy)
                self.table.column(inner.id, place)
                return written
            return self.resolve(inner, place) if inner is written else call("contrast", self.resolve(inner, place))

        if has_range(Name("", index)):
            raise InputError("A vector takes a prior, and cannot be defined.", place, "Give each element a name.")
        return tuple(map(item, index))

    def _rows(self, index: Call, place: Place) -> Expr:
        given = bind_arguments(index, ("x", "where"), 2, place)
        if not (isinstance(column := given["x"], Name) and column.id in self.table):
            raise InputError("rows() takes a column, and a condition.", place, "Write x_true[rows(x, missing(x))].")
        return call(ROWS, self.resolve(column, place), self.resolve(given["where"], place))

    def reported(self, text: str, place: Place) -> Expr:
        """Parse and resolve text in which parameters are spelt as in the results, such as `b_Diet:Time[2]`."""
        return self.resolve(parse_expression(_quote_reported(text, self.declared, self.table), place), place)

    def _node(self, node: Expr, place: Place) -> Expr | None:
        if isinstance(node, Name) and node.id in self.vectors and self._is_computed(node.index):
            vector, position = self.vectors[node.id], self.resolve(node.index[0], place)
            self.picks.setdefault((vector, position), place)
            return vector.at(position)
        is_column = isinstance(node, Name) and not node.index and node.id in self.table
        if not is_column and (scalar := scalar_of(node, self.vectors, place)):
            return scalar
        match node:
            case Name():
                return self._name(node, place)
            case Text():
                raise InputError(
                    f"The label {unparse(node)} stands where a number is needed.",
                    place,
                    "Compare a column with it, or put a column's name in backticks.",
                )
            case Call("lag"):
                return self._lag(node, place)
            case Call("rank"):
                return self._rank(node, place)
            case Call(function) if function in SYNONYMS:
                return self.resolve(respelt(node, place), place)
            case Call(function, (Name(column, ()), Text(text)) | (Text(text), Name(column, ()))) if (
                function in COMPARISONS and self._is_dates(column)
            ):
                sides = (self._day(text, place) if isinstance(side, Text) else side for side in node.args)
                return call(function, *sides)
            case Call(function) if function in BASES:
                return self._basis(node, place)
            case Call("==" | "!=", (Name(column, ()), Text() | Number() as other)) if self._is_labels(column, other):
                text = other.value if isinstance(other, Text) else self._numbered(column, other, place)
                same = self._is(column, text, place)
                return same if node.function == "==" else call("not", same)
            case Call(function) if function != ENTRY:
                check_call(node, place, ("lag", *BASES))
        return None

    def _is_computed(self, index: Index) -> bool:
        """Whether it is a position that the model works out, as in `mu[c]`."""
        return len(index) == 1 and any(name in self.declared for name in names(index[0]))

    def _is_dates(self, name: str) -> bool:
        if name in self.declared or name not in self.table:
            return False
        column = self.table.column(name)
        return column.numbers is not None and column.text is not None

    def _day(self, text: str, place: Place) -> Number:
        try:
            moment = datetime.fromisoformat(text)
            return Number((moment - datetime(1970, 1, 1)) / timedelta(days=1))
        except (ValueError, TypeError):
            raise InputError(f'"{text}" is not a date.', place, 'Write it as "2024-03-31".') from None

    def _is_labels(self, name: str, other: Expr) -> bool:
        if name in self.declared or name not in self.table:
            return False
        column = self.table.column(name)
        if column.nominal and name in self.table.written:
            column = as_written(column, self.table.written[name])  # 1.1 beside 1.10 makes them labels alone
        return isinstance(other, Text) or column.numbers is None

    def _labels(self, name: str) -> list[str]:
        """A column's labels, declared or present. Numbers have those that they will keep if they serve as labels."""
        column = self.table.column(name)
        if name in self.table.written:
            column = as_written(column, self.table.written[name])
        return [*column.levels, *column.present]

    def _numbered(self, column: str, number: Expr, place: Place) -> str:
        """The label that is meant by a number, whose own spelling is lost once it is parsed."""
        assert isinstance(number, Number)
        spelt = list(dict.fromkeys(text for text in self._labels(column) if meaning(text) == number.value))
        if len(spelt) > 1:
            cause = f"The number {label(number)} could be the label '{spelt[0]}' or '{spelt[1]}' of '{column}'."
            raise InputError(cause, place, f'Put the label in quotes, as in "{spelt[1]}".')
        return spelt[0] if spelt else label(number)

    def _as_spelt(self, column: str, text: str) -> str:
        """The label 1 answers to "TRUE" too, and 007 to "7" where it is the only spelling of that number."""
        if text not in self.table.column(column).present:
            text = matched([text], list(dict.fromkeys(self._labels(column))), by_value=False)[0]
        spelling = self.table.column(column).spelling
        return next((spelt for value, spelt in spelling.items() if number_label(value) == text), text)

    def _is(self, column: str, text: str, place: Place) -> Expr:
        text = self._as_spelt(column, text)
        present = self.table.column(column).present
        labels = present if text in present else self._labels(column)
        others = (name for name in self.mentioned if self.table.column(name).is_factor)
        if text not in labels and not any(text in self._labels(name) for name in others):
            raise InputError(f"The column '{column}' has no label '{text}'.", place, nearest(text, labels))
        if column in self.categories:
            categories = self.categories[column]
            return call("==", Name(column), categories.index(text) if text in categories else -1)
        return call("is", Name(column), Text(text))

    def _rank(self, node: Call, place: Place) -> Expr:
        """`rank(x, "low", "high")` is 1 for the first label, 2 for the second, and undefined for any other."""
        column, labels = next(iter(node.args), None), [arg.value for arg in node.args[1:] if isinstance(arg, Text)]
        if not (isinstance(column, Name) and column.id in self.table and 0 < len(labels) == len(node.args) - 1):
            raise InputError("rank() takes a column and its labels.", place, 'Write rank(dose, "none", "low", "high").')
        return call("rank", *(self._is(column.id, text, place) for text in labels))

    def _name(self, name: Name, place: Place) -> Expr:
        if name.id in self.declared:
            return self._indexed(name, place)
        if self.timed and name.id == "t" and self.table.time:
            if "t" in self.table and self.table.time != "t":
                remedy = f"Write {quote(self.table.time)} for the time. To use the column, rename it."
                raise InputError("'t' could be the time or the column of that name.", place, remedy)
            return Name(self.table.time)
        if name.id not in self.table:
            if name.id in CONSTANTS:
                return Number(CONSTANTS[name.id])
            written = (key for key in self.declared if not (key.endswith(")") and " (" in key))  # not hidden steps
            known = [*self.vectors, *written, *self.table.columns]
            raise InputError(
                f"'{name.id}' is not a column, a parameter or a defined quantity.", place, nearest(name.id, known)
            )
        if name.index:
            raise InputError(f"The column '{name.id}' takes no index.", place, f"Write {quote(name.id)} alone.")
        if name.id not in self.categories:
            self.table.numbers(name.id, place)
        return name

    def _indexed(self, name: Name, place: Place) -> Name:
        declared = self.declared[name.id]
        if not name.index or list(map(without_contrast, name.index)) == list(map(without_contrast, declared)):
            return Name(name.id)
        if self._reads_other_columns(name.index, declared):
            return name
        labels = [
            item.value if isinstance(item, Text) else label(item)
            for item in name.index
            if isinstance(item, Text | Number) or (isinstance(item, Name) and item.id not in self.table)
        ]
        if not declared or len(labels) < len(name.index):
            remedy = f"It is {unparse(Name(name.id, declared))} everywhere"
            remedy += ", or has other plain columns in the place of those." if declared else ", without an index."
            raise InputError(f"'{unparse(name)}' is not indexed as it was declared.", place, remedy)
        for at, (item, index) in enumerate(zip(name.index, map(without_contrast, declared), strict=False)):
            if isinstance(index, Name) and index.id in self.table:
                numbered = isinstance(item, Number)
                labels[at] = self._numbered(index.id, item, place) if numbered else self._as_spelt(index.id, labels[at])
        return Name(name.id, (Text(",".join(labels)),))

    def _reads_other_columns(self, written: Index, declared: Index) -> bool:
        def is_column(item: Expr) -> bool:
            return isinstance(item, Name) and not item.index and item.id in self.table and item.id not in self.declared

        own = [without_contrast(item) for item in declared]
        return len(written) == len(own) == len(set(own)) and all(map(is_column, [*written, *own]))

    def _lag(self, node: Call, place: Place) -> Expr:
        given = bind_arguments(node, ("x", "k", "fill"), 1, place)
        if self.table.time is None:
            raise InputError("lag() needs to know the order of the rows.", place, "Name the time column in data.time.")
        steps = whole_number(given.get("k", Number(1.0)), "The number of rows in lag()", 1, MAX_LAG, place)
        fill = [self.resolve(given["fill"], place)] if "fill" in given else []
        return call("lag", self.resolve(given["x"], place), steps, *fill)

    def _basis(self, node: Call, place: Place) -> Expr:
        basis = read_basis(node, place)
        if basis.column is None:
            raise InputError(
                f"'{unparse(node)}' is {basis.width} columns, and this place takes one.",
                place,
                "Pick one with column=1, column=2, ...",
            )

        def resolved(part: Expr) -> Expr | None:
            if any(part is each for each in basis.inputs):
                return self.resolve(part, place)
            return Call("[]", part.args) if isinstance(part, Call) and part.function == "c" else None

        return rewrite(node, resolved)


def _is_whole_index(text: str, index: Index, table: Table) -> bool:
    """Whether `name[text]` means all the levels. A level called as its column is, such as treatment, means itself."""
    if bare(text) != ",".join(bare(label(without_contrast(item))) for item in index):
        return False
    return text not in table.columns or text not in table.column(text).factor[0]


def _quote_reported(text: str, declared: Mapping[str, Index], table: Table) -> str:
    """Put backticks round the declared names in `text`, and quotes round the labels that follow them."""
    plain = bare(text)
    present = sorted((name for name in declared if bare(name) in plain), key=len)
    spellings = [r"\s*".join(map(re.escape, re.findall(r"[\w.]+|\S", name))) for name in reversed(present)]
    choice = "|".join(f"({spelling})" for spelling in spellings)

    def quoted(match: re.Match[str]) -> str:
        *found, index = match.groups()
        name = next((name for name, hit in zip(reversed(present), found, strict=True) if hit), None)
        if name is None:
            return match[0]
        level = index and index.strip()
        if level and _is_whole_index(level, declared[name], table):
            return quote(name)
        if level and level.count(",") == len(declared[name]) - 1:
            level = ",".join(part.strip() for part in level.split(","))
        return quote(name) + ("" if index is None else f"[{level if level[:1] in '"\'' else unparse(Text(level))}]")

    pattern = rf"`[^`]*`|(?<![\w.])(?:{choice})(?![\w.(])(?:\[([^\]]+\]*)\])?"
    return re.sub(pattern, quoted, text) if present else text
