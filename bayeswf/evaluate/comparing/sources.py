"""From the arguments of `compare` to named fits: which files belong together, and what each fit is called."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from bayeswf.core.errors import InputError, Place
from bayeswf.core.held import Held
from bayeswf.core.records import record
from bayeswf.core.results import Results
from bayeswf.models import stored
from bayeswf.models.stored.paths import expand
from bayeswf.models.stored.stan_head import FileName, read_head, rivals
from bayeswf.store import results_file


@record
class FitSource:
    """A run's results, or the files of one fit made elsewhere. `named` is true if the user chose the name."""

    name: str
    paths: tuple[Path, ...]
    named: bool
    held: Held | None = None  # in place of any path

    @property
    def is_run(self) -> bool:
        """Results may be kept under any name, or come through a pipe, as from `git show`."""
        if self.held:
            return isinstance(self.held.value, Results)
        path = self.paths[0]
        if not path.is_file():
            return not path.is_dir()
        with path.open("rb") as file:
            return path.suffix.lower() in (".json", ".yaml", ".yml") or file.read(1) == b"{"


def split_name(argument: str) -> tuple[str | None, str]:
    """`NAME=PATH`, unless the whole is a path."""
    name, _, path = argument.partition("=")
    return (name, path) if name and path and not Path(argument).exists() else (None, argument)


def exists(text: str | Held) -> bool:
    try:
        return isinstance(text, Held) or bool(expand(text))
    except InputError:
        return False


def gather(arguments: Iterable[tuple[str | None, str | Held]]) -> list[FitSource]:
    """Files under one name are one fit. So are unnamed chains of one run of Stan."""
    groups: dict[object, list[Path]] = {}
    for name, text in arguments:
        if isinstance(text, Held):
            groups[FitSource(text.name, (), named=bool(name), held=text)] = []
            continue
        for path in expand(text):
            paths = groups.setdefault(name or _fit_of(path), [])
            if path.resolve() in map(Path.resolve, paths):
                raise InputError("this is given twice.", Place(str(path)), "To compare it with itself, use two names.")
            paths.append(path)
    sources: list[FitSource] = []
    for key, paths in groups.items():
        if isinstance(key, FitSource):
            sources.append(key)
        elif isinstance(key, str):
            sources.append(FitSource(key, tuple(paths), named=True))
        elif len(paths) > 1 and rivals([read_head(path) for path in paths]):
            sources += [FitSource(path.stem, (path,), named=False) for path in paths]
        else:
            sources.append(FitSource(_default_name(paths), tuple(paths), named=False))
    chosen = Counter(source.name for source in sources if source.named)
    for source in sources:
        if source.named and chosen[source.name] > 1:
            raise InputError(f"The name '{source.name}' is given to more than one fit.", remedy="Give each its own.")
        if source.is_run and len(source.paths) > 1:
            raise InputError(f"The name '{source.name}' is given to more than one run.", remedy="Give each its own.")
    sources = _told_apart(sources, lambda source: source.name + FileName.of(source.paths[0]).stamp)
    return _told_apart(sources, lambda source: str(source.paths[0]))


def _told_apart(sources: list[FitSource], longer: Callable[[FitSource], str]) -> list[FitSource]:
    counts = Counter(source.name for source in sources)
    stays = [each.named or not each.paths or counts[each.name] == 1 for each in sources]
    return [each if kept else replace(each, name=longer(each)) for each, kept in zip(sources, stays, strict=True)]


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
