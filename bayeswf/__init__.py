"""Fit, check and compare Bayesian models."""

__version__ = "0.1.0"
