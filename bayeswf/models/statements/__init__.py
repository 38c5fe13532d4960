"""Formula, statement and ODE models: their densities, bound to data, and their draws."""
