"""Differential equations: their compiled rates, and the solver."""
