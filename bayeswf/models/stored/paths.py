"""The files that a user's word for a fit stands for."""

import glob
from collections.abc import Iterable
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.models.stored.source import KINDS, is_zarr
from bayeswf.models.stored.stan_head import fitted_params, read_head
from bayeswf.store import results_file


def expand(text: str, folder: Path = Path()) -> list[Path]:
    """A file or store; a run folder; a folder of CSV files; a pattern, which a shell leaves after `NAME=`; a list.

    Each is relative to `folder`, whose own name is never a pattern.
    """
    written = Path(text).expanduser()
    path = folder / written
    if path.is_dir() and not is_zarr(path):
        found = [path / results_file.NAME] if (path / results_file.NAME).exists() else _fits_among(path.glob("*.csv"))
        if not found:
            raise InputError("this folder holds neither results.json nor CSV files.", Place(str(path)), KINDS)
        return found
    if path.exists():
        return [path]
    if found := _fits_among(folder / match for match in glob.glob(str(written), root_dir=folder)):  # noqa: PTH207
        return found
    if "," in text:
        return [path for part in text.split(",") if part for path in expand(part, folder)]
    raise InputError("there is no such file.", Place(str(path)))


def _fits_among(paths: Iterable[Path]) -> list[Path]:
    """Without Stan's by-products, and without draws whose generated quantities are among the files."""
    paths = sorted(paths)
    heads = [read_head(path) for path in paths if path.suffix.lower() == ".csv" and path.is_file()]
    spare = {head.path.resolve() for head in heads if head.is_by_product}
    spare |= {sampled.path.resolve() for sampled in map(fitted_params, heads) if sampled and not sampled.has_log_lik}
    return [path for path in paths if path.resolve() not in spare]
