"""What a caller of the Python API holds in memory, where the command line would have a file."""

from pathlib import Path
from typing import Any

from bayeswf.core.records import record


@record(eq=False)
class Held:
    """A DataFrame, a DataTree, an array or results. Messages call it `<name>` where they would name the file."""

    name: str
    value: Any

    def __str__(self) -> str:
        return f"<{self.name}>"


type Source = Path | Held


def was_held(file: str) -> bool:
    """Whether the name that a table keeps for its file is that of something held."""
    return file.startswith("<") and file.endswith(">")


def is_a(value: object, *kinds: str) -> bool:
    """Whether the value is of a kind such as `pandas.DataFrame`. The library is not imported to find out."""
    return any(f"{kind.__module__.partition('.')[0]}.{kind.__name__}" in kinds for kind in type(value).__mro__)


def is_frame(value: object) -> bool:
    return is_a(value, "pandas.DataFrame")


def is_draws(value: object) -> bool:
    """Whether the value could hold a fit's log-likelihood."""
    return is_frame(value) or is_a(value, "numpy.ndarray", "xarray.DataTree", "xarray.DataArray")


def kind_of(value: object) -> str:
    """Its type, for a message."""
    library, name = type(value).__module__.partition(".")[0], type(value).__name__
    return "None" if value is None else f"a value of type {name if library == 'builtins' else f'{library}.{name}'}"
