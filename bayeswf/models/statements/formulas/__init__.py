"""Formulas, as in brms and lme4, lowered to statements."""
