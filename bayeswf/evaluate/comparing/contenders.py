"""Stored fits, read, lined up and ranked."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bayeswf.core.arrays import Floats, Ints
from bayeswf.core.errors import InputError
from bayeswf.core.records import record
from bayeswf.core.results import Evidence, Finding, ModelResult, Pointwise, Results, Score, Validation
from bayeswf.core.version import VERSION
from bayeswf.evaluate.comparing import scoring
from bayeswf.evaluate.comparing.alignment import Alignment, align
from bayeswf.evaluate.comparing.evidence import weigh
from bayeswf.evaluate.comparing.notes import pairing_notes, scale_doubt
from bayeswf.evaluate.comparing.observations import Observations
from bayeswf.evaluate.comparing.sources import FitSource
from bayeswf.evaluate.neighbours import with_unlike_untrusted
from bayeswf.evaluate.pairing import MismatchError, pair_units
from bayeswf.evaluate.ranking import rank
from bayeswf.models.stored.source import LogLikelihood

type Contents = Mapping[FitSource, Results | LogLikelihood]


@record
class Ranked:
    """Results, with what only the fits' own files tell: their `observations`, and whether no name was chosen."""

    results: Results
    observations: Observations | None = None
    named_by_file: bool = False


@record
class Contender:
    """One model. `score` is None where its run could not score it; `checked` is true if its scale is known."""

    name: str
    score: Score | Evidence | None
    findings: Sequence[Finding]
    model: ModelResult | None = None
    checked: bool = True


def pointwise(score: Score | Evidence | None) -> Floats | None:
    return np.array(score.pointwise.elpd) if isinstance(score, Score) and score.pointwise else None


def first_pointwise(scores: Iterable[Score | Evidence | None]) -> Floats | None:
    return next((values for values in map(pointwise, scores) if values is not None), None)


def rank_contents(contents: Contents, method: str, jobs: int, same_scale: bool) -> Ranked:
    """Every refusal that needs only the files' headers comes before the first matrix is read."""
    seen = {
        source: Observations.of_results(each, method) if isinstance(each, Results) else Observations.of_fit(each)
        for source, each in contents.items()
    }
    first = max(seen, key=lambda source: seen[source].detail)
    aligned = _align(first, contents, seen, method)
    counts = Counter(name for source, each in contents.items() for name in _names(source, each, method))
    entries: list[Contender] = []
    with ThreadPoolExecutor(jobs) as pool:
        for source, found in aligned.items():
            if isinstance(content := contents[source], Results):
                own = list(_saved_entries(source, content, method, counts))
            else:
                score, findings = scoring.score(source.name, content, "waic" if method == "waic" else "loo", pool)
                own = [Contender(source.name, score, findings)]
            so_far = first_pointwise(entry.score for entry in entries)
            order = found.order(so_far, first_pointwise(entry.score for entry in own))
            for entry in own:
                checked = same_scale or (entry.checked and found.checked)
                entries.append(replace(entry, score=_reordered(entry.score, order), checked=checked))
    notes = pairing_notes({source.name: found for source, found in aligned.items()})
    reference = contents[first]
    like = reference if isinstance(reference, Results) else None
    results = _results(entries, method, like, seen[first], list(notes))
    results = with_unlike_untrusted(results, [each for each in contents.values() if isinstance(each, Results)])
    return Ranked(results, seen[first], not any(source.named or source.is_run for source in contents))


@contextmanager
def _naming(first: FitSource, second: FitSource) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        remedy = "Scores can be compared only for the same observations of the same response, split the same way."
        raise InputError(
            f"{first.name} and {second.name} cannot be compared, as {error.cause}.", None, remedy
        ) from None


def _align(
    first: FitSource, contents: Contents, seen: Mapping[FitSource, Observations], method: str
) -> dict[FitSource, Alignment]:
    """Each source against the first. Where that has no labels, those of the others still pair them with one another."""
    aligned, reference = {first: Alignment([np.arange(seen[first].size)], named=True, checked=True)}, contents[first]
    for source, content in contents.items():
        if source is first:
            continue
        with _naming(first, source):
            if isinstance(content, Results) and isinstance(reference, Results) and content.data and reference.data:
                aligned[source] = Alignment([_run_order(reference, content, method)], named=True, checked=True)
            else:
                aligned[source] = align(seen[first], seen[source])
    labelled = [] if seen[first].named else [source for source in aligned if seen[source].named]
    for source in labelled[1:]:
        with _naming(labelled[0], source):
            order = align(seen[labelled[0]], seen[source]).orders[0]
        aligned[source] = replace(aligned[source], orders=[order[each] for each in aligned[labelled[0]].orders])
    return aligned


def _run_order(first: Results, other: Results, method: str) -> Ints:
    pairing = pair_units(other, first, method)
    if not pairing.complete:
        shared, unit = len(pairing.new), first.validation[method].unit
        counts = f": they share {shared} of their {shared + pairing.only_new} and {shared + pairing.only_old} {unit}s"
        raise MismatchError("the data differ" + ("" if unit == "data" else counts))
    if pairing.responses_changed:
        raise MismatchError("the data differ: the same rows have other responses")
    if not pairing.exact:
        raise MismatchError("their rows are in different orders, with no data.id by which to pair them")
    if pairing.moved:
        raise MismatchError("the split differs")
    return pairing.old


def _names(source: FitSource, content: Results | LogLikelihood, method: str) -> list[str]:
    if isinstance(content, LogLikelihood):
        return [source.name]
    return list(dict.fromkeys([*content.validation[method].models, *content.models]))


def _saved_entries(source: FitSource, results: Results, method: str, counts: Counter[str]) -> Iterator[Contender]:
    """Checks stay behind, for a ranking does not fail."""
    validation, names = results.validation[method], _names(source, results, method)
    for name in names:
        if source.named and len(names) == 1:
            shown = source.name
        elif source.named or counts[name] > 1:
            shown = f"{source.name}/{name}"
        else:
            shown = name
        score, model = validation.models.get(name), results.models.get(name)
        if isinstance(score, Score) and (score.pointwise is None or len(score.pointwise.elpd) != validation.n):
            raise InputError("The pointwise scores in these results are damaged.", remedy="Make that run again.")
        doubts = [finding for finding in results.findings if finding.model == name and finding.severity != "note"]
        yield Contender(
            shown,
            score,
            [] if score and score.reliable else [finding.model_copy(update={"model": shown}) for finding in doubts],
            model and model.model_copy(update={"checks": {}}),
            name not in validation.unchecked,
        )


def _reordered(score: Score | Evidence | None, order: Ints) -> Score | Evidence | None:
    if not isinstance(score, Score) or score.pointwise is None:
        return score
    values = Pointwise(**{key: np.array(values)[order].tolist() for key, values in score.pointwise if values})
    position = np.argsort(order)
    troubles = tuple(trouble.model_copy(update={"unit": int(position[trouble.unit])}) for trouble in score.troubles)
    return score.model_copy(update={"pointwise": values, "troubles": troubles})


def _results(
    entries: Sequence[Contender], method: str, run: Results | None, seen: Observations, notes: list[Finding]
) -> Results:
    """In the order of `run`, whose thresholds they keep so that they can stand for it as a baseline."""
    if twice := [name for name, count in Counter(entry.name for entry in entries).items() if count > 1]:
        raise InputError(f"Two models are called {twice[0]}.", remedy="Name each fit, as in NAME=PATH.")
    like = run.validation[method] if run else None
    scores = {entry.name: entry.score for entry in entries if isinstance(entry.score, Score)}
    if scores or like is None:
        ranked, findings = rank(scores, method, like.unit, like.options) if like else rank(scores, method)
    else:
        ranked, findings = weigh({e.name: e.score for e in entries if isinstance(e.score, Evidence)}), []
    units = {key: getattr(like, key) for key in ("rows", "labels", "sizes", "members", "split")} if like else {}
    ranked = ranked.model_copy(update=units | {"unchecked": tuple(e.name for e in entries if not e.checked)})
    doubts = list(_scale_doubts(ranked))
    trusted = ranked.trusted and len(ranked.models) == len(entries) and not doubts
    return Results(
        rows=run.rows if run else ranked.n,
        versions=run.versions if run else {"bayeswf": VERSION},
        data=seen.data,
        observations=None if seen.data else seen.record(),
        models={entry.name: entry.model for entry in entries if entry.model},
        validation={method: ranked.model_copy(update={"trusted": trusted})},
        thresholds=run.thresholds if run else {},
        findings=(*(finding for entry in entries for finding in entry.findings), *notes, *doubts, *findings),
    )


def _scale_doubts(ranked: Validation) -> Iterator[Finding]:
    best = pointwise(ranked.models.get(ranked.best or ""))
    for name, score in ranked.models.items():
        unshown = name != ranked.best and (name in ranked.unchecked or ranked.best in ranked.unchecked)
        if unshown and best is not None and (scores := pointwise(score)) is not None:
            yield from scale_doubt(name, scores, str(ranked.best), best)
