"""A record behaves as the frozen dataclass with the same fields does."""

from dataclasses import dataclass, field, replace
from itertools import product

import pytest

from bayeswf.core.records import record


def family(decorator):
    @decorator
    class Point:
        x: int
        label: str = field(default="", compare=False, repr=False)

    @decorator
    class Deeper(Point):
        z: int = 0

    return [Point(1), Point(1, "other"), Point(2), Deeper(1), Deeper(1, z=1), replace(Deeper(1, z=1), z=0)]


@pytest.mark.parametrize("eq", [True, False])
def test_records_compare_hash_and_print_as_frozen_dataclasses_do(eq):
    ours, theirs = family(record(eq=eq)), family(dataclass(frozen=True, eq=eq))
    assert [a == b for a, b in product(ours, ours)] == [a == b for a, b in product(theirs, theirs)]
    assert len(set(ours)) == len(set(theirs))
    assert list(map(repr, ours)) == list(map(repr, theirs))
