"""Definitions through their own lag, as a block that scans each series."""
