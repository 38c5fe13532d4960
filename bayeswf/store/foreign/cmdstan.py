"""CmdStan's CSV files, one for each chain, with the pointwise log-likelihood as a generated quantity."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bayeswf.errors import InputError, Place
from bayeswf.store.foreign.matrix import Line, Spool, cells, numbered_lines, parse
from bayeswf.store.foreign.source import LogLikelihood, choose

SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)\s*(?:\(Default\))?\s*")
ELEMENT = re.compile(r"(\w+?)(?:\.[\d.]+|\[[\d, ]+\])")
NO_LOG_LIK = "Add `vector[N] log_lik` to the generated quantities, or name another vector with --variable."


@dataclass(frozen=True)
class Head:
    """The settings in the opening comments, the first of each name, and the names of the columns."""

    settings: Mapping[str, str]
    columns: tuple[str, ...]

    @property
    def is_stan(self) -> bool:
        """Whether the file holds named draws, of which the log-likelihood is only a part."""
        named = any(name == "lp__" or name.startswith(("log_lik.", "log_lik[")) for name in self.columns)
        return named or "stan_version_major" in self.settings

    @property
    def origin(self) -> tuple[object, ...]:
        """What the chains of one fit share: the program, the data file and the columns."""
        return self.settings.get("model"), self.settings.get("data_file"), self.columns

    def saved(self, count: str) -> int:
        return math.ceil(int(self.settings.get(count, 0)) / max(1, int(self.settings.get("thin", 1))))


def read_head(path: Path) -> Head:
    settings: dict[str, str] = {}
    before = ""
    for _, line in numbered_lines(path):
        if not line.startswith("#"):
            return Head(settings, tuple(cells(line)))
        if setting := SETTING.fullmatch(line):
            settings.setdefault("data_file" if (before, setting[1]) == ("data", "file") else setting[1], setting[2])
        before = line.strip("# \n")
    return Head(settings, ())


def read(paths: Sequence[Path], variables: Sequence[str]) -> LogLikelihood:
    heads = [read_head(path) for path in paths]
    vectors = _vectors(heads[0], variables, Place(str(paths[0])))
    spool, divergences = Spool(len(vectors[0])), 0
    lengths: list[int] = []
    for path, head in zip(paths, heads, strict=True):
        if head.origin != heads[0].origin:
            raise InputError(f"this is not a chain of the same model and data as {paths[0]}.", Place(str(path)))
        divergences += _append(spool, path, head, vectors)
        lengths.append(spool.rows - sum(lengths))
    chains = len(paths) if len(set(lengths)) == 1 and "method" in heads[0].settings else None
    return replace(spool.result(str(paths[0])), chains=chains, divergences=divergences)


def _vectors(head: Head, variables: Sequence[str], place: Place) -> list[list[int]]:
    """The columns of each chosen variable."""
    found: dict[str, list[int]] = {}
    for at, name in enumerate(head.columns):
        if element := ELEMENT.fullmatch(name):
            found.setdefault(element[1], []).append(at)
    likely = [name for name in found if name.startswith(("log_lik", "loglik"))]
    if not likely and not found.keys() & set(variables):
        raise InputError("this file has no pointwise log-likelihood (log_lik.1, log_lik.2, ...).", place, NO_LOG_LIK)
    named = [name for name in variables if name in likely] or (variables if not likely or likely[1:] else ())
    vectors = [found[name] for name in choose(list(found) if named else likely, named, place)]
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError("the chosen variables differ in length, so they cannot be scored row by row.", place)
    return vectors


def _append(spool: Spool, path: Path, head: Head, vectors: list[list[int]]) -> int:
    """Add one chain's draws after warm-up, and count its divergences."""
    method = head.settings.get("method", "sample")
    if method not in ("sample", "generate_quantities"):
        raise InputError(f"this comes from Stan's method {method}.", Place(str(path)), "Use draws of method sample.")
    used = [at for vector in vectors for at in vector]
    flag = [at for at, name in enumerate(head.columns) if name == "divergent__"]
    before, divergences = spool.rows, 0
    for rows in parse(path, _draws(path, head), len(head.columns), used + flag):
        spool.append(rows[:, : len(used)].reshape(len(rows), len(vectors), -1).sum(1))
        divergences += int(rows[:, len(used) :].sum())
    if (count := spool.rows - before) < head.saved("num_samples"):
        cause = f"this chain has {count} of its {head.saved('num_samples')} draws."
        raise InputError(cause, Place(str(path)), "Stan was stopped, or is still running. Sample again.")
    return divergences


def _draws(path: Path, head: Head) -> Iterator[Line]:
    warm = head.settings.get("save_warmup") in ("1", "true") and head.settings.get("algorithm") != "fixed_param"
    skipped = 1 + (head.saved("num_warmup") if warm else 0)
    lines = (line for line in numbered_lines(path) if not line[1].startswith("#"))
    return (line for at, line in enumerate(lines) if at >= skipped)
