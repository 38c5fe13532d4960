"""Discrete parameters: summed out of the density and the scores, and then drawn given the rest."""
