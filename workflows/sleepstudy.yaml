# Reaction times of 18 people over 10 days of sleep deprivation. Do they differ, and do they resemble each other?
data: data/sleepstudy.csv

priors:
  Intercept: normal(250, 100)
  b_Days: normal(0, 50)
  sigma: half_normal(50)
  sd: half_normal(50)

models:
  pooled:                       # one line for everybody
    formula: Reaction ~ Days
  heterogeneous:                # a line for each person, unrelated to the others
    formula: Reaction ~ Days
    group: Subject
    pooling: none
  hierarchical:                 # a line for each person, drawn from a population
    formula: Reaction ~ Days
    group: Subject
    pooling: partial
    checks: [posterior_predictive]
  robust:                       # the same, allowing for the odd very slow or fast day
    formula: Reaction ~ Days
    group: Subject
    pooling: partial
    family: student_t
    hypotheses: b_Days > 0
    checks:
      - fake_data: {truth: posterior}   # would this design recover values like the fitted ones?
      - posterior_predictive

validation: loo
