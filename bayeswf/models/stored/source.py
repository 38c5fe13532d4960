"""What every reader returns."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from itertools import accumulate, permutations, product
from math import prod
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bayeswf.core.arrays import MEMO_CELLS, PANEL_CELLS, Floats
from bayeswf.core.errors import InputError, Place, listing, nearest
from bayeswf.core.records import record

COUNTED = re.compile(r"\D*(\d{1,12})\D*")  # V12
INDICES = re.compile(r"\d+(, \d+)+")  # 3, 12
ELEMENT = re.compile(r"([^\W\d]\w*)((?:\.\d{1,12})+|\[\d{1,12}(?:, ?\d{1,12})*\])")
LOG_LIK_NAMES = ("log_lik", "loglik")
KINDS = "compare reads run folders, results.json, ArviZ's .nc and zarr, Stan's .csv, and matrices as .npy or .csv."
LAYOUT = "A matrix has a row for each draw and a column for each observation."
JOINTLY = " Repeat it to score variables of one shape jointly, row by row."
REPLICATE = re.compile(r"y_?(rep|pred)", re.IGNORECASE)
FEWEST_DRAWS = 100  # with fewer, the tail of the importance weights is too short to fit

type Named = dict[str, Floats]


def no_parameters() -> tuple[Named, Named]:
    return {}, {}


@record
class LogLikelihood:
    """A matrix of draws by observations that stays on disk. `panels` yields its columns, some thousands at a time.

    Draws are ordered chain by chain; `chains` is None where the file does not tell them apart. The observations
    form an array of `shape`, and come with its last index fastest. `dimensions` name its axes, `coordinates` label
    each axis, and `observed` holds their values by variable, where the file has these. The matrix is the sum of the
    file's `variables`, and `passed_over` are its others. `parameters` reads the draws of each other scalar by name,
    and the sampler's `lp` and `diverging` where the file has them.
    """

    file: str
    draws: int
    shape: tuple[int, ...]
    panels: Callable[[], Iterator[NDArray[Any]]]
    chains: int | None = None
    coordinates: tuple[tuple[str, ...], ...] = ()
    observed: dict[str, Floats] = field(default_factory=dict)
    divergences: int = 0
    dimensions: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    passed_over: tuple[str, ...] = ()
    parameters: Callable[[], tuple[Named, Named]] = no_parameters

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(", ".join, product(*self.coordinates))) if self.coordinates else ()

    @cached_property
    def identities(self) -> tuple[str, ...]:
        """The labels, unless they only count, as 0, 1, 2 or V1, V2, V3 do."""
        plain = [COUNTED.fullmatch(label) for label in self.labels]
        numbers = [int(match[1]) for match in plain if match]
        counting = any(numbers == list(range(start, start + len(plain))) for start in (0, 1))
        return () if counting or all(INDICES.fullmatch(label) for label in self.labels) else self.labels


def check_size(fit: LogLikelihood) -> None:
    if fit.draws < FEWEST_DRAWS or not fit.size:
        cause = f"this has {fit.draws} draws of {fit.size} observations; a score needs {FEWEST_DRAWS} draws or more."
        raise InputError(cause, Place(fit.file), LAYOUT)


def reported(sizes: Mapping[str, int], scored: Sequence[str], draws: int) -> list[str]:
    """Those of a file's variables that are neither log-likelihoods nor replicates, less the largest if memory is short.

    Their number of elements does not tell them apart: the eight schools have an effect for each observation.
    """
    others = [name for name in sizes if name not in scored and not name.startswith(LOG_LIK_NAMES)]
    others = [name for name in others if not REPLICATE.fullmatch(name)]
    smallest_first = sorted(others, key=sizes.__getitem__)
    totals = accumulate(sizes[name] * draws for name in smallest_first)
    kept = {name for name, total in zip(smallest_first, totals, strict=True) if total <= MEMO_CELLS}
    return [name for name in others if name in kept]


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def spans(count: int, cells_each: int, multiple: int = 1) -> Iterator[slice]:
    """Cut `count` items into panels, each a whole multiple of `multiple` items."""
    step = multiple * max(1, PANEL_CELLS // max(1, cells_each * multiple))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@record
class Elements:
    """The columns of a table that hold one array, with the last index fastest, whatever their order in the table."""

    columns: tuple[int, ...]
    shape: tuple[int, ...]


def arrays_among(columns: Sequence[str]) -> dict[str, Elements]:
    """The arrays whose elements are named as in `log_lik.2.1` or `log_lik[2,1]`. One with gaps counts as a vector."""
    found: dict[str, dict[tuple[int, ...], int]] = {}
    for at, name in enumerate(columns):
        if element := ELEMENT.fullmatch(name):
            index = tuple(map(int, re.findall(r"\d+", element[2])))
            found.setdefault(element[1], {})[index] = at
    arrays = {}
    for name, places in found.items():
        shape = tuple(len(set(along)) for along in zip(*places, strict=False))
        in_order = tuple(places[index] for index in sorted(places))
        arrays[name] = Elements(in_order, shape if prod(shape) == len(places) else (len(places),))
    return arrays


def choose(available: Sequence[str], likely: Sequence[str], wanted: Sequence[str], place: Place) -> list[str]:
    """The file's variables that were asked for, or else the only one that is `likely` to be a log-likelihood.

    A name may be meant for another file, so the caller checks the choices of all files together.
    """
    if chosen := [name for name in dict.fromkeys(wanted) if name in available]:
        return chosen
    if len(likely) == 1:
        return list(likely)
    if wanted:
        raise InputError(f"there is no log-likelihood named '{wanted[0]}'.", place, nearest(wanted[0], available))
    raise InputError(
        f"there are several log-likelihoods: {listing(likely, 10)}.",
        place,
        f"Choose with --variable NAME.{JOINTLY}",
    )


def check_choices(fits: Sequence[LogLikelihood], wanted: Sequence[str]) -> None:
    """Refuse a name that no file has, and choices by which two files would score different things."""
    known = [name for fit in fits for name in (*fit.variables, *fit.passed_over)]
    for name in wanted:
        if name not in known:
            remedy = nearest(name, known) or "Runs and bare matrices have no variables to choose among."
            raise InputError(f"No file has a log-likelihood named '{name}'.", remedy=remedy)
    for fit, other in permutations(fits, 2):
        own, theirs = set(fit.variables), set(other.variables)
        is_a_part = bool(own) and own < theirs
        chose_otherwise = bool(theirs - own) and not own.isdisjoint(other.passed_over)
        if is_a_part or chose_otherwise:
            cause = f"this scores {listing(fit.variables)}, but {other.file} scores {listing(other.variables)}."
            raise InputError(cause, Place(fit.file), "Choose with --variable what both files hold.")
