# Coaching effects in eight schools, each with a known standard error.
data:
  path: data/schools.csv
  id: school

priors:
  Intercept: normal(0, 25)
  sd: half_normal(10)

models:
  pooled:
    formula: effect | se(se) ~ 1
  heterogeneous:
    formula: effect | se(se) ~ 1
    group: school
    pooling: none
  hierarchical:
    formula: effect | se(se) ~ 1 + (1 | school)
    derived:
      school_A: Intercept + r_school_Intercept[A]
    hypotheses: Intercept > 0

validation: loo
