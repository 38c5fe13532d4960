"""Ranking and gating stored fits: bayeswf's own runs and those of other tools, in any mix, without sampling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bayeswf.core.errors import InputError, listing
from bayeswf.core.results import Results
from bayeswf.evaluate.comparing.baseline import hold
from bayeswf.evaluate.comparing.contenders import Contents, Ranked, rank_contents
from bayeswf.evaluate.comparing.sources import FitSource
from bayeswf.evaluate.outcome import all_checks, verdict_method
from bayeswf.models import stored
from bayeswf.models.stored.source import LogLikelihood, check_choices, check_size
from bayeswf.store.results_file import read_results

__all__ = ["Ranked", "gate_sides", "hold", "rank_stored"]


def rank_stored(
    sources: Sequence[FitSource], method: str | None, variables: Sequence[str], jobs: int, same_scale: bool
) -> Results:
    contents = _read(sources, variables)
    check_choices(_fits(contents), variables)
    return rank_contents(contents, _method(method, contents), jobs, same_scale).results


def gate_sides(
    sides: Sequence[Sequence[FitSource] | Results],
    method: str | None,
    variables: Sequence[str],
    jobs: int,
    same_scale: bool,
) -> list[Ranked]:
    """Each side of a gate as one set of results. A lone run stands as it is, and sets the method for the fits."""
    read = [_as_contents(side) if isinstance(side, Results) else _read(side, variables) for side in sides]
    check_choices([fit for side in read for fit in _fits(side)], variables)
    saved = [results for side in read for results in _saved(side).values()]
    shared = method or next((verdict_method(results.validation) for results in saved), None)
    return [_side(side, shared, method is not None, jobs, same_scale) for side in read]


def _as_contents(results: Results) -> Contents:
    return {FitSource("run", (), named=False): results}


def _side(side: Contents, method: str | None, asked: bool, jobs: int, same_scale: bool) -> Ranked:
    saved = _saved(side)
    if len(side) == len(saved) == 1 and not next(iter(saved)).named:
        (results,) = saved.values()
        if asked:  # the gate judges by the first method
            first = _method(method, side)
            results = results.model_copy(update={"validation": {first: results.validation[first]} | results.validation})
        return Ranked(results)
    ranked = rank_contents(side, _method(method, side), jobs, same_scale)
    required = {
        f"{name} of {model or source.name}": check
        for source, results in saved.items()
        for model, name, check in all_checks(results)
        if check.required
    }
    return replace(ranked, results=ranked.results.model_copy(update={"checks": required}))


def _read(sources: Sequence[FitSource], variables: Sequence[str]) -> Contents:
    contents = {source: _content(source, variables) for source in sources}
    for fit in _fits(contents):
        check_size(fit)
    return contents


def _content(source: FitSource, variables: Sequence[str]) -> Results | LogLikelihood:
    if not source.is_run:
        return stored.read([source.held] if source.held else source.paths, variables)
    results: Results = source.held.value if source.held else read_results(source.paths[0])
    return results


def _fits(contents: Contents) -> list[LogLikelihood]:
    return [each for each in contents.values() if isinstance(each, LogLikelihood)]


def _saved(contents: Contents) -> Mapping[FitSource, Results]:
    return {source: each for source, each in contents.items() if isinstance(each, Results)}


def _method(asked: str | None, contents: Contents) -> str:
    """The method asked for; or the one that gave each run its verdict; or loo."""
    runs = _saved(contents)
    first = {source.name: verdict_method(results.validation) for source, results in runs.items()}
    if asked is None and len(set(first.values())) > 1:
        told = listing(f"{name} by {method or 'none'}" for name, method in first.items())
        raise InputError(f"The runs were ranked by different methods: {told}.", remedy="Choose one with --method.")
    method = asked or next(iter(first.values()), None) or "loo"
    for source, results in runs.items():
        if method not in results.validation:
            remedy = (
                f"It has: {listing(results.validation) or 'none'}. Add the method to its workflow and run it again."
            )
            raise InputError(f"The run {source.name} has no scores by the method {method}.", remedy=remedy)
    others = [source for source in contents if source not in runs]
    if others and method not in ("loo", "waic"):
        cause = (
            f"The methods differ: {others[0].name} is a stored log-likelihood, which gives loo or waic, not {method}."
        )
        raise InputError(cause, remedy="Choose one of those with --method.")
    return method
