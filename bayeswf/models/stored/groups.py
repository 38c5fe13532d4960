"""The groups of an ArviZ file or zarr store, as arrays that stay on disk and are decoded as they are read."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
from numpy.typing import NDArray

from bayeswf.core.held import Held, Source
from bayeswf.core.records import record
from bayeswf.models.stored.source import is_zarr

# The attributes by which netCDF's conventions make a value differ from what is stored, beside `_FillValue`.
CODINGS = {"scale_factor", "add_offset", "missing_value", "units", "_Unsigned", "_Encoding"}


@record
class StoredArray:
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None
    stored: Any

    def __getitem__(self, cut: Any) -> NDArray[Any]:
        return np.asarray(self.stored[cut])


@record
class StoredGroup:
    arrays: Mapping[str, StoredArray]
    attrs: Mapping[str, Any]


@contextmanager
def open_groups(path: Source, names: tuple[str, ...]) -> Iterator[dict[str, StoredGroup]]:
    """Those of the named groups that exist.

    xarray does all decoding. Importing it takes about as long as a whole comparison, so a file with nothing to
    decode, which is what PyMC and ArviZ write unless it has dates, is read without it.
    """
    if isinstance(path, Held):
        tree = path.value
        yield {name: _lazy_group(tree[name].to_dataset()) for name in names if name in tree.children}
        return
    if is_zarr(path):
        import zarr

        store = zarr.open_group(path.resolve(), mode="r")
        with _decoded(path, [name for name in names if name in store], engine="zarr", consolidated=False) as groups:
            yield groups
        return
    with h5netcdf.File(path, "r", decode_vlen_strings=True, phony_dims="sort") as file:
        found = {name: file.groups[name] for name in names if name in file.groups}
        if not any(_is_coded(variable) for group in found.values() for variable in group.variables.values()):
            yield {name: _plain(group) for name, group in found.items()}
            return
    with _decoded(path, list(found), engine="h5netcdf", phony_dims="sort") as groups:
        yield groups


def _is_coded(variable: Any) -> bool:
    fill = variable.attrs.get("_FillValue", np.nan)
    return bool(CODINGS & set(variable.attrs)) or not (isinstance(fill, float | np.floating) and np.isnan(fill))


def _plain(group: Any) -> StoredGroup:
    arrays = {
        name: StoredArray(each.dimensions, each.shape, each.chunks, each) for name, each in group.variables.items()
    }
    return StoredGroup(arrays, dict(group.attrs))


@contextmanager
def _decoded(path: Path, names: list[str], **options: Any) -> Iterator[dict[str, StoredGroup]]:
    import xarray

    groups = {}
    with ExitStack() as stack:
        for name in names:
            opened = xarray.open_dataset(path.resolve(), group=name, cache=False, decode_timedelta=True, **options)
            stack.enter_context(opened)
            groups[name] = _lazy_group(opened)
        yield groups


def _lazy_group(dataset: Any) -> StoredGroup:
    return StoredGroup({str(key): _lazy(each) for key, each in dataset.variables.items()}, dataset.attrs)


def _lazy(variable: Any) -> StoredArray:
    chunks = variable.encoding.get("chunksizes") or variable.encoding.get("chunks")
    return StoredArray(variable.dims, variable.shape, chunks, variable)
