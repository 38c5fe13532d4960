"""When two spellings are one label: TRUE and true are, 308 and 308.0 are, and the plots 1.1 and 1.10 are not."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np

from bayeswf.core.table import Column, Written, number_label
from bayeswf.workflow.tables import durations

_DIGITS = re.compile(r"-?\d+(?:[.,]\d+)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_ZERO_FRACTION = re.compile(r"[.,]0+$")
_TRUTHS = {"true": 1.0, "false": 0.0}


def meaning(label: str) -> float | datetime | None:
    """The value that a label spells, if any: a number, a truth or a duration as a number, or a moment."""
    if _NUMBER.fullmatch(label):
        return float(label.replace(",", "."))
    if re.fullmatch(durations.DURATION, label):
        return durations.days(label)
    if re.match(r"\d{4}-\d\d-\d\d", label):
        with suppress(ValueError):
            return datetime.fromisoformat(label)
    return _TRUTHS.get(label.lower())


def _code(label: str) -> str:
    """What tells apart two labels that spell one number. Programs write whole numbers as 308.0, and marks vary."""
    return _ZERO_FRACTION.sub("", label).replace(",", ".")


def _are_two_codes(first: str, second: str) -> bool:
    return bool(_NUMBER.fullmatch(first) and _NUMBER.fullmatch(second)) and _code(first) != _code(second)


def matched(labels: Sequence[str], known: Sequence[str], by_value: bool) -> list[str]:
    """Each label, or the one known label that is another spelling of it.

    Only `by_value` do 7 and 007, or 1.1 and 1.10, match, and then not if `labels` holds both.
    """
    present, unknown = set(labels), set(labels).difference(known)
    values = {label: value for label in unknown if (value := meaning(label)) is not None}
    if not values:
        return list(labels)
    spellings: dict[object, list[str]] = {}
    for label in known:
        spellings.setdefault(meaning(label), []).append(label)

    def match(label: str) -> str:
        equal = spellings.get(values[label], [])
        alike = [other for other in equal if not _are_two_codes(label, other)]
        if len(alike) == 1:
            return alike[0]
        return equal[0] if by_value and len(equal) == 1 and equal[0] not in present else label

    return [match(label) if label in values else label for label in labels]


def as_written(column: Column, cells: Written) -> Column:
    """Numbers that serve as labels, under the spellings in their cells. If a value has two, they are labels alone."""
    assert column.numbers is not None
    codes, distinct = cells.factorize()
    values = column.numbers[np.unique(codes, return_index=True)[1]].tolist()
    labels = []
    spelling: dict[float, str] = {}
    by_code: dict[str, str] = {}
    for cell, value in zip(distinct.tolist(), values, strict=True):
        if np.isnan(value):
            labels.append("")
            continue
        plain = _DIGITS.fullmatch(cell) and meaning(cell) == value
        label = cell.replace(",", ".") if plain else number_label(value)
        if not column.nominal:
            label = by_code.setdefault(_code(label), label.removesuffix(".0"))
        labels.append(label)
        spelling[value] = label
    if len(set(labels) - {""}) > len(spelling):
        return Column(text=np.array(labels, dtype=str)[codes])
    unusual = {value: label for value, label in spelling.items() if label != number_label(value)}
    return Column(column.numbers, spelling=unusual, nominal=column.nominal)
