"""Whether a model's code can be seen, without running it, to depend on nothing but its own text and the data.

Such code need not be run again while neither has changed, which spares the import of PyMC. Any doubt means running it.
"""

import ast
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from bayeswf.store.cache import digest

_VERSIONED = {"numpy", "pandas", "pymc", "pytensor", "scipy", "xarray"}
_STANDARD = {"__future__", "collections", "dataclasses", "enum", "functools", "itertools", "math", "typing", "warnings"}

# The ways, in those libraries and in Python itself, to reach a file, a clock, chance, or the rest of the process.
_OUTSIDE = re.compile(
    r"(open|read|load|fetch)(_.*|txt|mat)?|.*(file|File|Store|Source|_csv|_zarr|_path|env|environ)|genfromtxt|fromregex"
    r"|memmap|get_data|datasets|tutorial|io|os|sys|input|eval|exec|compile|globals|vars|getattr|hash|id|set|frozenset"
    r"|now|utcnow|today|time_ns|random|rvs|draw|sample.*|shuffle|kmeans2?|qmc|config|get_option|options|__\w+__"
)
_HARMLESS = {"__name__", "__init__", "__call__"}
_MOMENTS = {"now", "today"}  # which pandas and NumPy read as dates


def sealed_key(path: Path) -> str | None:
    """A digest of the file and of those beside it that it imports; None if the code may read anything else."""
    root, texts, libraries, pending = path.parent, dict[Path, bytes](), set[str](), [path]
    while pending:
        if (file := pending.pop()) in texts:
            continue
        try:
            texts[file] = file.read_bytes()
            tree = ast.parse(texts[file])
        except (OSError, SyntaxError, ValueError):
            return None
        if any(map(_reaches_outside, ast.walk(tree))):
            return None
        for module in _imports(tree):
            top = module.partition(".")[0]
            if (root / top).is_dir():
                pending += sorted((root / top).rglob("*.py"))
            if (root / f"{top}.py").is_file():
                pending.append(root / f"{top}.py")
            elif top in _VERSIONED:
                libraries.add(top)
            elif top not in _STANDARD and not (root / top / "__init__.py").is_file():
                return None
    files = sorted((file.relative_to(root).as_posix(), text) for file, text in texts.items())
    return digest(files, [version(name) for name in sorted(libraries)])


def _imports(tree: ast.AST) -> Iterator[str]:
    """A relative import stays within a package, all of whose files are read."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module or ""


def _reaches_outside(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="set" | "id" | "eval"):  # a tensor's methods, and a column's name
            return False
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name not in _HARMLESS and bool(_OUTSIDE.fullmatch(name))
        case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
            return name != "__future__" and any(map(_OUTSIDE.fullmatch, name.split(".")))
        case ast.Constant(value=str(text)):
            return text.lower() in _MOMENTS
    return isinstance(node, ast.Set | ast.SetComp)  # whose order differs from one process to the next
