"""Fit, check and compare Bayesian models.

The names below load on first use, so that importing bayeswf imports no scientific library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from bayeswf.core.version import VERSION

if TYPE_CHECKING:
    from bayeswf.api import (
        apply_gate,
        compare,
        estimate_effects,
        exit_status,
        load_draws,
        load_results,
        load_run,
        predict_rows,
        run_workflow,
        show_tables,
        verdict,
        write_report,
    )
    from bayeswf.core.errors import InputError
    from bayeswf.core.results import Results
    from bayeswf.run.finished import Run

__version__ = VERSION

__all__ = [
    "InputError",
    "Results",
    "Run",
    "apply_gate",
    "compare",
    "estimate_effects",
    "exit_status",
    "load_draws",
    "load_results",
    "load_run",
    "predict_rows",
    "run_workflow",
    "show_tables",
    "verdict",
    "write_report",
]

_HOMES = {
    "InputError": "core.errors",
    "Results": "core.results",
    "Run": "run.finished",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'bayeswf' has no attribute '{name}'")
        return getattr(import_module(f"bayeswf.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
