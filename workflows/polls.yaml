# Thirty small referendum polls (simulated). Is there one rate of support, or one for each poll?
data:
  path: data/polls.csv
  id: poll

models:
  pooled:
    model: |
      theta ~ uniform(0, 1)
      remain ~ binomial(n, theta)
    hypotheses: theta > 0.5
  heterogeneous:
    model: |
      theta[poll] ~ uniform(0, 1)
      remain ~ binomial(n, theta[poll])
  hierarchical:
    model: |
      alpha ~ beta(5, 5)
      kappa ~ pareto(1, 0.3)
      theta[poll] ~ beta(alpha * kappa, (1 - alpha) * kappa)
      remain ~ binomial(n, theta[poll])
    derived:
      referendum: theta[new]    # the vote itself, as one more poll
    hypotheses: theta[new] > 0.5

checks:
  - posterior_predictive:
      statistics:
        landslides: sum(remain >= 9)

validation: loo
