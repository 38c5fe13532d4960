# An existing PyMC model beside a formula model.
# The data are simulated: height = top * dose / (2 + dose), with top 18, 20 or 24 by tray, plus normal noise with sd 1.
data: plants.csv

models:
  straight:
    formula: height ~ dose + tray
    priors:
      Intercept: normal(10, 10)
      b: normal(0, 5)
      sigma: half_normal(3)
  saturating:
    python: models.py:saturating
    derived:
      advantage: top[C] - top[A]
    hypotheses: [advantage > 0, half_dose < 3]

validation: [loo, kfold, bayes_factor]

gate:
  best: saturating
