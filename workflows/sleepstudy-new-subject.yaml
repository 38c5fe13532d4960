# Which model best predicts a subject who was not in the sleep study?
# Data: reaction times of 18 subjects over ten days of short sleep (Belenky et al. 2003; sleepstudy in R's lme4).
data:
  path: data/sleepstudy.csv
  id: [Subject, Days]

priors:
  Intercept: normal(250, 100)
  b_Days: normal(0, 50)
  sigma: half_normal(50)

models:
  pooled:
    formula: Reaction ~ Days
  heterogeneous:              # learns nothing about a new subject, so it is scored from its priors
    formula: Reaction ~ Days
    group: Subject
    pooling: none
  varying_intercept:
    formula: Reaction ~ Days + (1 | Subject)
    priors:
      sd: half_normal(50)
  varying_slope:
    formula: Reaction ~ Days + (Days | Subject)
    priors:
      sd_Subject_Intercept: half_normal(50)
      sd_Subject_Days: half_normal(15)
      cor: lkj(2)

validation:
  - lgo: {group: Subject, metrics: [rmse, coverage]}   # a new subject's ten days, together
  - loo                                                # for contrast: another day of a known subject
