"""ArviZ's netCDF files. Those of 0.x and 1.x have one layout, which h5netcdf reads without xarray."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from bayeswf.arrays import Floats
from bayeswf.errors import InputError, Place
from bayeswf.store.foreign.source import LogLikelihood, choose, spans

NO_LOG_LIKELIHOOD = (
    "In PyMC, call pm.compute_log_likelihood(idata) before saving; in Bambi, model.compute_log_likelihood(idata). "
    "For a fit of bayeswf's own, give the run folder."
)


def read(path: Path, variables: Sequence[str]) -> LogLikelihood:
    place = Place(str(path))
    try:
        with h5netcdf.File(path, "r", decode_vlen_strings=True, phony_dims="sort") as file:
            return _describe(file, path, variables)
    except OSError as error:
        if error.errno:
            raise
        raise InputError(f"this is not a netCDF-4 file, or is cut short ({error}).", place) from None


def _describe(file: h5netcdf.File, path: Path, variables: Sequence[str]) -> LogLikelihood:
    place, group = Place(str(path)), file.groups.get("log_likelihood")
    available = [name for name in group.variables if name not in group.dimensions] if group is not None else []
    available = [name for name in available if {"chain", "draw"} <= set(group[name].dimensions)]
    if not available:
        raise InputError("this file has no log_likelihood group with draws in it.", place, NO_LOG_LIKELIHOOD)
    names = choose(available, variables, place)
    first = group[names[0]]
    if any((group[name].shape, _axes(group[name])) != (first.shape, _axes(first)) for name in names):
        raise InputError(f"{' and '.join(names)} differ in shape, so they cannot be scored row by row.", place)
    chains, draws, *shape = (first.shape[axis] for axis in _axes(first))
    dimensions = [first.dimensions[axis] for axis in _axes(first)[2:]]
    labels = _labels(group, dimensions)
    observed = {name: values for name in names if (values := _observed(file, name, dimensions, labels)) is not None}
    stats = file.groups.get("sample_stats")
    return LogLikelihood(
        str(path),
        chains * draws,
        prod(shape),
        partial(_panels, path, names),
        chains,
        () if group.attrs.get("inference_library") == "bayeswf" else labels,  # line numbers identify nothing
        {name: values for name, values in observed.items() if len(values) == prod(shape)},
        int(np.sum(stats["diverging"][...])) if stats is not None and "diverging" in stats.variables else 0,
    )


def _axes(variable: Any) -> list[int]:
    """The axes of chain and draw, then those of the observations."""
    leading = [variable.dimensions.index(name) for name in ("chain", "draw")]
    return leading + [axis for axis in range(variable.ndim) if axis not in leading]


def _labels(group: Any, dimensions: Sequence[str]) -> tuple[str, ...]:
    if not dimensions or not all(name in group.variables for name in dimensions):
        return ()
    return tuple(", ".join(cell) for cell in product(*(_coordinate(group[name]) for name in dimensions)))


def _coordinate(variable: Any) -> list[str]:
    """Its values as text. A date is stored as a count from an origin, which is part of what it means."""
    units = str(variable.attrs.get("units", ""))
    return [f"{value} {units}" if " since " in units else str(value) for value in variable[...].tolist()]


def _observed(file: h5netcdf.File, name: str, dimensions: Sequence[str], labels: tuple[str, ...]) -> Floats | None:
    """The variable's data, if they are numbers that line up with the log-likelihood."""
    group = file.groups.get("observed_data")
    if group is None or name not in group.variables or np.dtype(group[name].dtype).kind not in "biuf":
        return None
    if set(dimensions) <= set(group[name].dimensions) and _labels(group, group[name].dimensions) != labels:
        return None
    values = group[name][...].ravel()
    return (values.astype(str) if values.dtype == np.float32 else values).astype(float)  # 0.1, not 0.10000000149


def _panels(path: Path, names: Sequence[str]) -> Iterator[NDArray[Any]]:
    """Cut along the first axis of observations, on the file's own chunks, so that each is decompressed once."""
    with h5netcdf.File(path, "r", phony_dims="sort") as file:
        variables = [file["log_likelihood"][name] for name in names]
        first, axes = variables[0], _axes(variables[0])
        draws = first.shape[axes[0]] * first.shape[axes[1]]
        cuts: list[Any] = [...]
        if len(axes) > 2:
            length, chunk = first.shape[axes[2]], first.chunks[axes[2]] if first.chunks else 1
            cuts = [(*[slice(None)] * axes[2], span) for span in spans(length, prod(first.shape) // length, chunk)]
        for cut in cuts:
            joint = sum((variable[cut] for variable in variables[1:]), first[cut])
            yield joint.transpose(axes).reshape(draws, -1)
