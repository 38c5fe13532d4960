# The check fails: the data want a slope near 10, which this prior all but excludes.
data: ../../workflows/data/sleepstudy.csv

models:
  sceptical:
    formula: Reaction ~ Days
    priors:
      b_Days: normal(0, 1)
    hypotheses: b_Days > 4

checks: prior_sensitivity

validation: none
