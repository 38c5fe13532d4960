"""Judging fitted models: validation methods, checks, the ranking, and the gate."""
