"""The interface between a run and whatever samples its fits: this machine's threads, or a cluster."""

from functools import cached_property
from typing import Protocol

from bayeswf.core.arrays import Ints
from bayeswf.core.protocols.fit import Encoding, Sampling
from bayeswf.core.records import record
from bayeswf.inference.chains import Chains
from bayeswf.inference.density import Fittable, ModelDensity


@record(eq=False)
class Task:
    """Everything that a fit's draws depend on."""

    model: Fittable
    rows: Ints
    encoding: Encoding | None
    sampling: Sampling
    seed: int
    label: str = ""  # which of the model's fits it is, for the display of progress

    @cached_property
    def density(self) -> ModelDensity:
        return self.model.density_on(self.rows, self.encoding)


class Executor(Protocol):
    @property
    def width(self) -> int:
        """How many fits must be in flight to keep it busy."""

    def sample(self, task: Task) -> Chains:
        """Wait for the fit, or raise FitError. Many threads may call at once."""

    def close(self) -> None:
        """Abandon the fits that are under way: their callers get `Stopped`."""
