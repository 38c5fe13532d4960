"""What a column of text means: numbers, labels or dates. Where it has two meanings, it is refused at its line."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np

from bayeswf.core.arrays import Bools, Floats, Ints
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.core.table import Column
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables import dates, durations, spelling
from bayeswf.workflow.tables.files import Field
from bayeswf.workflow.tables.sheet import MISSING_WORDS, Sheet
from bayeswf.workflow.tables.texts import Texts

type Kind = Literal["numbers", "labels", "dates"]

MAX_LABEL = 200  # characters; a column gives each of its labels the room of the longest
_FEW_AMOUNTS = 5  # so many amounts with a unit, such as "10 mg", may be the arms of a trial; more are measurements
_FAIR_SHARE = 0.2  # of the distinct cells: with so many numbers, a word among them is a slip and not a level

_GROUPING = " '\u2019\xa0\u202f"
_MINUS = "\u2212"
_NUMBER_LIKE = rf"[-+{_MINUS}]?[.,]?\d(?:[\d.,]|[{_GROUPING}]\d{{3}})*(?:[eE][+-]?\d+)?"
_AMOUNT = r"[-+(]?[$€£¥]? ?-?\d[\d.,]* ?[^\d]{0,12}"
_DECLARE = "If the column holds labels, list it under data.categorical."
_MEND = f"Mend the cell, or empty it if the value is missing. {_DECLARE}"
_ALIKE = "Spell them alike. If they do differ, list the column under data.categorical."
_TRUTH = "(?i:true|false)"


def _plain(mark: str) -> str:
    return rf"[+-]?(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][+-]?\d+)?"


def _thousands(mark: str) -> str:
    """A number whose mark could as well set off its thousands: 1,234."""
    return rf"[-+{_MINUS}]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"


def _folded(label: str) -> str:
    """What is left of a label without the differences that come from typing it twice."""
    folded = " ".join(unicodedata.normalize("NFKC", label).lower().split())
    return folded.removesuffix(".") or folded


def _repeats(texts: Texts) -> Bools:
    """Which cells equal an earlier one."""
    codes, _ = texts.factorize()
    return np.unique(codes, return_index=True)[1][codes] < np.arange(len(codes))


def _kind_of(column: Column) -> Kind:
    if column.numbers is None:
        return "labels"
    return "numbers" if column.text is None else "dates"


def _label(cell: str) -> str:
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell.replace("\xa0", " "))


def _in_declared_order(column: Column, field: Field) -> Column:
    """R sorts a factor's labels unasked, pandas does so by code point, and Arrow lists them as it meets them."""
    levels = tuple(dict.fromkeys(_label(level) for level in field.levels if level))
    if field.ordered or not levels:
        return Column(text=column.text, levels=levels)
    if levels == column.present:
        return column
    merely_sorted = levels in (Column(text=np.array(levels, dtype=str)).present, tuple(sorted(levels)))
    return Column(text=column.text, levels=levels, incidental=merely_sorted or field.as_met)


@record
class Reader:
    """Reads the columns of one sheet."""

    sheet: Sheet
    spec: DataSpec

    def column(self, name: str, like: Column | None = None, by_value: bool = False) -> Column:
        """The column as the kind that its type or its cells show, or as a continuation of another file's.

        `by_value` lets a number stand for the label of `like` that spells it otherwise, as 7 for 007.
        """
        if name in self.sheet.faults:
            raise self.sheet.faults[name]
        cells, field = self.sheet.cells[name], self.sheet.fields[name]
        whole = _Cells(self, name, cells, np.arange(len(cells)))
        by_value = by_value or field.storage in ("values", "durations")
        if name in self.spec.levels:
            return whole.among(self.spec.levels[name], by_value)
        known = like.present if like and like.numbers is None else ()
        rows = np.flatnonzero(~cells.among(["", *MISSING_WORDS]))
        filled = _Cells(self, name, cells.take(rows), rows)
        if name in self.spec.categorical or (like is None and field.categorical and name != self.spec.time):
            return _in_declared_order(whole.labels(True, known, by_value), field)
        stored_as_codes = like is None and field.storage == "strings" and name != self.spec.time and filled.recur()
        kind = _kind_of(like) if like else filled.kind()
        if kind == "labels":
            return whole.labels(field.categorical, known, by_value)
        if kind == "dates":
            return dates.date_column(filled.spread(filled.moments(), np.datetime64("NaT", "us")))
        try:
            return Column(filled.spread(filled.numbers(), np.nan), nominal=stored_as_codes)
        except InputError:
            if stored_as_codes:
                return whole.labels(False, known, by_value)
            raise

    def shows(self, mark: str) -> bool:
        """Whether the sheet as a whole leaves no doubt that this is its decimal mark."""
        if mark == "." and self.sheet.separator != ";":
            return "," not in self._decimal_marks
        return self._decimal_marks == {mark}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell of the sheet uses in a way that can only be decimal."""
        return {
            mark
            for mark in ".,"
            for cells in self.sheet.cells.values()
            if (cells.matching(rf"[+-]?\d*[{mark}]\d+") & ~cells.matching(_thousands(mark))).any()
        }


@record
class _Cells:
    """Some cells of a column, and their rows."""

    reader: Reader
    name: str
    text: Texts
    rows: Ints

    def refuse(self, where: Bools, cause: str, remedy: str) -> NoReturn:
        """Fail at the first cell that `where` marks, which stands in for the {} of `cause`."""
        at, sheet = int(np.argmax(where)), self.reader.sheet
        place = Place(sheet.file, int(sheet.lines[self.rows[at]]), f"column {self.name}")
        raise InputError(cause.replace("{}", repr(self.text[at][:40]), 1), place, remedy)

    def forbid(self, where: Bools, cause: str, remedy: str) -> None:
        if where.any():
            self.refuse(where, cause, remedy)

    def spread(self, values: np.ndarray, blank: float | np.datetime64) -> np.ndarray:
        column = np.full(len(self.reader.sheet.lines), blank)
        column[self.rows] = values
        return column

    def recur(self) -> bool:
        """Whether these are plain numbers that recur as codes do. Measurements have nearly a value for each row."""
        return self._plain_numbers and 2 * len(self.text.distinct()) <= len(self.text)

    def kind(self) -> Kind:
        """Numbers or dates if a fair share of the distinct cells are, so that a stray word is a fault, not a level."""
        if self.name == self.reader.spec.time and self.reader.spec.date_format:
            return "dates"
        if self._plain_numbers or self._truths:
            return "numbers"
        codes, distinct = self.text.factorize()
        if distinct.matching(dates.DATE).mean() >= 0.5 or distinct.matching(dates.YEAR_AND_MONTH).all():
            return "dates"
        if self._durations:
            many_days = len(distinct) > _FEW_AMOUNTS and distinct.all_match(r"-?\d+ days?")
            return "numbers" if many_days or distinct.matching(durations.SURE_DURATION).any() else "labels"
        numeric = distinct.matching(_NUMBER_LIKE) | distinct.matching(_TRUTH)
        return "numbers" if numeric.mean() >= _FAIR_SHARE or numeric[codes].mean() >= 0.5 else "labels"

    @cached_property
    def _plain_numbers(self) -> bool:
        return self.text.all_match(_plain("."))

    @cached_property
    def _truths(self) -> bool:
        return self.text.all_match(_TRUTH)

    @cached_property
    def _durations(self) -> bool:
        return self.text.all_match(durations.DURATION)

    def numbers(self) -> Floats:
        if len(self.text) and self._durations:
            codes, distinct = self.text.factorize()
            return np.array([durations.days(cell) for cell in distinct.tolist()])[codes]
        if self._truths or self.text.first().matching(_TRUTH).any():
            self.forbid(~self.text.matching(_TRUTH), "{} stands among TRUE and FALSE, and is neither.", _MEND)
            return self.text.matching("(?i:true)").astype(float)
        text = self.text if self._plain_numbers and self._decimal_mark == "." else self._respelt()
        values = text.numbers() + 0.0  # adding zero turns -0 into 0
        self.forbid(~np.isfinite(values), "The number {} is too large.", "Rescale the column.")
        if (large := np.abs(values) >= 2**53).any():
            remedy = f"{_DECLARE} If it holds amounts, rescale it."
            self.forbid(large & text.matching(r"[+-]?\d+"), "{} has more digits than a number can keep.", remedy)
        if (padded := text.matching(r"0\d+")).any():
            same_value = np.unique(values, return_inverse=True)[1]
            spellings = np.bincount(same_value, ~_repeats(text))[same_value]
            remedy = f"{_DECLARE} If it holds numbers, write them alike."
            self.forbid(padded & (spellings > 1), "{} is also written another way: one label, or two?", remedy)
        return values

    def _respelt(self) -> Texts:
        """The cells with a decimal point and nothing between thousands."""
        text = self.text.replaced(_MINUS, "-")
        self.forbid(~text.matching(_NUMBER_LIKE), "{} stands among numbers, and is not one.", _MEND)
        mark = self._decimal_mark
        other = ".,".replace(mark, "")
        sure = self.reader.spec.decimal or text.matching(rf".*\d[{other}]\d{{3}}[{mark}]\d+").any()
        grouping = _GROUPING + (other if sure else "")
        grouped = rf"[+-]?[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+(?:[{mark}]\d*)?"
        self.forbid(
            ~text.matching(f"(?:{_plain(mark)}|{grouped})"),
            f"{{}} is not a plain number with the decimal mark '{mark}'.",
            f'Setting data.decimal to "." or "," lets the other mark set off thousands. {_DECLARE}',
        )
        return text.replaced(f"[{grouping}]", "").replaced(",", ".")

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that is stated, or that this column shows, or else that the rest of the sheet shows."""
        if self.reader.spec.decimal:
            return self.reader.spec.decimal
        if self.reader.sheet.fields[self.name].storage in ("values", "durations"):
            return "."
        marked = {mark: self.text.containing(mark) for mark in ".,"}
        if (both := marked["."] & marked[","]).any():
            return max(".,", key=self.text[int(both.argmax())].rindex)
        mark = max(marked, key=lambda mark: marked[mark].sum())
        with_mark = self.text.take(np.flatnonzero(marked[mark]))
        if len(with_mark) and with_mark.all_match(_thousands(mark)) and not self.reader.shows(mark):
            cause = f"In {{}} the '{mark}' could be a decimal mark or set off thousands."
            self.refuse(marked[mark], cause, 'Name the decimal mark: set data.decimal to "." or ",".')
        return mark

    def moments(self) -> dates.Moments:
        if not len(self.text):
            return np.array([], dtype="datetime64[us]")
        codes, distinct = self.text.factorize()
        zoned = distinct.matching(dates.ZONED)[codes]
        self.forbid(zoned != zoned[0], "{} and the first date differ in having a time zone.", "Write them alike.")
        found = dates.readings(distinct.tolist(), self.reader.spec.date_format)
        ranked = sorted(found, key=lambda form: np.isnat(found[form]).sum())
        remedy = f"Write dates as 2024-03-31, or state data.date_format, such as '%d/%m/%y'. {_DECLARE}"
        unread = np.isnat(found[ranked[0]])[codes] if ranked else np.ones(len(codes), dtype=bool)
        self.forbid(unread, "{} is not a date that can be read without doubt.", remedy)
        for other in ranked[1:]:
            if not np.isnat(found[other]).any():
                remedy = f"Set data.date_format to '{ranked[0]}' or '{other}'."
                self.forbid((found[other] != found[ranked[0]])[codes], "{} could be day-first or month-first.", remedy)
        return found[ranked[0]][codes]

    def among(self, declared: Sequence[str], by_value: bool) -> Column:
        """Labels that data.levels lists. A word for a missing value is one, unless it is listed."""
        levels = tuple(_label(level.strip()) for level in declared)
        absent = self.text.among(set(MISSING_WORDS).difference(levels))
        text = replace(self, text=self.text.emptied(absent)).labels(True, levels, by_value).labels
        if (odd := ~np.isin(text, [*levels, ""])).any():
            remedy = f"{nearest(str(text[odd][0]), levels)} Mend the cell, or add the label to data.levels."
            self.refuse(odd, "{} is not among the column's labels in data.levels.", remedy)
        return Column(text=text, levels=levels)

    def labels(self, declared: bool, known: Sequence[str], by_value: bool) -> Column:
        codes, distinct = self.text.factorize()
        cause = f"{{}}... is free text: a label has at most {MAX_LABEL} characters."
        self.forbid((distinct.lengths() > MAX_LABEL)[codes], cause, "Shorten it.")
        self.forbid(distinct.containing("\0")[codes], "{} holds a NUL.", "Remove it.")
        written = [_label(cell) for cell in distinct.tolist()]
        levels = np.array(spelling.matched(written, known, by_value) if known else written, dtype=str)
        if not declared:
            self._refuse_doubtful_labels(Texts.of(levels.tolist()), codes, known)
        return Column(text=levels[codes])

    def _refuse_doubtful_labels(self, levels: Texts, codes: np.ndarray, known: Sequence[str]) -> None:
        remedy = "If it is missing, empty the cell. If it is a label, list the column under data.categorical."
        absent = levels.among({*MISSING_WORDS, "None"}.difference(known))
        self.forbid(absent[codes], "{} could be a label or a missing value.", remedy)
        met = Texts.joined([Texts.of(known), levels])
        variant = (_repeats(Texts.of(map(_folded, met.tolist()))) & ~_repeats(met))[len(known) :]
        self.forbid(variant[codes], "{} differs from another label only in case, spacing or a full stop.", _ALIKE)
        amounts = levels.take(np.flatnonzero(levels.filled()))
        if len(amounts) and not known and amounts.matching(_AMOUNT).all():
            units = set(amounts.replaced(r"[-+()\d., ]", "").tolist())
            if len(units) == 1 and (len(amounts) > _FEW_AMOUNTS or units & set("%$€£¥")) and units != {""}:
                remedy = f"Leave only the number in each cell. {_DECLARE}"
                self.refuse(levels.filled()[codes], "{} is a number with a unit.", remedy)
