"""Stan's CSV files, one for each chain, with the pointwise log-likelihood as a generated quantity."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from bayeswf.core.arrays import Floats
from bayeswf.core.errors import InputError, Place
from bayeswf.models.stored.matrix import BOOKKEEPING, Line, Spool, numbered_lines, parse
from bayeswf.models.stored.source import (
    ELEMENT,
    LOG_LIK_NAMES,
    Elements,
    LogLikelihood,
    Named,
    arrays_among,
    choose,
    no_parameters,
    reported,
)
from bayeswf.models.stored.stan_head import Head, fitted_params, read_head, rivals

NO_LOG_LIK = "Add `vector[N] log_lik` to the generated quantities, or name another vector with --variable."
CHAIN_COLUMNS = (".chain", "chain__", "chain")
STATS = {"lp__": "lp", "divergent__": "diverging"}  # by ArviZ's names

# A draw's total log-likelihood is about minus half a chi-squared. Even with one parameter, only one draw in a million
# lies this many interquartile ranges below the median.
FAR_START = 20


def read(paths: Sequence[Path], variables: Sequence[str]) -> LogLikelihood:
    heads, place = [read_head(path) for path in paths], Place(str(paths[0]))
    _check_one_run(heads)
    arrays = arrays_among(heads[0].columns)
    likely = [name for name in arrays if name.startswith(LOG_LIK_NAMES)]
    if not likely and not arrays.keys() & set(variables):
        raise InputError("this file has no pointwise log-likelihood (log_lik.1, log_lik.2, ...).", place, NO_LOG_LIK)
    names = choose(list(arrays), likely, variables, place)
    chosen = [arrays[name] for name in names]
    if len({array.shape for array in chosen}) > 1:
        raise InputError(f"{' and '.join(names)} differ in shape, so they cannot be scored row by row.", place)
    spool, divergences = Spool(len(chosen[0].columns)), 0
    lengths: list[int] = []
    for head in heads:
        divergent, counts = _append(spool, head, chosen)
        divergences += divergent
        lengths += counts
    return replace(
        spool.result(str(paths[0])),
        shape=chosen[0].shape,
        chains=len(lengths) if len(set(lengths)) == 1 and sum(lengths) == spool.rows else None,
        divergences=divergences,
        variables=tuple(names),
        passed_over=tuple(name for name in arrays if name not in names),
        parameters=partial(_parameters, heads, names, spool.rows),
    )


def _parameters(heads: Sequence[Head], scored: Sequence[str], draws: int) -> tuple[Named, Named]:
    """Those of `generate_quantities` are in the files that it read, if these are still there."""
    sampled = [fitted_params(head) if head.method == "generate_quantities" else head for head in heads]
    files = [head for head in sampled if head]
    if len(files) < len(heads):
        return no_parameters()
    header = files[0].columns
    variables = _variables(header)
    kept = reported({name: len(elements) for name, elements in variables.items()}, scored, draws)
    named = {name: at for variable in kept for name, at in variables[variable].items()}
    stats = {stat: header.index(column) for column, stat in STATS.items() if column in header}
    used = [*named.values(), *stats.values()]
    if not used:
        return no_parameters()
    batches = [rows for head in files for rows in parse(head.path, _rows(head, head.warmup_rows()), len(header), used)]
    if sum(map(len, batches)) != draws:
        return no_parameters()
    columns = dict(zip(used, np.ascontiguousarray(np.concatenate(batches).T), strict=True))
    return {name: columns[at] for name, at in named.items()}, {name: columns[at] for name, at in stats.items()}


def _variables(header: Sequence[str]) -> dict[str, dict[str, int]]:
    """By variable, the column of each element, under the name that Stan's language gives it: `r[1,2]` for `r.1.2`."""
    found: dict[str, dict[str, int]] = {}
    for at, column in enumerate(header):
        if column.endswith("__") or column.lower().strip(".") in BOOKKEEPING:
            continue
        if element := ELEMENT.fullmatch(column):
            index = ",".join(re.findall(r"\d+", element[2]))
            found.setdefault(element[1], {})[f"{element[1]}[{index}]"] = at
        else:
            found.setdefault(column.partition("[")[0], {})[column] = at
    return found


def _check_one_run(heads: Sequence[Head]) -> None:
    for head in heads:
        if head.origin != heads[0].origin:
            raise InputError(f"this is not a chain of the same model and data as {heads[0].path}.", _place(head))
    if pair := rivals(heads):
        cause = f"this and {pair[0].path} are the same chain of two runs, and not two chains of one."
        raise InputError(cause, _place(pair[1]), "Give each run its own name, or give the files without a name.")


def _append(spool: Spool, head: Head, chosen: Sequence[Elements]) -> tuple[int, list[int]]:
    """Add a file's draws after warm-up. Returns its divergences, and the length of each chain that it tells apart."""
    generated = head.method == "generate_quantities"
    sampled = fitted_params(head) if generated else head
    warmup = _warmup_rows(head, sampled)
    used = [at for array in chosen for at in array.columns]
    marks = [name for name in ("divergent__", *CHAIN_COLUMNS) if name in head.columns]
    columns = [*used, *map(head.columns.index, marks)]
    records = [np.empty((0, 1 + len(marks)))]
    for rows in parse(head.path, _rows(head, warmup or 0), len(head.columns), columns):
        joint = rows[:, : len(used)].reshape(len(rows), len(chosen), -1).sum(1)
        spool.append(joint)
        records.append(np.column_stack([joint.sum(1), rows[:, len(used) :]]))
    totals, *others = np.concatenate(records).T
    marked = dict(zip(marks, others, strict=True))
    if sampled is not None:
        _check_length(head, len(totals), sampled.kept, bool(warmup))
    if warmup is None:
        _check_start(head, totals)
    divergences = _divergences(sampled) if generated and sampled else int(np.sum(marked.get("divergent__", 0)))
    if head.is_chain:
        return divergences, [len(totals)]
    chain = next((marked[name] for name in CHAIN_COLUMNS if name in marked), None)
    if chain is not None and (np.diff(chain) >= 0).all():
        return divergences, np.unique(chain, return_counts=True)[1].tolist()
    return divergences, []


def _warmup_rows(head: Head, sampled: Head | None) -> int | None:
    """None where the files do not tell. `generate_quantities` writes a row for each that it read, warm-up or not."""
    if sampled is None:
        return None
    if sampled.method != "sample":
        cause = f"this comes from Stan's method {sampled.method}."
        raise InputError(cause, _place(head), "Use draws of method sample.")
    warmup = sampled.warmup_rows()
    if sampled is not head and warmup and sum(1 for _ in _rows(head, 0)) == sampled.kept:
        return None  # either the warm-up was left out or, as before CmdStan 2.27, the last draws were
    return warmup


def _check_length(head: Head, count: int, promised: int, saved_warmup: bool) -> None:
    if count < promised:
        cause = f"this chain has {count} of its {promised} draws."
        raise InputError(cause, _place(head), "Stan was stopped, or is still running. Sample again.")
    if saved_warmup and 0 < promised < count:
        cause = f"this chain has {count} draws after its warm-up, not {promised}, so it may hold another warm-up."
        raise InputError(cause, _place(head), "Give each chain's own file, as Stan wrote it.")


def _check_start(head: Head, totals: Floats) -> None:
    if not len(totals) or not np.isfinite(totals).all():
        return  # refused later, with a better message
    low, median, high = np.quantile(totals[-(len(totals) // 4) :], [0.25, 0.5, 0.75])
    if totals[0] < median - FAR_START * (high - low):
        raise InputError(
            f"this begins with warm-up draws: the log-likelihood is {totals[0]:.1f} at first, and {median:.1f} later.",
            _place(head),
            f"Put its fitted_params file, {head.settings.get('fitted_params')}, beside it to show where they end; or "
            "sample without save_warmup.",
        )


def _divergences(head: Head) -> int:
    if "divergent__" not in head.columns:
        return 0
    flags = parse(head.path, _rows(head, head.warmup_rows()), len(head.columns), [head.columns.index("divergent__")])
    return int(sum(rows.sum() for rows in flags))


def _rows(head: Head, skipped: int) -> Iterator[Line]:
    lines = (line for line in numbered_lines(head.path) if not line[1].startswith("#"))
    return islice(lines, 1 + skipped, None)


def _place(head: Head) -> Place:
    return Place(str(head.path))
