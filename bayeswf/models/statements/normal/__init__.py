"""Conditional normality: the parameters that are one normal vector given the rest, which are called the scales."""
