# Three accounts of the sleep study, as a formula, in Stan and in PyMC. Does a curve or the shape of the noise matter more?
# The Stan program is of log(Reaction), so its scores get the Jacobian. It needs stanli: pip install '.[stan]'.
data: data/sleepstudy.csv

models:
  lines:                        # a line for each person, with normal noise
    formula: Reaction ~ Days + (Days | Subject)
    priors:
      Intercept: normal(250, 100)
      b_Days: normal(0, 50)
      sigma: half_normal(50)
      sd: half_normal(50)
  curves:                       # a curve for each person, on the log scale
    stan: models/sleep_curves.stan
    inputs:
      J: levels(Subject)
      person: index(Subject)
      y: log(Reaction)
    response: log(Reaction)
    hypotheses: power > 1
  growing_noise:                # lines, with heavy-tailed noise that grows by the day
    python: models/sleep_noise.py:growing_noise
    hypotheses: growth > 0

validation: loo
