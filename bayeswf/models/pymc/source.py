"""Running the function that a `python:` key names. Whatever goes wrong in the user's code is an InputError."""

import ast
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import TextIO

from bayeswf.core.errors import InputError, Place, nearest
from bayeswf.core.records import record
from bayeswf.models.pymc import summaries
from bayeswf.models.pytensor_config import graph_work


@record(eq=False)
class PythonSource:
    """A user's function, its file, and the text and place in the workflow that name it."""

    function: Callable[[object], object]
    name: str
    path: Path
    reference: str
    place: Place

    def call(self, frame: object, output: TextIO | None = None) -> object:
        """The function's result. What it prints goes to `output`, or else to standard error."""
        with _running(self.path, self.place, output):
            return self.function(frame)

    def forming_density(self) -> AbstractContextManager[None]:
        return self.running("PyMC cannot form this model's density. ")

    def running(self, preamble: str) -> AbstractContextManager[None]:
        """For work on the function's model, which may call back into the user's code."""
        return _running(self.path, self.place, None, preamble)


def locate(reference: str, folder: Path, place: Place) -> tuple[Path, str]:
    """The file and the function's name in `file.py:function`, without running anything."""
    file, _, name = (part.strip() for part in reference.rpartition(":"))
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"'{reference}' does not name a function in a file.", place, "Write it as models.py:build.")
    path = folder / file
    if not path.is_file():
        raise InputError(f"There is no file {path}.", place, "The path is relative to the workflow file.")
    return path, name


def load(reference: str, folder: Path, place: Place) -> PythonSource:
    """Run the file afresh, as a module that can import its neighbours."""
    path, name = locate(reference, folder, place)
    loader = _Loader(f"bayeswf_user_{path.stem}", str(path.resolve()))
    spec = importlib.util.spec_from_file_location(loader.name, loader.path, loader=loader)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with _running(path, place, None):
        spec.loader.exec_module(module)
    if not callable(function := getattr(module, name, None)):
        own = (key for key, value in vars(module).items() if getattr(value, "__module__", None) == spec.name)
        raise InputError(f"{path} has no function '{name}'.", place, nearest(name, own))
    return PythonSource(function, name, path, reference, place)


class _Loader(SourceFileLoader):
    """Loads the user's own files with their summaries hooked, and never from a .pyc file, which could hide an edit."""

    def get_code(self, fullname: str) -> CodeType:
        tree = summaries.Hooking(self.path).visit(ast.parse(self.get_data(self.path), self.path))
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, summaries.HOOK, summaries.hook)
        super().exec_module(module)


@record
class _Neighbours:
    """Finds the modules that lie in the model's folder."""

    folder: Path

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top = self.folder / name.partition(".")[0]
        if not (top.is_dir() or top.with_suffix(".py").is_file()):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader) and Path(spec.loader.path).is_relative_to(self.folder):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


@contextmanager
def _running(path: Path, place: Place, output: TextIO | None, preamble: str = "") -> Iterator[None]:
    """Standard output is kept for results, so the user's code prints elsewhere."""
    with graph_work(), _importing_from(path.resolve().parent), redirect_stdout(output or sys.stderr):
        try:
            yield
        except (Exception, SystemExit) as error:
            cause = f"{preamble}{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
            raise InputError(cause, _origin(error, path) or place, f"Raised by the code named in {place}.") from error


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Put the folder on the import path, and then forget its modules, so that the next run sees any edits."""
    known, finder = set(sys.modules), _Neighbours(folder)
    sys.path.insert(0, str(folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        sys.path.remove(str(folder))
        for name in set(sys.modules) - known:
            top = name.partition(".")[0]
            if top not in known and ((folder / top).is_dir() or (folder / f"{top}.py").is_file()):
                del sys.modules[name]


def _origin(error: BaseException, path: Path) -> Place | None:
    """The innermost line of the user's own code, as opposed to a library's."""
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return Place(error.filename, error.lineno)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_relative_to(path.resolve().parent) and "site-packages" not in file.parts and file != Path(__file__):
            return Place(str(path.parent / file.relative_to(path.resolve().parent)), frame.lineno)
    return None
