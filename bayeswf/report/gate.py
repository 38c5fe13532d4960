"""The gate's section: what failed, what changed, what was not judged, and last what passed."""

from bayeswf.core.results import Finding, GateOutcome, Results
from bayeswf.core.text import counted
from bayeswf.report.sections import Item, Paragraph, Section, TextBlock, Tone

FAILED, WARNING, CHANGED, NOT_JUDGED, PASSED = "FAILED", "warning", "changed", "not judged", "passed"
ORDER = (FAILED, WARNING, CHANGED, NOT_JUDGED, PASSED)
_TONES: dict[str, Tone] = {FAILED: "bad", WARNING: "warning", CHANGED: "plain", NOT_JUDGED: "warning", PASSED: "good"}
_FINDINGS = {  # any other is a warning, or a note of a change
    "gate-new-model": NOT_JUDGED,
    "gate-no-baseline": NOT_JUDGED,
    "gate-not-run": NOT_JUDGED,
    "gate-unreliable-baseline": WARNING,
}
_ACCOUNTS = {"data": CHANGED, "removed": NOT_JUDGED}  # the outcomes that, in passing, only tell what happened


def owns(finding: Finding) -> bool:
    return finding.code.startswith("gate-")


def section(results: Results) -> Section:
    items = [*map(_of_outcome, results.gate), *map(_of_finding, filter(owns, results.findings))]
    items.sort(key=lambda item: (ORDER.index(item.label), not item.details))
    blocks: list[TextBlock] = [_headline(items), *items] if items else []
    return Section("gate", "Gate", blocks)


def refusal(message: str) -> Section:
    """For a command that stopped before it had results."""
    return Section("gate", "No verdict", [Item("REFUSED", "nothing was judged", message, tone="bad")])


def _headline(items: list[Item]) -> Paragraph:
    failed = sum(item.label == FAILED for item in items)
    passed = sum(item.label == PASSED for item in items)
    if failed:
        return Paragraph(f"The gate FAILED on {failed:,} of {counted(failed + passed, 'rule')}.", "bad")
    if passed:
        return Paragraph(f"The gate passed on {counted(passed, 'rule')}.", "good")
    return Paragraph("The gate judged nothing.", "warning")


def _of_outcome(outcome: GateOutcome) -> Item:
    label = _ACCOUNTS.get(outcome.rule, PASSED) if outcome.passed else FAILED
    return Item(label, outcome.rule, outcome.message, outcome.details, _TONES[label])


def _of_finding(finding: Finding) -> Item:
    label = _FINDINGS.get(finding.code, CHANGED if finding.severity == "note" else WARNING)
    subject = f"{finding.code} ({finding.model})" if finding.model else finding.code
    return Item(label, subject, finding.message, [f"Next: {finding.advice}"] if finding.advice else [], _TONES[label])
