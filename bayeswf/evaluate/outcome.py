"""What a set of results comes to: the method that gives the verdict, what failed, and the exit status."""

from collections.abc import Iterable, Iterator

from bayeswf.core.results import Check, Results

DONE, FAILED, UNRELIABLE = 0, 1, 3  # exit statuses; 2 is for bad input, which gives no results
DISPLAY_ONLY = ("dic", "aic")  # the methods that have no standard error, and so never give the verdict


def verdict_method(methods: Iterable[str]) -> str | None:
    """The first of the methods that may rank models."""
    return next((method for method in methods if method not in DISPLAY_ONLY), None)


def all_checks(results: Results) -> Iterator[tuple[str | None, str, Check]]:
    """Each check with its model, which is None for one that spans the models, and its name."""
    for model, result in results.models.items():
        yield from ((model, name, check) for name, check in result.checks.items())
    yield from ((None, name, check) for name, check in results.checks.items())


def failed_requirements(results: Results) -> list[tuple[str | None, str]]:
    """The model and name of each required check that failed."""
    return [(model, name) for model, name, check in all_checks(results) if check.required and not check.passed]


def ranked(results: Results) -> list[str]:
    """The models, best first."""
    method = verdict_method(results.validation)
    scored = results.validation[method].models if method else {}
    return [name for name in dict.fromkeys([*scored, *results.models]) if name in results.models]


def unreliable_fits(results: Results) -> list[str]:
    return [name for name, model in results.models.items() if model.health is None or not model.health.reliable]


def scale_in_doubt(results: Results) -> bool:
    """Whether stored fits may score the response on different scales."""
    return any(finding.code == "scale-unchecked" for finding in results.findings)


def trusted(results: Results) -> bool:
    """Whether every number that the verdict rests on is reliable; with nothing ranked, whether every fit is."""
    method = verdict_method(results.validation)
    return results.validation[method].trusted if method else not unreliable_fits(results)


def exit_status(results: Results) -> int:
    if failed_requirements(results) or not all(outcome.passed for outcome in results.gate):
        return FAILED
    return DONE if trusted(results) else UNRELIABLE
