"""The summaries that a user's code takes of the data, such as means and quantiles, kept so that they can be reused.

Each call by one of these names in the user's own files passes through here. One run of the function records the
results, and a run on other rows is handed them in place of its own. So `x - x.mean()` keeps its centre.
"""

import ast
import builtins
import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayeswf.core.records import record

HOOK = "__bayeswf_summary__"
_PLAIN = ("mean", "median", "std", "var", "min", "max", "quantile", "percentile")
NAMES = frozenset([*_PLAIN, *(f"nan{name}" for name in _PLAIN), "average", "amin", "amax", "ptp", "agg", "transform"])
_WINDOWS = re.compile("Rolling|Expanding|Window|Resampler")  # pandas' classes whose summaries belong to single rows
_COMPILED = re.compile("jit|vectorize|stencil")  # decorators that would have to compile the hook too

type Site = tuple[str, int, int]  # a file, and the line and column at which a call ends


@record
class Summary:
    """It is `overall` if it describes whole columns, and not each group or day."""

    value: Any
    overall: bool


@record
class Tape:
    """What each call gave, in turn. None stands for a result that is no summary."""

    results: dict[Site, list[Summary | None]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(summary for summaries in self.results.values() for summary in summaries)

    def only(self, wanted: Callable[[Summary], bool], most_calls: float = np.inf) -> "Tape":
        kept = {site: summaries for site, summaries in self.results.items() if len(summaries) <= most_calls}
        return Tape({site: [each if each and wanted(each) else None for each in kept[site]] for site in kept})

    def overall(self, columns: int) -> "Tape":
        """A line that is run more often than there are columns loops over something else."""
        return self.only(lambda summary: summary.overall, most_calls=columns)

    def versions(self) -> Iterator["Tape"]:
        """The ways to replay it: whole, and then without whole numbers, which may be counts of levels."""
        yield self
        yield self.only(lambda summary: not isinstance(summary.value, int | np.integer))


@dataclass
class Playing:
    """One run of the function on so many `rows`. It is handed what `given` holds, and records the rest."""

    rows: int
    given: Tape
    _taken: dict[Site, list[Summary | None]] = field(default_factory=dict)
    _calls: Counter[Site] = field(default_factory=Counter)

    @property
    def tape(self) -> Tape:
        """Without the lines that run once for most rows."""
        return Tape(self._taken).only(lambda _: True, most_calls=max(1, self.rows / 2))

    @property
    def kept_step(self) -> bool:
        """Whether each line that was handed results ran as often as when they were recorded."""
        return all(self._calls[site] == len(each) for site, each in self.given.results.items() if any(each))

    def call(self, site: Site, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        earlier = self.given.results.get(site, [])[self._calls[site] :]
        self._calls[site] += 1
        summary = self._summary(function, args, result)
        if summary and earlier and earlier[0]:
            summary = replace(summary, value=_merged(earlier[0].value, summary.value))
        self._taken.setdefault(site, []).append(summary)
        return result if summary is None else _like(result, copy.copy(summary.value), function)

    def _summary(self, function: Callable[..., Any], args: tuple[Any, ...], result: Any) -> Summary | None:
        import pandas as pd
        from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

        owner: Any = getattr(function, "__self__", None)
        name = getattr(function, "__name__", "")
        if _WINDOWS.search(type(owner).__name__) or (owner is builtins and len(args) > 1):
            return None
        if name == "transform":
            by_group = isinstance(owner, SeriesGroupBy) and args and isinstance(args[0], str) and args[0] in _PLAIN
            return Summary(owner.agg(args[0]), overall=False) if by_group and owner.ngroup().notna().all() else None
        if isinstance(owner, SeriesGroupBy | DataFrameGroupBy):
            is_labelled = not isinstance(result.index, pd.RangeIndex) or result.index.name is not None
            return Summary(result.copy(), overall=False) if is_labelled else None
        value = _numbers(result)
        if value is None or np.any(pd.isna(value)):
            return None
        of_whole = np.ndim(value) == 0 or "quantile" in name or "percentile" in name
        data = owner if hasattr(owner, "ndim") else next(iter(args), ())
        if not of_whole and len(value) in (self.rows, *getattr(getattr(data, "type", data), "shape", ())[:1]):
            return None
        return Summary(copy.copy(value), overall=of_whole or isinstance(owner, pd.DataFrame))


def _numbers(result: Any) -> Any:
    """A result as plain data. A tensor has them only if it is computed from data alone."""
    import pandas as pd
    from pytensor.compile import SharedVariable
    from pytensor.graph import Constant
    from pytensor.graph.traversal import graph_inputs
    from pytensor.tensor import TensorVariable

    from bayeswf.models.pymc.interpret import evaluate

    if isinstance(result, TensorVariable):
        leaves = (leaf for leaf in graph_inputs([result]) if not isinstance(leaf, Constant))
        is_data = all(isinstance(leaf, SharedVariable) and isinstance(leaf, TensorVariable) for leaf in leaves)
        return evaluate([result])[0][()] if is_data else None
    kinds = (int, float, np.generic, np.ndarray, pd.Series, pd.DataFrame, pd.Timestamp, pd.Timedelta)
    return result if isinstance(result, kinds) else None


def _merged(earlier: Any, now: Any) -> Any:
    """The earlier value. A label that it lacks, as of a new group, keeps its own."""
    import pandas as pd

    if isinstance(now, pd.Series | pd.DataFrame):
        return earlier.reindex_like(now).fillna(now) if type(earlier) is type(now) else now
    return earlier if np.shape(earlier) == np.shape(now) else now


def _like(result: Any, value: Any, function: Callable[..., Any]) -> Any:
    """A summary in the form that the call gives."""
    import pytensor.tensor as pt

    if isinstance(result, pt.TensorVariable):
        return pt.constant(np.asarray(value, dtype=result.dtype))
    if getattr(function, "__name__", "") == "transform":
        codes = function.__self__.ngroup().to_numpy()  # type: ignore[attr-defined]
        return value.take(codes).set_axis(result.index)
    return value


_playing: list[Playing] = []  # the user's code runs in one thread at a time


@contextmanager
def playing(rows: int, given: Tape) -> Iterator[Playing]:
    _playing.append(Playing(rows, given))
    try:
        yield _playing[-1]
    finally:
        _playing.pop()


def hook(site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
    return partial(_playing[-1].call, site, function) if _playing else function


class Hooking(ast.NodeTransformer):
    """Turns `x.mean()` into `HOOK(site, x.mean)()`."""

    def __init__(self, file: str) -> None:
        self._file = file

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        is_compiled = any(_COMPILED.search(ast.unparse(decorator)) for decorator in node.decorator_list)
        return node if is_compiled else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "attr", getattr(node.func, "id", None)) in NAMES:
            site = ast.Constant((self._file, node.end_lineno, node.end_col_offset))  # type: ignore[arg-type]
            node.func = ast.copy_location(ast.Call(ast.Name(HOOK, ast.Load()), [site, node.func], []), node.func)
        return node
