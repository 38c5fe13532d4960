"""The regression gate: results held against their workflow's thresholds, and against a baseline."""

from collections.abc import Collection, Mapping

from bayeswf.core.results import Finding, Results
from bayeswf.evaluate.gate import rules
from bayeswf.evaluate.gate.limits import own_limits, stricter_limits, thresholds
from bayeswf.evaluate.gate.rules import precheck
from bayeswf.workflow.spec import ModelSpec

__all__ = ["inherited_hypotheses", "judge", "no_baseline", "precheck"]


def judge(
    results: Results,
    baseline: Results | None = None,
    allow_removed: Collection[str] = (),
    left_out: Collection[str] = (),
) -> Results:
    """The results with the gate's outcomes and notes, in place of any earlier ones.

    `left_out` names models of the workflow that this run was told to skip, by their names now or in the baseline.
    Raises InputError where the two runs cannot be compared.
    """
    if baseline is None:
        said = list(rules.apply(results, own_limits(results), left_out))
    else:
        from bayeswf.evaluate.gate import baseline as against  # most of this package, which most runs never need

        limits = stricter_limits(baseline, results, against.namesakes(baseline, results))
        said = [
            *rules.apply(results, limits, left_out),
            *against.apply(baseline, results, limits, allow_removed, left_out),
        ]
        against.check_decided(said)
    findings = [finding for finding in results.findings if not finding.code.startswith("gate-")]
    findings += [entry for entry in said if isinstance(entry, Finding)]
    outcomes = [entry for entry in said if not isinstance(entry, Finding)]
    # A fit bends to bad rows until they look ordinary, so beside a failure of its model they are not cleared.
    failed = {outcome.model for outcome in outcomes if not outcome.passed}
    outcomes = [each for each in outcomes if not (each.rule == "new rows" and each.passed and each.model in failed)]
    return results.model_copy(update={"gate": tuple(outcomes), "findings": tuple(findings)})


def inherited_hypotheses(baseline: Results, models: Mapping[str, ModelSpec]) -> dict[str, list[str]]:
    """By model, the hypotheses that the baseline's gate holds it to, which the run must therefore evaluate."""
    wanted = thresholds(baseline).hypotheses
    return {name: [*wanted.get(name, ()), *wanted.get(spec.was or "", ())] for name, spec in models.items()}


def no_baseline(results: Results) -> Results:
    """The results with a warning that the baseline was missing."""
    message, advice = "There is no baseline yet, so nothing was held against one.", "Commit this run's results.json."
    finding = Finding(code="gate-no-baseline", severity="warning", message=message, advice=advice)
    return results.model_copy(update={"findings": (*results.findings, finding)})
