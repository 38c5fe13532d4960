"""The code behind a `python:` model, as lines that a reviewer can compare. Comments and layout make no difference."""

import ast
from collections.abc import Iterable
from pathlib import Path

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def excerpt(path: Path, function: str) -> list[str]:
    """The function, and what it uses from the top level of its own file and of the files beside it."""
    files: dict[Path, list[ast.stmt]] = {}
    used: set[ast.stmt] = set()
    seen: set[tuple[Path, str]] = set()
    pending = [(path, function)]
    while pending:
        file, name = pending.pop()
        if (file, name) in seen:
            continue
        seen.add((file, name))
        if file not in files:
            files[file] = ast.parse(file.read_bytes()).body
        for statement in files[file]:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                pending += _imported(statement, name, file, path.parent)
            elif name in _assigned(statement):
                used.add(statement)
                pending += [(file, each) for each in _read(statement)]
    lines = []
    for file in sorted(files, key=lambda file: (file != path, file)):
        if file != path:
            lines.append(f"# from {file.relative_to(path.parent).as_posix()}")
        lines += [line for statement in files[file] if statement in used for line in _lines(statement)]
    return lines


def _assigned(statement: ast.stmt) -> set[str]:
    """The names that a statement defines or alters, as in `PRIORS["b"] = 2`."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    stores = (node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store))
    return {node.id for store in stores for node in ast.walk(store) if isinstance(node, ast.Name)}


def _read(statement: ast.stmt) -> set[str]:
    """Its names, and dotted ones such as `features.rolling`."""
    return {ast.unparse(node) for node in ast.walk(statement) if isinstance(node, ast.Name | ast.Attribute)}


def _imported(statement: ast.Import | ast.ImportFrom, name: str, file: Path, root: Path) -> Iterable[tuple[Path, str]]:
    """The file of the user's own that this import takes the name from, if any, and the name that it has there."""
    for alias in statement.names:
        local = alias.asname or alias.name
        if local != "*" and name != local and not name.startswith(f"{local}."):
            continue
        parts = (name if local == "*" else alias.name + name.removeprefix(local)).split(".")
        folder = root
        if isinstance(statement, ast.ImportFrom):
            parts = [*filter(None, (statement.module or "").split(".")), *parts]
            folder = file.parents[statement.level - 1] if statement.level else root
        *packages, member = parts
        if not packages:
            continue
        module = folder.joinpath(*packages)
        for candidate in (module.with_name(f"{module.name}.py"), module / "__init__.py"):
            if candidate.is_file() and candidate.is_relative_to(root):
                yield candidate, member


def _lines(statement: ast.stmt) -> list[str]:
    for node in ast.walk(statement):
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return [line for line in ast.unparse(statement).splitlines() if line.strip()]
