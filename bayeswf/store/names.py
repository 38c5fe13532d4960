"""Names that must be taken apart or made safe: those of indexed parameters, and those of models as files."""

import hashlib
import re
from collections.abc import Iterable

from bayeswf.core.records import record

INDEXED = re.compile(r"(.+?)\[(.*)\]", re.DOTALL)
# Short, with no odd character, and not one of the names that Windows keeps for devices.
PLAIN_FILE = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)(\.|$))\w[\w .+()-]{0,59}")


@record
class ParameterFamily:
    """A scalar, which has no labels, or the members of one indexed parameter: `b_Days[308]` has the label 308."""

    name: str
    members: tuple[str, ...]
    labels: tuple[str, ...]


def families(names: Iterable[str]) -> list[ParameterFamily]:
    """The names grouped by parameter, in order of first appearance."""
    groups: dict[tuple[str, bool], dict[str, str]] = {}  # a scalar may share its name with an indexed parameter
    for name in names:
        if indexed := INDEXED.fullmatch(name):
            groups.setdefault((indexed[1], True), {})[name] = indexed[2]
        else:
            groups[name, False] = {name: ""}
    found = []
    for (name, is_indexed), labels in groups.items():
        found.append(ParameterFamily(name, tuple(labels), tuple(labels.values()) if is_indexed else ()))
    return found


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """For each name, a stem that stays inside a folder and is its own on any file system, case-blind ones too."""
    stems: dict[str, str] = {}
    for name in names:
        if PLAIN_FILE.fullmatch(name) and name.lower() not in map(str.lower, stems.values()):
            stems[name] = name
        else:
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10]
            stems[name] = f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[:40]}_.{digest}"
    return stems
