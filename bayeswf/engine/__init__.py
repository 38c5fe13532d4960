"""Fitting: PyMC's densities become one compiled function for each model, and nutpie samples it."""
