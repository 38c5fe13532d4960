"""`python: file.py:function`: a user's own `pymc.Model`, fitted and scored like any other model.

Its data are part of its graph, so the function always gets the whole table, and rows are left out of the likelihood
afterwards.
"""
