"""`python: file.py:function`: a user's own `pymc.Model`, fitted and scored like any other model.

The function is a black box, so what it does is learnt by calling it on altered tables (`survey`, `appraisal`). It
always gets all the rows, and some are left out of the likelihood afterwards; but it is made to use the centres and
scales of the training rows (`summaries`, `leaves`). New rows get a longer model of their own (`extension`).

The modules that `adapter` imports at its top do without PyMC, so that an unchanged workflow need not load it.
"""
