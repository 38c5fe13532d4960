"""Every workflow and command that the project ships or documents must work."""

import re
import shlex
import shutil

import pytest
import yaml
from paths import ROOT

from bayeswf.cli import main
from bayeswf.run.runner import RunOptions, prepare, run

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FILES = sorted([*ROOT.glob("workflows/*.yaml"), *ROOT.glob("examples/*/*.yaml")])
SMALL = [path for path in FILES if path.parent.name in ("models", "ode", "validation")]
# These run in the everyday suite, and the other examples and pages with the slow tests.
QUICK = {"models/offset", "models/latent-ar1", "ode/growth", "validation/kfold", "docs/show", "docs/ci"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def short(path):
    return f"{path.parent.name}/{path.stem}"


def mostly_slow(paths):
    return [pytest.param(path, marks=() if short(path) in QUICK else pytest.mark.slow) for path in paths]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "workflows" / "data", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "workflows", tmp_path / "workflows")
    shutil.copytree(ROOT / "examples" / "python_model", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("path", FILES, ids=short)
def test_a_shipped_workflow_is_valid(path):
    assert prepare(path, run_code=False).workflow.models


@pytest.mark.parametrize("path", mostly_slow(SMALL), ids=short)
def test_an_example_runs_to_a_trusted_result(path):
    results = run(prepare(path), RunOptions()).results
    assert all(model.health.reliable for model in results.models.values())
    assert next(iter(results.validation.values())).trusted


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_the_workflows_on_a_page_are_valid(page, folder):
    for text in blocks(page, "yaml"):
        if {"data", "models"} <= set(yaml.safe_load(text)):
            (folder / "page.yaml").write_text(text)
            assert prepare(folder / "page.yaml", run_code=False).workflow.models


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=short)
def test_the_links_on_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def commands(page):
    lines = [*"".join(blocks(page, "sh")).splitlines(), *re.findall(r"^\$ (.*)", page.read_text(), re.MULTILINE)]
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("bayeswf ", "cp "))]


@pytest.mark.parametrize("page", mostly_slow(filter(commands, PAGES)), ids=short)
def test_the_commands_on_a_page(page, folder, monkeypatch):
    """Those that need a cluster or another tool's files have tests of their own, so only their options are read.

    A report's plots are made but not laid out and rendered, which takes most of its time and is in `test_report`.
    """
    monkeypatch.setattr("matplotlib.layout_engine.ConstrainedLayoutEngine.execute", lambda *_: None)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    (folder / "workflow.yaml").write_text("data: sleepstudy.csv\nmodels:\n  line:\n    formula: Reaction ~ Days\n")
    (folder / "new.csv").write_text("Days,Subject\n10,308\n10,newcomer\n")
    for program, *arguments in commands(page):
        if program == "cp":
            shutil.copy(*arguments)
        else:
            needs_more = "--scheduler" in arguments or any(argument.endswith(".nc") for argument in arguments)
            assert main([*arguments, "--help"] if needs_more else arguments) == 0, arguments


def test_the_glossary_has_every_finding_code():
    source = "".join(path.read_text() for path in ROOT.glob("bayeswf/**/*.py"))
    listed = set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs" / "findings.md").read_text(), re.MULTILINE))
    assert set(re.findall(r'code="([a-z-]+)"', source)) <= listed
    assert [code for code in listed if f'"{code.removeprefix("misfit-")}"' not in source] == []
