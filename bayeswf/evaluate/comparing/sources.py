"""From the arguments of `compare` to named fits: which files belong together, and what each fit is called."""

import glob
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.models import stored
from bayeswf.models.stored.source import is_zarr
from bayeswf.models.stored.stan_head import FileName, fitted_params, read_head, rivals
from bayeswf.store import results_file


@dataclass(frozen=True)
class FitSource:
    """A run's results, or the files of one fit made elsewhere. `named` is true if the user chose the name."""

    name: str
    paths: tuple[Path, ...]
    named: bool

    @property
    def is_run(self) -> bool:
        """Results may be kept under any name, or come through a pipe, as from `git show`."""
        path = self.paths[0]
        if not path.is_file():
            return not path.is_dir()
        with path.open("rb") as file:
            return path.suffix.lower() in (".json", ".yaml", ".yml") or file.read(1) == b"{"


def split_name(argument: str) -> tuple[str | None, str]:
    """`NAME=PATH`, unless the whole is a path."""
    name, _, path = argument.partition("=")
    return (name, path) if name and path and not Path(argument).exists() else (None, argument)


def exists(text: str) -> bool:
    try:
        return bool(_expand(text))
    except InputError:
        return False


def gather(arguments: Iterable[tuple[str | None, str]]) -> list[FitSource]:
    """Files under one name are one fit. So are unnamed chains of one run of Stan."""
    groups: dict[object, list[Path]] = {}
    for name, text in arguments:
        for path in _expand(text):
            paths = groups.setdefault(name or _fit_of(path), [])
            if path.resolve() in map(Path.resolve, paths):
                raise InputError("this is given twice.", Place(str(path)), "To compare it with itself, use two names.")
            paths.append(path)
    sources: list[FitSource] = []
    for key, paths in groups.items():
        if isinstance(key, str):
            sources.append(FitSource(key, tuple(paths), named=True))
        elif len(paths) > 1 and rivals([read_head(path) for path in paths]):
            sources += [FitSource(path.stem, (path,), named=False) for path in paths]
        else:
            sources.append(FitSource(_default_name(paths), tuple(paths), named=False))
    for source in sources:
        if source.is_run and len(source.paths) > 1:
            raise InputError(f"The name '{source.name}' is given to more than one run.", remedy="Give each its own.")
    sources = _told_apart(sources, lambda source: source.name + FileName.of(source.paths[0]).stamp)
    return _told_apart(sources, lambda source: str(source.paths[0]))


def _told_apart(sources: list[FitSource], longer: Callable[[FitSource], str]) -> list[FitSource]:
    counts = Counter(source.name for source in sources)
    return [each if each.named or counts[each.name] == 1 else replace(each, name=longer(each)) for each in sources]


def _expand(text: str) -> list[Path]:
    """A file or store; a run folder; a folder of CSV files; a pattern, which a shell leaves after `NAME=`; a list."""
    path = Path(text).expanduser()
    if path.is_dir() and not is_zarr(path):
        found = [path / results_file.NAME] if (path / results_file.NAME).exists() else _fits_among(path.glob("*.csv"))
        if not found:
            raise InputError("this folder holds neither results.json nor CSV files.", Place(text), stored.KINDS)
        return found
    if path.exists():
        return [path]
    if found := _fits_among(map(Path, glob.glob(str(path)))):  # noqa: PTH207
        return found
    if "," in text:
        return [path for part in text.split(",") if part for path in _expand(part)]
    raise InputError("there is no such file.", Place(text))


def _fits_among(paths: Iterable[Path]) -> list[Path]:
    """Without Stan's by-products, and without draws whose generated quantities are among the files."""
    paths = sorted(paths)
    heads = [read_head(path) for path in paths if path.suffix.lower() == ".csv" and path.is_file()]
    spare = {head.path.resolve() for head in heads if head.is_by_product}
    spare |= {sampled.path.resolve() for sampled in map(fitted_params, heads) if sampled and not sampled.has_log_lik}
    return [path for path in paths if path.resolve() not in spare]


def _fit_of(path: Path) -> object:
    if stored.is_stan(path) and (head := read_head(path)).is_chain:
        return head.run
    return path.resolve()


def _default_name(paths: list[Path]) -> str:
    """Without the time of a Stan run, so that the next run has the same name and meets this one in the gate."""
    path, parts = paths[0], FileName.of(paths[0])
    if path.name == results_file.NAME:
        return path.resolve().parent.name
    if len(paths) > 1 or (parts.stamp and stored.is_stan(path)):
        return parts.model or path.stem
    return path.stem or path.resolve().stem
