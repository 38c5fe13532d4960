"""Sampling the scales of a conditionally normal model with its vector integrated out, and then the vector exactly."""

from bayeswf.inference.collapsed.attempt import CAUTION, advice, findings, sample

__all__ = ["CAUTION", "advice", "findings", "sample"]
