"""Lengths of time as pandas, Python and spreadsheets write them, in days."""

import re

SECONDS_IN_A_DAY = 86_400  # dates and durations are both kept in days

_CLOCK = r"\d{1,9}:[0-5]\d:[0-5]\d(?:\.\d+)?"
DURATION = rf"-?\d{{1,9}} days?(?:,? \+?{_CLOCK})?|-?{_CLOCK}"
# "7 days" may name an arm of a trial, and "09:30:00" a time of day. These can only be lengths of time.
SURE_DURATION = rf"-?\d+ days?,? \+?{_CLOCK}|-?(?:2[4-9]|[3-9]\d|[1-9]\d\d+):.*"

_PARTS = re.compile(r"(?:(-?\d+) days?,? ?)?(?:([-+]?)(\d+):(\d+):([\d.]+))?")


def days(cell: str) -> float:
    """Of a cell that matches `DURATION`. In "-1 days +23:00:00" the sign is that of the days alone."""
    parts = _PARTS.fullmatch(cell)
    assert parts is not None
    whole_days, sign, hours, minutes, seconds = parts.groups("0")
    clock = float(hours) * 3600 + float(minutes) * 60 + float(seconds)
    return (float(whole_days) * SECONDS_IN_A_DAY + (-clock if sign == "-" else clock)) / SECONDS_IN_A_DAY
