"""Fits made by other tools, read a panel at a time as pointwise log-likelihoods."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held, Source, is_a, is_frame
from bayeswf.models.stored import cmdstan, matrix
from bayeswf.models.stored.source import KINDS, LOG_LIK_NAMES, LogLikelihood, is_zarr
from bayeswf.models.stored.stan_head import read_head


def is_stan(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and path.is_file() and read_head(path).is_stan


def read(sources: Sequence[Source], variables: Sequence[str] = ()) -> LogLikelihood:
    """One fit: a file, or Stan's files of several chains. `variables` choose among several log-likelihoods."""
    if len(sources) == 1 and isinstance(sources[0], Held):
        return _read_held(sources[0], variables)
    paths = [source for source in sources if isinstance(source, Path)]
    if len(paths) == len(sources) and all(map(is_stan, paths)):
        return cmdstan.read(paths, variables)
    if len(sources) > 1:
        place = Place(str(sources[0]))
        raise InputError("only Stan's files can be joined as chains.", place, "Give each its own name.")
    path, suffix = paths[0], paths[0].suffix.lower()
    if is_zarr(path) or suffix in (".nc", ".nc4", ".netcdf", ".h5", ".hdf5"):
        from bayeswf.models.stored import arviz

        return arviz.read(path, variables)
    if suffix == ".npy":
        return matrix.read_npy(path)
    if suffix in (".csv", ".tsv"):
        return matrix.read_csv(path)
    raise InputError("this kind of file is not known.", Place(str(path)), KINDS)


def _read_held(held: Held, variables: Sequence[str]) -> LogLikelihood:
    if is_frame(held.value):
        return _read_frame(held, variables)
    if is_a(held.value, "xarray.DataArray") and {"chain", "draw"} <= set(held.value.dims):
        from xarray import DataTree

        group = held.value.to_dataset(name=held.value.name or LOG_LIK_NAMES[0])
        held = replace(held, value=DataTree.from_dict({"log_likelihood": group}))
    if not is_a(held.value, "xarray.DataTree"):
        return matrix.read_array(held)
    from bayeswf.models.stored import arviz

    return arviz.read(held, variables)


def _read_frame(held: Held, variables: Sequence[str]) -> LogLikelihood:
    """As the CSV file that would hold it. The readers of those keep their own copy of the numbers."""
    with tempfile.TemporaryDirectory() as folder:
        held.value.to_csv(path := Path(folder) / "draws.csv", index=False, na_rep="nan")
        try:
            return replace(read([path], variables), file=str(held))
        except InputError as error:
            place = Place(str(held), key=error.place.key if error.place else None)
            raise InputError(error.cause, place, error.remedy) from None
