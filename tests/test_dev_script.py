"""The `dev` script, with a stand-in interpreter that installs nothing and logs what it is asked."""

import os
import shutil
import subprocess

import pytest
from paths import ROOT

NEW_PYTHON = """#!/bin/sh
if [ "$2" = venv ]; then
    mkdir -p "$3/bin" && cp "$0" "$3/bin/python"
    printf '#!/bin/sh\\necho "${0##*/} $1"\\n' | tee "$3/bin/uv" >"$3/bin/bayeswf"
    chmod +x "$3"/bin/*
fi
"""
OLD_PYTHON = '#!/bin/sh\n[ "$1" = --version ] && echo Python 3.11.7\n'


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "a checkout"
    folder.mkdir()
    shutil.copy(ROOT / "dev", folder)
    (folder / "pyproject.toml").write_text("one")
    return folder


def dev(checkout, interpreter):
    python = checkout.parent / "python"
    python.write_text(interpreter)
    python.chmod(0o755)
    environment = {"PATH": os.environ["PATH"], "PYTHON": str(python)}
    return subprocess.run([checkout / "dev", "run", "w.yaml"], env=environment, capture_output=True, text=True)


def test_it_installs_once_and_again_when_the_project_changes(checkout):
    first, second = dev(checkout, NEW_PYTHON), dev(checkout, NEW_PYTHON)
    (checkout / "pyproject.toml").write_text("two")
    third = dev(checkout, NEW_PYTHON)
    assert [done.stdout for done in (first, second, third)] == ["bayeswf run\n"] * 3
    assert ["uv pip" in done.stderr for done in (first, second, third)] == [True, False, True]


def test_an_old_interpreter_gets_one_line(checkout):
    done = dev(checkout, OLD_PYTHON)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "needs Python 3.12 or later" in line and "Python 3.11.7" in line
    assert not (checkout / ".venv").exists()
