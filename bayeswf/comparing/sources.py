"""From the arguments of `compare` to named fits: which files belong together, and what each fit is called."""

import glob
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bayeswf.errors import InputError, Place
from bayeswf.store import foreign, results_file
from bayeswf.store.foreign.cmdstan import read_head

CHAIN_NUMBER = re.compile(r"(-\d{12,14})?([-_.]?chain)?[-_.]?\d{1,2}$")


@dataclass(frozen=True)
class Source:
    """A run's results, or the files of one fit made elsewhere. `named` is true if the user chose the name."""

    name: str
    paths: tuple[Path, ...]
    named: bool

    @property
    def is_run(self) -> bool:
        return self.paths[0].suffix.lower() == ".json"


def split_name(argument: str) -> tuple[str | None, str]:
    """`NAME=PATH`, unless the whole is a path."""
    name, _, path = argument.partition("=")
    return (name, path) if name and path and not Path(argument).exists() else (None, argument)


def gather(arguments: Iterable[tuple[str | None, str]]) -> list[Source]:
    """Files under one name are one fit. So are unnamed chains of one Stan program that differ only in a number."""
    groups: dict[object, list[Path]] = {}
    for name, text in arguments:
        for path in _expand(text):
            paths = groups.setdefault(name or _fit_of(path), [])
            if path.resolve() in map(Path.resolve, paths):
                raise InputError("this is given twice.", Place(str(path)), "To compare it with itself, use two names.")
            paths.append(path)
    sources = [
        Source(key if isinstance(key, str) else _default_name(paths), tuple(paths), isinstance(key, str))
        for key, paths in groups.items()
    ]
    for source in sources:
        if source.is_run and len(source.paths) > 1:
            raise InputError(f"The name '{source.name}' is given to more than one run.", remedy="Give each its own.")
    counts = Counter(source.name for source in sources)
    return [s if s.named or counts[s.name] == 1 else replace(s, name=str(s.paths[0])) for s in sources]


def _expand(text: str) -> list[Path]:
    """A file; a run folder; a folder of CSV files; a pattern, which a shell leaves alone after `NAME=`; or a list."""
    path = Path(text).expanduser()
    if path.is_dir():
        found = [path / results_file.NAME] if (path / results_file.NAME).exists() else sorted(path.glob("*.csv"))
        if not found:
            raise InputError("this folder holds neither results.json nor CSV files.", Place(text), foreign.KINDS)
        return found
    if found := [path] if path.exists() else sorted(map(Path, glob.glob(str(path)))):  # noqa: PTH207
        return found
    if "," in text:
        return [path for part in text.split(",") if part for path in _expand(part)]
    raise InputError("there is no such file.", Place(text))


def _fit_of(path: Path) -> object:
    if foreign.is_stan(path) and "model" in (head := read_head(path)).settings:
        return path.resolve().parent, CHAIN_NUMBER.sub("", path.stem), head.origin
    return path.resolve()


def _default_name(paths: list[Path]) -> str:
    path = paths[0]
    if path.name == results_file.NAME:
        return path.resolve().parent.name
    return (CHAIN_NUMBER.sub("", path.stem) if len(paths) > 1 else "") or path.stem
