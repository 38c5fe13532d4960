# The check fails: one rate for all polls gives too little spread, and seldom as many landslides.
data: ../../workflows/data/polls.csv

models:
  pooled:
    model: |
      theta ~ uniform(0, 1)
      remain ~ binomial(n, theta)

checks:
  - posterior_predictive:
      statistics:
        landslides: sum(remain >= 9)

validation: none
