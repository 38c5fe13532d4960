"""What a fit is asked for, and how it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sampling:
    """Sampler settings; `draws` and `warmup` are for each chain. `remedies` bounds the further attempts.

    `method` is a key of `inference.samplers.SAMPLERS`, or None for the default. Each reads the settings that it knows.
    """

    chains: int = 4
    draws: int = 1000
    warmup: int = 400
    target_accept: float = 0.8
    remedies: int = 3
    method: str | None = None


@dataclass(frozen=True)
class Encoding:
    """What a fit learns from its training rows before sampling: centres, knots, default priors, reference levels."""

    learnt: Mapping[str, Sequence[float]] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)


class FitError(Exception):
    """No draws could be had, as when the density is nowhere finite. The text says why."""
