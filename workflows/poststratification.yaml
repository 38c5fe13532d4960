# Multilevel regression with poststratification (MRP). The survey and the census are simulated.
#
# The young and the educated were likelier to answer, and likelier to be in favour, so the survey's own share is too
# high. Weigh the model's cells by the census instead, for the whole country and then for each region:
#
#   bayeswf run workflows/poststratification.yaml
#   bayeswf effects bayeswf-runs/poststratification --data workflows/data/simulated-census.csv --weights people
#   bayeswf effects bayeswf-runs/poststratification --data workflows/data/simulated-census.csv --weights people --by region

data:
  path: data/simulated-survey.csv
  levels: {education: [school, college, degree]}

priors:
  Intercept: normal(0, 1.5)
  b: normal(0, 1)
  sd: half_normal(0.5)

models:
  by_age:
    formula: support ~ urban + (1 | age) + (1 | region)
    family: bernoulli
  by_age_and_education:
    formula: support ~ urban + education + (1 | age) + (1 | region)
    family: bernoulli

effects: [education]
