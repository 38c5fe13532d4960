"""What a column of text means: numbers, labels or dates. Where it has two meanings, it is refused at its line."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NoReturn

import numpy as np
import pandas as pd

from bayeswf.core.arrays import Bools, Floats
from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.table import Column
from bayeswf.workflow.spec import DataSpec
from bayeswf.workflow.tables import dates, durations, spelling
from bayeswf.workflow.tables.files import Field, matching
from bayeswf.workflow.tables.sheet import MISSING_WORDS, Sheet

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


def _folded(labels: pd.Series) -> pd.Series:
    """What is left of labels without the differences that come from typing one label twice."""
    return (
        labels.str.normalize("NFKC")
        .str.lower()
        .str.replace(r"\s+", " ", regex=True)
        .str.replace(r"(.)\.$", r"\1", regex=True)
    )


def _all(cells: pd.Series, pattern: str) -> bool:
    return bool(matching(cells.iloc[:1], pattern).all() and matching(cells, pattern).all())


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


@dataclass(frozen=True)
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
        whole = _Cells(self, name, cells)
        by_value = by_value or field.storage in ("values", "durations")
        if name in self.spec.levels:
            return whole.among(self.spec.levels[name], by_value)
        known = like.present if like and like.numbers is None else ()
        filled = _Cells(self, name, cells[(cells != "") & ~cells.isin(MISSING_WORDS)])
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
            if (matching(cells, rf"[+-]?\d*[{mark}]\d+") & ~matching(cells, _thousands(mark))).any()
        }


@dataclass(frozen=True)
class _Cells:
    """Some cells of a column, indexed by their rows."""

    reader: Reader
    name: str
    text: pd.Series

    def refuse(self, where: Bools, cause: str, remedy: str) -> NoReturn:
        """Fail at the first cell that `where` marks, which stands in for the {} of `cause`."""
        at, sheet = int(np.argmax(where)), self.reader.sheet
        place = Place(sheet.file, int(sheet.lines[self.text.index[at]]), f"column {self.name}")
        raise InputError(cause.replace("{}", repr(self.text.iat[at][:40]), 1), place, remedy)

    def forbid(self, where: Bools, cause: str, remedy: str) -> None:
        if where.any():
            self.refuse(where, cause, remedy)

    def spread(self, values: np.ndarray, blank: float | np.datetime64) -> np.ndarray:
        column = np.full(len(self.reader.sheet.lines), blank)
        column[self.text.index] = values
        return column

    def recur(self) -> bool:
        """Whether these are plain numbers that recur as codes do. Measurements have nearly a value for each row."""
        return self._plain_numbers and 2 * self.text.nunique() <= len(self.text)

    def kind(self) -> Kind:
        """Numbers or dates if a fair share of the distinct cells are, so that a stray word is a fault, not a level."""
        if self.name == self.reader.spec.time and self.reader.spec.date_format:
            return "dates"
        if self._plain_numbers or self._truths:
            return "numbers"
        counts = self.text.value_counts(sort=False)
        distinct = counts.index.to_series()
        if matching(distinct, dates.DATE).mean() >= 0.5 or matching(distinct, dates.YEAR_AND_MONTH).all():
            return "dates"
        if self._durations:
            many_days = len(distinct) > _FEW_AMOUNTS and _all(distinct, r"-?\d+ days?")
            return "numbers" if many_days or matching(distinct, durations.SURE_DURATION).any() else "labels"
        numeric = matching(distinct, _NUMBER_LIKE) | matching(distinct, _TRUTH)
        return "numbers" if numeric.mean() >= _FAIR_SHARE or counts[numeric].sum() >= len(self.text) / 2 else "labels"

    @cached_property
    def _plain_numbers(self) -> bool:
        return _all(self.text, _plain("."))

    @cached_property
    def _truths(self) -> bool:
        return _all(self.text, _TRUTH)

    @cached_property
    def _durations(self) -> bool:
        return _all(self.text, durations.DURATION)

    def numbers(self) -> Floats:
        if len(self.text) and self._durations:
            codes, distinct = self.text.factorize()
            return np.array([durations.days(cell) for cell in distinct.tolist()])[codes]
        if self._truths or matching(self.text.iloc[:1], _TRUTH).any():
            self.forbid(~matching(self.text, _TRUTH), "{} stands among TRUE and FALSE, and is neither.", _MEND)
            return matching(self.text, "(?i:true)").astype(float)
        text = self.text if self._plain_numbers and self._decimal_mark == "." else self._respelt()
        values = text.astype("float64[pyarrow]").to_numpy(float) + 0.0  # adding zero turns -0 into 0
        self.forbid(~np.isfinite(values), "The number {} is too large.", "Rescale the column.")
        if (large := np.abs(values) >= 2**53).any():
            remedy = f"{_DECLARE} If it holds amounts, rescale it."
            self.forbid(large & matching(text, r"[+-]?\d+"), "{} has more digits than a number can keep.", remedy)
        if (padded := matching(text, r"0\d+")).any():
            spellings = text.groupby(values).transform("nunique").to_numpy()
            remedy = f"{_DECLARE} If it holds numbers, write them alike."
            self.forbid(padded & (spellings > 1), "{} is also written another way: one label, or two?", remedy)
        return values

    def _respelt(self) -> pd.Series:
        """The cells with a decimal point and nothing between thousands."""
        text = self.text.str.replace(_MINUS, "-", regex=False)
        self.forbid(~matching(text, _NUMBER_LIKE), "{} stands among numbers, and is not one.", _MEND)
        mark = self._decimal_mark
        other = ".,".replace(mark, "")
        sure = self.reader.spec.decimal or matching(text, rf".*\d[{other}]\d{{3}}[{mark}]\d+").any()
        grouping = _GROUPING + (other if sure else "")
        grouped = rf"[+-]?[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+(?:[{mark}]\d*)?"
        self.forbid(
            ~matching(text, f"(?:{_plain(mark)}|{grouped})"),
            f"{{}} is not a plain number with the decimal mark '{mark}'.",
            f'Setting data.decimal to "." or "," lets the other mark set off thousands. {_DECLARE}',
        )
        return text.str.replace(f"[{grouping}]", "", regex=True).str.replace(",", ".", regex=False)

    @cached_property
    def _decimal_mark(self) -> str:
        """The mark that is stated, or that this column shows, or else that the rest of the sheet shows."""
        if self.reader.spec.decimal:
            return self.reader.spec.decimal
        if self.reader.sheet.fields[self.name].storage in ("values", "durations"):
            return "."
        marked = {mark: np.asarray(self.text.str.contains(mark, regex=False), dtype=bool) for mark in ".,"}
        if (both := marked["."] & marked[","]).any():
            return max(".,", key=self.text[both].iat[0].rindex)
        mark = max(marked, key=lambda mark: marked[mark].sum())
        if marked[mark].any() and _all(self.text[marked[mark]], _thousands(mark)) and not self.reader.shows(mark):
            cause = f"In {{}} the '{mark}' could be a decimal mark or set off thousands."
            self.refuse(marked[mark], cause, 'Name the decimal mark: set data.decimal to "." or ",".')
        return mark

    def moments(self) -> dates.Moments:
        if self.text.empty:
            return np.array([], dtype="datetime64[us]")
        codes, distinct = self.text.factorize()
        zoned = matching(pd.Series(distinct), dates.ZONED)[codes]
        self.forbid(zoned != zoned[0], "{} and the first date differ in having a time zone.", "Write them alike.")
        found = dates.readings(pd.Series(distinct), self.reader.spec.date_format)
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
        absent = self.text.isin(set(MISSING_WORDS).difference(levels))
        text = _Cells(self.reader, self.name, self.text.mask(absent, "")).labels(True, levels, by_value).labels
        if (odd := ~np.isin(text, [*levels, ""])).any():
            remedy = f"{nearest(str(text[odd][0]), levels)} Mend the cell, or add the label to data.levels."
            self.refuse(odd, "{} is not among the column's labels in data.levels.", remedy)
        return Column(text=text, levels=levels)

    def labels(self, declared: bool, known: Sequence[str], by_value: bool) -> Column:
        codes, distinct = self.text.factorize()
        cause = f"{{}}... is free text: a label has at most {MAX_LABEL} characters."
        self.forbid(np.asarray(distinct.str.len() > MAX_LABEL, dtype=bool)[codes], cause, "Shorten it.")
        has_nul = np.asarray(distinct.str.contains("\0", regex=False), dtype=bool)
        self.forbid(has_nul[codes], "{} holds a NUL.", "Remove it.")
        written = [_label(cell) for cell in distinct.tolist()]
        levels = np.array(spelling.matched(written, known, by_value) if known else written, dtype=str)
        if not declared:
            self._refuse_doubtful_labels(pd.Series(levels, dtype=self.text.dtype), codes, known)
        return Column(text=levels[codes])

    def _refuse_doubtful_labels(self, levels: pd.Series, codes: np.ndarray, known: Sequence[str]) -> None:
        remedy = "If it is missing, empty the cell. If it is a label, list the column under data.categorical."
        absent = levels.isin({*MISSING_WORDS, "None"}.difference(known)).to_numpy(bool)
        self.forbid(absent[codes], "{} could be a label or a missing value.", remedy)
        met = pd.concat([pd.Series(known, dtype=levels.dtype), levels], ignore_index=True)
        variant = (_folded(met).duplicated() & ~met.duplicated()).to_numpy(bool)[len(known) :]
        self.forbid(variant[codes], "{} differs from another label only in case, spacing or a full stop.", _ALIKE)
        amounts = levels[levels != ""]
        if len(amounts) and not known and matching(amounts, _AMOUNT).all():
            units = set(amounts.str.replace(r"[-+()\d., ]", "", regex=True))
            if len(units) == 1 and (len(amounts) > _FEW_AMOUNTS or units & set("%$€£¥")) and units != {""}:
                remedy = f"Leave only the number in each cell. {_DECLARE}"
                self.refuse((levels != "").to_numpy(bool)[codes], "{} is a number with a unit.", remedy)
