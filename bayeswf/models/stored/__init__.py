"""Fits made by other tools, read a panel at a time as pointwise log-likelihoods."""

from collections.abc import Sequence
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.models.stored import cmdstan, matrix
from bayeswf.models.stored.source import LogLikelihood, is_zarr
from bayeswf.models.stored.stan_head import read_head

KINDS = "compare reads run folders, results.json, ArviZ's .nc and zarr, Stan's .csv, and matrices as .npy or .csv."


def is_stan(path: Path) -> bool:
    return path.suffix.lower() == ".csv" and path.is_file() and read_head(path).is_stan


def read(paths: Sequence[Path], variables: Sequence[str] = ()) -> LogLikelihood:
    """One fit: a file, or Stan's files of several chains. `variables` choose among several log-likelihoods."""
    if all(map(is_stan, paths)):
        return cmdstan.read(paths, variables)
    path, suffix = paths[0], paths[0].suffix.lower()
    if len(paths) > 1:
        raise InputError("only Stan's files can be joined as chains.", Place(str(path)), "Give each its own name.")
    if is_zarr(path) or suffix in (".nc", ".nc4", ".netcdf", ".h5", ".hdf5"):
        from bayeswf.models.stored import arviz

        return arviz.read(path, variables)
    if suffix == ".npy":
        return matrix.read_npy(path)
    if suffix in (".csv", ".tsv"):
        return matrix.read_csv(path)
    raise InputError("this kind of file is not known.", Place(str(path)), KINDS)
