"""What every reader returns."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from bayeswf.arrays import Floats
from bayeswf.errors import InputError, Place, listing, nearest

PANEL_CELLS = 1 << 22
COUNTED, GRID = re.compile(r"\D*(\d{1,12})\D*"), re.compile(r"\d+(, \d+)+")


@dataclass(frozen=True)
class LogLikelihood:
    """A matrix of draws by observations that stays on disk. `panels` yields its columns, some thousands at a time.

    Draws are ordered chain by chain; `chains` is None where the file does not tell them apart. `labels` name the
    observations, and `observed` holds their values by variable, where the file has them.
    """

    file: str
    draws: int
    size: int
    panels: Callable[[], Iterator[NDArray[Any]]]
    chains: int | None = None
    labels: tuple[str, ...] = ()
    observed: dict[str, Floats] = field(default_factory=dict)
    divergences: int = 0

    @cached_property
    def identities(self) -> tuple[str, ...]:
        """The labels, unless they only count, as 0, 1, 2 or V1, V2, V3 do."""
        plain = [COUNTED.fullmatch(label) for label in self.labels]
        numbers = [int(match[1]) for match in plain if match]
        counting = any(numbers == list(range(start, start + len(plain))) for start in (0, 1))
        return () if counting or all(GRID.fullmatch(label) for label in self.labels) else self.labels


def spans(count: int, cells_each: int, multiple: int = 1) -> Iterator[slice]:
    """Cut `count` items into panels, each a whole multiple of `multiple` items."""
    step = multiple * max(1, PANEL_CELLS // max(1, cells_each * multiple))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def choose(available: Sequence[str], wanted: Sequence[str], place: Place) -> list[str]:
    """The file's variables that were asked for, or its only one."""
    if chosen := [name for name in dict.fromkeys(wanted) if name in available]:
        return chosen
    if wanted:
        raise InputError(f"there is no log-likelihood named '{wanted[0]}'.", place, nearest(wanted[0], available))
    if len(available) > 1:
        raise InputError(
            f"there are several log-likelihoods: {listing(available, 10)}.",
            place,
            "Choose with --variable NAME. Repeat it to score variables of one shape jointly, row by row.",
        )
    return list(available)
