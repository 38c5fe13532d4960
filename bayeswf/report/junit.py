"""Results as JUnit XML. A test case fails exactly when it would make the exit status other than 0."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from xml.etree import ElementTree

from bayeswf.core.records import record
from bayeswf.core.results import Finding, Results
from bayeswf.core.text import printable
from bayeswf.evaluate import outcome
from bayeswf.report import gate, verdict


@record
class Case:
    """`state` is empty for a pass, "failure", "error" for a refusal, or "skipped" for what the status overlooks."""

    suite: str
    name: str
    state: str
    message: str
    details: tuple[str, ...] = ()


def render(results: Results) -> str:
    return _document(list(_distinct(_cases(results))))


def refusal(message: str) -> str:
    """For a command that stopped before it had results, so that the test report says why."""
    cause, *rest = message.split("\n")
    return _document([Case("gate", "there are results to judge", "error", cause, tuple(rest))])


def _distinct(cases: Iterable[Case]) -> Iterator[Case]:
    """Of the cases that share a name, GitLab shows the first alone."""
    taken = set[str]()
    for case in cases:
        name, count = printable(case.name), 1
        while name in taken:
            count += 1
            name = f"{printable(case.name)} ({count})"
        taken.add(name)
        yield replace(case, name=name)


def _document(cases: list[Case]) -> str:
    root = ElementTree.Element("testsuites", _counts("bayeswf", cases))
    for name in dict.fromkeys(case.suite for case in cases):
        members = [case for case in cases if case.suite == name]
        ElementTree.SubElement(root, "testsuite", _counts(f"bayeswf.{name}", members)).extend(map(_element, members))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode()


def _cases(results: Results) -> Iterator[Case]:
    for rule in sorted(results.gate, key=lambda rule: rule.passed):
        name = f"{rule.rule}: {rule.model}" if rule.model else rule.rule
        yield Case("gate", name, "" if rule.passed else "failure", rule.message, rule.details)
    for finding in filter(gate.owns, results.findings):
        name = f"{finding.code}: {finding.model}" if finding.model else finding.code
        yield Case("gate", name, "skipped", finding.message, (finding.advice,))
    findings = tuple(_line(finding) for finding in results.findings if not gate.owns(finding))
    state = "" if outcome.trusted(results) else "failure"
    yield Case("verdict", "the verdict is reliable", state, verdict.sentence(results), findings)
    for name, model in results.models.items():
        faults = model.health.faults if model.health else ("the fit failed",)
        yield Case("fits", name, "skipped" if faults else "", "; ".join(faults))
    for owner, name, check in outcome.all_checks(results):
        if_failed = "failure" if check.required else "skipped"
        state = "" if check.passed else if_failed
        yield Case("checks", f"{name} of {owner}" if owner else name, state, check.summary)


def _line(finding: Finding) -> str:
    model = f" {finding.model}" if finding.model else ""
    return f"{finding.severity} [{finding.code}]{model}: {finding.message} {finding.advice}".strip()


def _counts(name: str, cases: list[Case]) -> dict[str, str]:
    states = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {key: str(sum(case.state == state for case in cases)) for key, state in states.items()}
    return {"name": name, "tests": str(len(cases)), **counts}


def _element(case: Case) -> ElementTree.Element:
    element = ElementTree.Element("testcase", classname=f"bayeswf.{case.suite}", name=case.name)
    text = printable("\n".join([case.message, *case.details]), keep="\n")
    if case.state:
        ElementTree.SubElement(element, case.state, message=printable(case.message)).text = text
    elif text:
        ElementTree.SubElement(element, "system-out").text = text
    return element
