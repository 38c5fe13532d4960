# Are this model's posteriors calibrated?
data: ../../workflows/data/polls.csv

models:
  pooled:
    model: |
      theta ~ uniform(0, 1)
      remain ~ binomial(n, theta)

checks:
  - sbc: {simulations: 100}

validation: none
