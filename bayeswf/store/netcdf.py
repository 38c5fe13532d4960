"""A posterior as a netCDF file that ArviZ opens.

It is written with h5py alone: netCDF-4 is HDF5 in which each dimension is a "scale" with an id. Through h5netcdf or
xarray, saving a small fit takes longer than making it.
"""

import io
from collections.abc import Buffer, Collection, Iterator, Mapping, Sequence
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import DTypeLike

from bayeswf.core.arrays import BLOCK_CELLS, MOST_LOG_LIK_CELLS, Floats, blocks
from bayeswf.core.errors import InputError, nearest
from bayeswf.core.protocols.censoring import censored_kinds, censored_range
from bayeswf.core.protocols.model import Stored
from bayeswf.core.protocols.needs import POINTWISE, PRIOR_DENSITY, SIMULATION, DrawsCapability
from bayeswf.core.version import VERSION
from bayeswf.store.names import families

LEAST_DRAWS = 125  # that are copied at once: with fewer, slicing each member takes longer than the copy

# The groups that are computed on request, each with the capability that it needs.
FURTHER_GROUPS: dict[str, DrawsCapability[object]] = {
    "log_likelihood": POINTWISE,
    "log_prior": PRIOR_DENSITY,
    "posterior_predictive": SIMULATION,
}


class NetcdfFile(NamedTuple):
    root: h5py.File
    dimension_ids: Iterator[int]


class _Dimension(NamedTuple):
    scale: h5py.Dataset
    size: int
    id: int


class NetcdfGroup:
    """A netCDF group, which gives each variable and dimension a legal name of its own."""

    def __init__(self, file: NetcdfFile, name: str, reserved: Sequence[str] = ()) -> None:
        self._group, self._ids = file.root.create_group(name, track_order=True), file.dimension_ids
        self._group.attrs.update(inference_library="bayeswf", inference_library_version=VERSION)
        self._taken, self._reserved = set[str](), set(reserved)
        self._dimensions: dict[tuple[str, bytes], _Dimension] = {}

    def _claim(self, name: str, avoid: set[str]) -> str:
        name = name.replace("/", "%2F").replace("\0", "%00")
        while name in self._taken or name in avoid or name == ".":
            name += "_"
        self._taken.add(name)
        return name

    def dimension(self, name: str, labels: np.ndarray) -> _Dimension:
        key = name, labels.tobytes()
        if key not in self._dimensions:
            claimed = self._claim(name, set() if name in ("chain", "draw") else self._reserved)
            if labels.dtype.kind == "U":
                labels = labels.astype(h5py.string_dtype())
            scale = self._group.create_dataset(claimed, data=labels)
            scale.make_scale(claimed)
            dimension = self._dimensions[key] = _Dimension(scale, len(labels), next(self._ids))
            scale.attrs["_Netcdf4Dimid"] = np.int32(dimension.id)
        return self._dimensions[key]

    def draws(self, chains: int, size: int) -> tuple[_Dimension, _Dimension]:
        return self.dimension("chain", np.arange(chains)), self.dimension("draw", np.arange(size // chains))

    def _empty(self, name: str, dimensions: Sequence[_Dimension], dtype: DTypeLike) -> h5py.Dataset:
        variable = self._group.create_dataset(self._claim(name, set()), [each.size for each in dimensions], dtype)
        for axis, dimension in enumerate(dimensions):
            h5py.h5ds.attach_scale(variable.id, dimension.scale.id, axis)
        return variable

    def variable(self, name: str, dimensions: Sequence[_Dimension], values: np.ndarray) -> h5py.Dataset:
        variable = self._empty(name, dimensions, values.dtype)
        variable.write_direct(np.ascontiguousarray(values).reshape(variable.shape))
        return variable

    def of_members(self, name: str, dimensions: Sequence[_Dimension], members: Sequence[Floats]) -> None:
        """A variable from its members' draws. Of a large one, only a few draws are copied at a time."""
        chains, draws = dimensions[0].size, dimensions[1].size
        if len(members) * chains * draws <= BLOCK_CELLS:
            self.variable(name, dimensions, np.array(members, dtype=np.float64).T)
            return
        variable, step = (
            self._empty(name, dimensions, np.result_type(members[0], np.float32)),
            max(LEAST_DRAWS, BLOCK_CELLS // len(members)),
        )
        for chain, start in product(range(chains), range(0, draws, step)):
            stop = min(start + step, draws)
            panel = np.array([each[chain * draws + start : chain * draws + stop] for each in members]).T
            variable[chain, start:stop] = panel.reshape(stop - start, *variable.shape[2:])


class _FileThatDefersErrors(io.FileIO):
    """HDF5 does not survive a full disk in good order, so the failure is kept from it, to be raised afterwards."""

    failure: OSError | None = None

    def write(self, content: Buffer) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


def write_netcdf(path: Path, fit: Stored, with_log_lik: bool) -> None:
    with _FileThatDefersErrors(path, "w+") as file:
        try:
            _write(file, fit, ["log_likelihood"] if with_log_lik else [])
        finally:
            if file.failure:
                raise file.failure


def as_netcdf(fit: Stored, groups: Collection[str] = (), seed: int | None = None) -> bytes:
    """With these of `FURTHER_GROUPS`. ArviZ uses each of them with the log-likelihood, so that comes too."""
    for name in groups:
        if name not in FURTHER_GROUPS:
            raise InputError(f"There is no group '{name}' to add.", remedy=nearest(name, FURTHER_GROUPS))
        if FURTHER_GROUPS[name].find(fit.offers) is None:
            remedy = "A `python:` model needs its code for this: give the Run that run_workflow returned, not a folder."
            raise InputError(f"The model '{fit.model.name}' cannot give the group {name}.", remedy=remedy)
    if fit.offers.pointwise and (groups or len(fit.rows) * fit.size <= MOST_LOG_LIK_CELLS):
        groups = [*groups, "log_likelihood"]
    _write(content := io.BytesIO(), fit, groups, seed)
    return content.getvalue()


def _write(target: io.IOBase, fit: Stored, further: Collection[str], seed: int | None = None) -> None:
    """The groups posterior, sample_stats, and observed_data, and these of `FURTHER_GROUPS`."""
    chains, model = fit.health.chains, fit.model
    lines = model.table.lines[fit.rows]
    with h5py.File(target, "w", track_order=True) as root:
        file = NetcdfFile(root, count())
        _posterior(file, fit.parameters(), fit)
        _sample_stats(NetcdfGroup(file, "sample_stats"), fit)
        observed = NetcdfGroup(file, "observed_data", model.responses)
        for name, values in model.observed(fit.rows).items():
            observed.variable(name, [observed.dimension("line", lines)], values)
        if "log_likelihood" in further:
            group = NetcdfGroup(file, "log_likelihood", model.responses)
            dimensions = *group.draws(chains, fit.size), group.dimension("line", lines)
            group.variable("_".join(model.responses) or "log_lik", dimensions, _log_lik(fit))
        if "log_prior" in further:
            _log_prior(file, fit)
        if "posterior_predictive" in further:
            _replicates(NetcdfGroup(file, "posterior_predictive", model.responses), fit, np.random.default_rng(seed))


def _log_prior(file: NetcdfFile, fit: Stored) -> None:
    """Of the top-level parameters alone: power-scaling a hierarchy's inner priors would count them twice."""
    names, densities = (
        [info.name for info in fit.model.parameter_info if info.top_level],
        PRIOR_DENSITY.of(fit).log_prior(),
    )
    group = NetcdfGroup(file, "log_prior", names)
    draws = group.draws(fit.health.chains, fit.size)
    for name in names:
        group.variable(name, draws, densities[name])


def _replicates(group: NetcdfGroup, fit: Stored, rng: np.random.Generator) -> None:
    """Given the observed lags, as the log-likelihood is, and censored where the row was, as the observed data are."""
    observed, censored = fit.model.observed(fit.rows), censored_kinds(fit.model, fit.rows)
    dimensions = *group.draws(fit.health.chains, fit.size), group.dimension("line", fit.model.table.lines[fit.rows])
    for name, values in SIMULATION.of(fit).simulate(fit.rows, rng, feedback=False).items():
        replicates = values.T
        if name in censored:
            lowest, highest = censored_range(fit.model, fit.rows, name)
            replicates = np.where((lowest <= replicates) & (replicates <= highest), observed[name], replicates)
        group.variable(name, dimensions, replicates)


def _posterior(file: NetcdfFile, parameters: Mapping[str, Floats], fit: Stored) -> None:
    found = families(parameters)
    group = NetcdfGroup(file, "posterior", [family.name for family in found])
    index = {info.name: info.index[0] for info in fit.model.parameter_info if len(info.index) == 1}
    draws = group.draws(fit.health.chains, fit.size)
    for family in found:
        values = [parameters[member] for member in family.members]
        dimensions = list(draws)
        if family.labels:
            dimensions.append(group.dimension(index.get(family.name, f"{family.name}_dim"), np.array(family.labels)))
        group.of_members(family.name, dimensions, values)


def _sample_stats(group: NetcdfGroup, fit: Stored) -> None:
    draws = group.draws(fit.health.chains, fit.size)
    for name, values in fit.sample_stats.items():
        variable = group.variable(name, draws, values.astype(np.int8) if values.dtype == bool else values)
        if values.dtype == bool:
            variable.attrs["dtype"] = "bool"  # xarray's spelling of a boolean


def _log_lik(fit: Stored) -> Floats:
    """Draws by rows."""
    matrix = np.empty((fit.size, len(fit.rows)))
    for block in blocks(len(fit.rows), fit.size):
        matrix[:, block] = POINTWISE.of(fit).log_lik(fit.rows[block]).T
    return matrix
