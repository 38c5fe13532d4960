"""What a reviewer reads: the gate first, in a size and shape that the CI services take."""

import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from paths import ROOT
from records import GOOD, HEALTHY, results, summary

from bayeswf.cli import main
from bayeswf.core.results import Finding, GateOutcome, ModelResult
from bayeswf.report import document, junit, markdown

GITHUB_COMMENT = 65_536
OUTCOMES = (
    GateOutcome(rule="baseline", model="a", passed=True, message="a scores the same."),
    GateOutcome(rule="data", passed=True, message="The values of price changed."),
    GateOutcome(rule="baseline", model="b", passed=False, message="b lost 30.", details=("now: y ~ z",)),
)
FINDINGS = (
    Finding(code="gate-new-model", severity="note", model="c", message="It is new."),
    Finding(code="gate-large-gain", severity="warning", model="a", message="It gained."),
    Finding(code="few-units", severity="note", message="Few."),
)


def judged(outcomes=OUTCOMES, findings=FINDINGS, **changes):
    return results({"a": GOOD}).model_copy(update={"gate": outcomes, "findings": findings, **changes})


def test_the_gate_leads_with_what_failed_then_what_changed_and_what_was_not_judged():
    first, *others = document.sections(judged())
    headline, *items = first.blocks
    assert headline.text == "The gate FAILED on 1 of 2 rules."
    assert [(item.label, item.subject) for item in items] == [
        ("FAILED", "baseline"),
        ("warning", "gate-large-gain (a)"),
        ("changed", "data"),
        ("not judged", "gate-new-model (c)"),
        ("passed", "baseline"),
    ]
    assert [item.subject for each in others if each.kind == "findings" for item in each.blocks] == ["few-units"]
    assert document.sections(judged(outcomes=()))[0].blocks[0].text == "The gate judged nothing."
    assert document.sections(judged((), ()))[0].kind == "fits"


@pytest.mark.parametrize(("models", "failures"), [(1, 1), (200, 1), (200, 3000)])
def test_markdown_fits_a_comment_and_keeps_what_matters_most(models, failures):
    fitted = ModelResult(parameters={f"β{k}": summary(k) for k in range(8)}, health=HEALTHY)
    long = GateOutcome(rule="baseline", passed=False, message="é" * 30, details=("now: " + "x * " * 30_000,))
    more = [long.model_copy(update={"details": ()})] * (failures - 1)
    run = judged((*OUTCOMES, long, *more), models={"a": fitted} | {f"m{k}": fitted for k in range(models - 1)})
    text = markdown.render(document.sections(run))
    assert len(text.encode()) < GITHUB_COMMENT
    assert re.findall("^### (.*)", text, re.MULTILINE)[:2] == ["Gate", "Verdict"]
    assert "b lost 30." in text and "Few." in text
    assert text.count("<details>") == text.count("</details>")
    assert (markdown.CUT in text) == (models > 1)


def test_junit_starts_with_the_gate_and_no_two_cases_share_a_name():
    odd = [GateOutcome(rule=rule, passed=False, message="No.") for rule in ("best", "best", "best (2)", "\0", "\\x00")]
    root = ElementTree.fromstring(junit.render(judged((*OUTCOMES, *odd))).encode())
    names = [case.get("name") for case in root.iter("testcase")]
    assert names[0] == "baseline: b"
    assert len(set(names)) == len(names) == int(root.get("tests"))
    assert int(root.get("failures")) == 6


@pytest.mark.parametrize("command", ["run", "compare"])
def test_a_refusal_is_in_the_test_report_and_in_the_summary(command, tmp_path, capsys):
    absent = str(tmp_path / "<absent>")
    assert main([command, absent, "--format", "junit"]) == 2
    root = ElementTree.fromstring(capsys.readouterr().out.encode())
    assert root.get("errors") == "1" and "<absent>" in root.find(".//error").text
    assert main([command, absent, "--format", "markdown"]) == 2
    assert "**REFUSED**" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")
@pytest.mark.parametrize("status", [0, 1, 2, 3])
def test_the_gitlab_job_leaves_its_report_and_ends_with_the_status_of_the_run(status, tmp_path):
    job = yaml.safe_load((ROOT / "examples" / "ci" / "gitlab-ci.yml").read_text())["gate"]
    script = "\n".join([f'bayeswf() {{ echo "$1"; return {status}; }}', *job["script"]])
    assert subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ, check=False).returncode == status
    assert (tmp_path / job["artifacts"]["reports"]["junit"]).read_text() == "run\n"
