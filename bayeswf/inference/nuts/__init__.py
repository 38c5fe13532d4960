"""The No-U-Turn sampler (Hoffman and Gelman 2014), with its remedies. This module is a `samplers.Sampler`."""

from bayeswf.inference.nuts.attempts import sample
from bayeswf.inference.nuts.diagnosis import advice, findings

__all__ = ["CAUTION", "advice", "findings", "sample"]

CAUTION = "target_accept"
