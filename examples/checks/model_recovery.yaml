# If subjects did differ, or did not, would the comparison show it?
data: ../../workflows/data/sleepstudy.csv

models:
  pooled:
    formula: Reaction ~ Days
  varying_intercept:
    formula: Reaction ~ Days + (1 | Subject)

checks:
  - model_recovery: {repeats: 10}
