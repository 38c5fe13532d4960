"""Results as JUnit XML. A test case fails exactly when it would make the exit status other than 0."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from bayeswf import outcome
from bayeswf.report import verdict
from bayeswf.report.text import printable
from bayeswf.results import Results


@dataclass(frozen=True)
class Case:
    """`state` is empty for a pass, "failure", or "skipped" for a fault that the exit status overlooks."""

    suite: str
    name: str
    state: str
    message: str
    details: tuple[str, ...] = ()


def render(results: Results) -> str:
    cases = list(_cases(results))
    root = ElementTree.Element("testsuites", _counts("bayeswf", cases))
    for name in dict.fromkeys(case.suite for case in cases):
        members = [case for case in cases if case.suite == name]
        ElementTree.SubElement(root, "testsuite", _counts(f"bayeswf.{name}", members)).extend(map(_element, members))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode()


def _cases(results: Results) -> Iterator[Case]:
    findings = tuple(
        f"{f.severity} [{f.code}]{f' {f.model}' if f.model else ''}: {f.message} {f.advice}".strip()
        for f in results.findings
    )
    state = "" if outcome.trusted(results) else "failure"
    yield Case("verdict", "the verdict is reliable", state, verdict.sentence(results), findings)
    for name, model in results.models.items():
        faults = model.health.faults if model.health else ("the fit failed",)
        yield Case("fits", name, "skipped" if faults else "", "; ".join(faults))
    for owner, name, check in outcome.all_checks(results):
        state = "" if check.passed else "failure" if check.required else "skipped"
        yield Case("checks", f"{name} of {owner}" if owner else name, state, check.summary)
    for rule in results.gate:
        name = f"{rule.rule}: {rule.model}" if rule.model else rule.rule
        yield Case("gate", name, "" if rule.passed else "failure", rule.message, rule.details)


def _counts(name: str, cases: list[Case]) -> dict[str, str]:
    failures, skipped = (str(sum(case.state == state for case in cases)) for state in ("failure", "skipped"))
    return {"name": name, "tests": str(len(cases)), "failures": failures, "errors": "0", "skipped": skipped}


def _element(case: Case) -> ElementTree.Element:
    element = ElementTree.Element("testcase", classname=f"bayeswf.{case.suite}", name=printable(case.name))
    text = printable("\n".join([case.message, *case.details]), keep="\n")
    if case.state:
        ElementTree.SubElement(element, case.state, message=printable(case.message)).text = text
    elif text:
        ElementTree.SubElement(element, "system-out").text = text
    return element
