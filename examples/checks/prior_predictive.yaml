# Do these priors allow only reaction times that a person could have?
data: ../../workflows/data/sleepstudy.csv

models:
  line:
    formula: Reaction ~ Days
    priors:
      Intercept: normal(300, 60)
      b_Days: normal(0, 15)
      sigma: half_normal(50)

checks:
  - prior_predictive: {range: [0, 1000]}

validation: none
