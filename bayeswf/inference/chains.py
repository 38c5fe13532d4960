"""What every sampler gives back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np

from bayeswf.core.arrays import Floats, evenly_spaced
from bayeswf.core.records import record
from bayeswf.core.results import Health
from bayeswf.store.cache import Arrays, as_array


def spaced_draws(position: Floats, count: int) -> Floats:
    """So many of these draws, evenly spaced from the first to the last."""
    return position[:, evenly_spaced(position.shape[1], count)]


@record
class Chains:
    """`position` is coordinates by draws, chain after chain, in the density that has this `tuning`.

    `stats` has a value for each draw, under ArviZ's names. Every method gives `lp`, the log density.
    """

    position: Floats
    stats: Mapping[str, Floats]
    health: Health
    tuning: Arrays

    def with_health(self, **changes: object) -> Self:
        return replace(self, health=self.health.model_copy(update=changes))

    def arrays(self) -> dict[str, np.ndarray]:
        """As the cache keeps them, and a worker sends them."""
        arrays = {"position": self.position, "health": as_array(self.health.model_dump_json().encode())}
        arrays |= {f"stats.{name}": values for name, values in self.stats.items()}
        return arrays | {f"tuning.{name}": values for name, values in self.tuning.items()}

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        def group(prefix: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

        health = Health.model_validate_json(arrays["health"].tobytes())
        return cls(arrays["position"], group("stats."), health, group("tuning."))
