"""ArviZ's netCDF files and zarr stores. Those of 0.x and 1.x have one layout."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held, Source
from bayeswf.models.stored.groups import StoredArray, StoredGroup, open_groups
from bayeswf.models.stored.source import LOG_LIK_NAMES, LogLikelihood, Named, choose, is_zarr, reported, spans

NO_LOG_LIKELIHOOD = (
    "In PyMC, call pm.compute_log_likelihood(idata) before saving; in Bambi, model.compute_log_likelihood(idata). "
    "For a fit of bayeswf's own, give the run folder."
)


def read(path: Source, variables: Sequence[str]) -> LogLikelihood:
    """A Stan fit that was converted with no word about its `log_lik` has it among the posterior's variables."""
    for home in ("log_likelihood", "posterior"):
        with _opened(path, home, "observed_data", "sample_stats") as groups:
            arrays = groups[home].arrays if home in groups else {}
            drawn = [name for name, array in arrays.items() if {"chain", "draw"} <= set(array.dimensions)]
            likely = drawn
            if home == "posterior":
                drawn = [name for name in drawn if len(arrays[name].shape) > 2]
                likely = [name for name in drawn if name.startswith(LOG_LIK_NAMES)]
            if likely or set(drawn) & set(variables):
                names = choose(drawn, likely, variables, Place(str(path)))
                return _describe(path, groups, home, names, [name for name in drawn if name not in names])
    raise InputError("this file has no log_likelihood group with draws in it.", Place(str(path)), NO_LOG_LIKELIHOOD)


@contextmanager
def _opened(path: Source, *names: str) -> Iterator[dict[str, StoredGroup]]:
    try:
        with open_groups(path, names) as groups:
            yield groups
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:  # each codec fails in its own way
        if isinstance(path, Held) or (isinstance(error, OSError) and error.errno):
            raise
        kind = "zarr store" if is_zarr(path) else "netCDF-4 file"
        cause = f"this is not a {kind} that xarray can decode, or is cut short ({error})."
        raise InputError(cause, Place(str(path)), "Save it again with ArviZ.") from None


def _describe(
    path: Source, groups: Mapping[str, StoredGroup], home: str, names: Sequence[str], others: Sequence[str]
) -> LogLikelihood:
    group = groups[home]
    first = group.arrays[names[0]]
    dimensions = [first.dimensions[axis] for axis in _axes(first)[2:]]
    chains, draws, *shape = _shape(first, dimensions)
    if any(_shape(group.arrays[name], dimensions) != [chains, draws, *shape] for name in names):
        cause = f"{' and '.join(names)} differ in shape, so they cannot be scored row by row."
        raise InputError(cause, Place(str(path)))
    coordinates = {name: _text(group.arrays[name][...]) for name in dimensions if name in group.arrays}
    labels = (  # an axis with no coordinate counts from 0, as in xarray
        tuple(coordinates.get(name) or map(str, range(length))) for name, length in zip(dimensions, shape, strict=True)
    )
    own = group.attrs.get("inference_library") == "bayeswf"  # line numbers identify nothing
    observed = {name: _observed(groups.get("observed_data"), name, dimensions, coordinates) for name in names}
    stats = groups["sample_stats"].arrays if "sample_stats" in groups else {}
    return LogLikelihood(
        str(path),
        chains * draws,
        tuple(shape),
        partial(_panels, path, home, names, dimensions),
        chains,
        tuple(labels) if coordinates and not own else (),
        {name: values for name, values in observed.items() if values is not None and len(values) == prod(shape)},
        int(np.nansum(stats["diverging"][...])) if "diverging" in stats else 0,
        tuple(dimensions),
        tuple(names),
        tuple(others),
        partial(_parameters, path, names if home == "posterior" else (), chains, draws),
    )


def _parameters(path: Source, scored: Sequence[str], chains: int, draws: int) -> tuple[Named, Named]:
    """A group that was thinned apart from the log-likelihood holds other draws, and is passed over."""

    def drawn(group: StoredGroup | None) -> dict[str, StoredArray]:
        arrays = group.arrays if group else {}
        by_draw = {name: array for name, array in arrays.items() if {"chain", "draw"} <= set(array.dimensions)}
        return {name: array for name, array in by_draw.items() if _shape(array, ())[:2] == [chains, draws]}

    with _opened(path, "posterior", "sample_stats") as groups:
        arrays, values = drawn(groups.get("posterior")), dict[str, Floats]()
        sizes = {name: prod(_shape(array, ())[2:]) for name, array in arrays.items()}
        for name in reported({name: size for name, size in sizes.items() if size}, scored, chains * draws):
            values |= _elements(name, groups["posterior"])
        stats = drawn(groups.get("sample_stats"))
        return values, {
            name: _panel(stats[name], (), slice(None))[:, 0] for name in ("lp", "diverging") if name in stats
        }


def _elements(name: str, group: StoredGroup) -> Named:
    """Each element's draws, named by its coordinates as ArviZ's summary does."""
    array, labels = group.arrays[name], []
    for axis in _axes(array)[2:]:
        dimension, counting = array.dimensions[axis], list(map(str, range(array.shape[axis])))
        own = _text(group.arrays[dimension][...]) if dimension in group.arrays else counting
        labels.append(own if len(set(own)) == len(own) else counting)
    names = [f"{name}[{','.join(index)}]" for index in product(*labels)] if labels else [name]
    panel = _panel(array, (), slice(None))
    if panel.dtype.kind not in "biuf":
        return {}
    return dict(zip(names, np.ascontiguousarray(panel.T, dtype=np.float64), strict=True))


def _axes(array: StoredArray, dimensions: Sequence[str] = ()) -> list[int]:
    """The axes of chain and draw, then those of the observations: in the order of `dimensions`, if it has them."""
    own = [name for name in array.dimensions if name not in ("chain", "draw")]
    order = dimensions if set(own) == set(dimensions) else own
    return [array.dimensions.index(name) for name in ("chain", "draw", *order)]


def _shape(array: StoredArray, dimensions: Sequence[str]) -> list[int]:
    return [array.shape[axis] for axis in _axes(array, dimensions)]


def _text(values: NDArray[Any]) -> list[str]:
    """A coordinate's labels, spelt the same whatever type, unit or epoch it was stored in."""
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, unit="auto").tolist()
    if values.dtype.kind == "m":
        return [f"{days} days" for days in _text(values / np.timedelta64(1, "D"))]
    if values.dtype.kind == "f":
        return [label.removesuffix(".0") for label in values.astype(str).tolist()]
    return [label.decode(errors="replace") if isinstance(label, bytes) else str(label) for label in values.tolist()]


def _observed(
    group: StoredGroup | None, name: str, dimensions: Sequence[str], coordinates: Mapping[str, list[str]]
) -> Floats | None:
    """The variable's data in the order of the log-likelihood, if they are numbers that can be lined up with it."""
    if group is None or name not in group.arrays:
        return None
    own, values = group.arrays[name].dimensions, group.arrays[name][...]
    if values.dtype.kind not in "biuf":
        return None
    for axis, dimension in enumerate(own):
        wanted = coordinates.get(dimension)
        labels = _text(group.arrays[dimension][...]) if wanted and dimension in group.arrays else wanted
        if wanted and labels and labels != wanted:
            positions = {label: at for at, label in enumerate(labels)}
            if len(positions) < len(labels) or not positions.keys() >= set(wanted):
                return None
            values = values.take([positions[label] for label in wanted], axis)
    if set(own) == set(dimensions):
        values = values.transpose([own.index(dimension) for dimension in dimensions])
    if values.dtype == np.float32:
        values = values.astype(str)  # 0.1, not 0.10000000149
    return values.astype(float).ravel()


def _panels(path: Source, home: str, names: Sequence[str], dimensions: Sequence[str]) -> Iterator[NDArray[Any]]:
    """Cut along the first axis of observations, on the file's own chunks, so that each is decompressed once."""
    with _opened(path, home) as groups:
        first, *others = (groups[home].arrays[name] for name in names)
        cuts = [slice(None)]
        if dimensions:
            axis = _axes(first)[2]
            length, chunk = first.shape[axis], first.chunks[axis] if first.chunks else 1
            cuts = list(spans(length, prod(first.shape) // length, chunk))
        for cut in cuts:
            yield sum((_panel(other, dimensions, cut) for other in others), _panel(first, dimensions, cut))


def _panel(array: StoredArray, dimensions: Sequence[str], cut: slice) -> NDArray[Any]:
    axes = _axes(array, dimensions)
    values = array[tuple(cut if axis in axes[2:3] else slice(None) for axis in range(len(axes)))].transpose(axes)
    return values.reshape(values.shape[0] * values.shape[1], -1)
