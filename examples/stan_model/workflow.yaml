# An existing Stan program beside a formula model. It needs stanli: pip install '.[stan]'.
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
    stan: saturating.stan
    inputs:
      J: levels(tray)
      g: index(tray)
    response: height
    hypotheses: ["top[3] > top[1]", half_dose < 3]

validation: [loo, bayes_factor]
