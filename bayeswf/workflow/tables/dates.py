"""Dates and times as people write them. A spelling that has two readings gives both, and the caller refuses it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.table import Column

type Moments = NDArray[np.datetime64]

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?",
    rf"{_MONTH}[- ](?:\d\d?,? )?\d{{4}}",
)
DATE = rf"(?:{'|'.join(_DAYS)})(?:[T ]\d\d?:\d\d.*)?"
YEAR_AND_MONTH = r"\d{4}-(?:0[1-9]|1[0-2])"
ZONED = r".*\d:\d\d(?::[\d.]+)? ?(?:Z|[+-]\d\d(?::?\d\d)?)"

_NUMERIC = [
    mark.join(order) for mark in "/.-" for order in (("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
]
_WORDED = [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d-%b-%Y", "%b %d %Y", "%b %d, %Y", "%b %Y", "%b-%Y")
    for month in ("%b", "%B")
]
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def readings(cells: Sequence[str], stated: str | None) -> dict[str, Moments]:
    """By each format that fits the first cell, the cells' moments in UTC; NaT for a cell that it does not fit."""
    import pandas as pd

    first = cells[0]
    if stated and _fits(first, stated):
        formats = [stated]
    elif first[:4].isdigit() and first[4:5] == "-":
        formats = ["ISO8601"]
    elif stated:
        formats = []
    else:
        formats = [day + clock for day, clock in product(_NUMERIC + _WORDED, _CLOCKS) if _fits(first, day + clock)]
    parsed = {form: pd.to_datetime(pd.Series(cells), format=form, errors="coerce", utc=True) for form in formats}
    return {form: moments.dt.tz_localize(None).to_numpy("datetime64[us]") for form, moments in parsed.items()}


def _fits(cell: str, form: str) -> bool:
    with suppress(ValueError, re.error):
        return bool(datetime.strptime(cell, form))
    return False


def date_column(moments: Moments) -> Column:
    """Days since 1970, and ISO text with no more of the clock than each moment needs."""
    days = (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    distinct, codes = np.unique(moments, return_inverse=True)
    text = np.where(np.isnat(distinct), "", np.datetime_as_string(distinct, unit="auto"))
    return Column(days, text.astype(f"U{np.strings.str_len(text).max(initial=1)}")[codes])
