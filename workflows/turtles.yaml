# Does a hatchling turtle's survival depend on its clutch, beyond its birth weight?
# Data: survival (y) and weight (x) of 244 turtles in 31 clutches (Janzen, Tucker and Paukstis 2000; turtles in the
# R package bridgesampling). With these priors, Gronau, Singmann and Wagenmakers (2020) give a Bayes factor of 1.27
# for the model without clutches.
data: data/turtles.csv

models:
  weight_only:
    model: |
      alpha0 ~ normal(0, sqrt(10))
      alpha1 ~ normal(0, sqrt(10))
      y ~ bernoulli(Phi(alpha0 + alpha1 * x))
    hypotheses: [alpha1 > 0]
  with_clutch:
    model: |
      alpha0 ~ normal(0, sqrt(10))
      alpha1 ~ normal(0, sqrt(10))
      shifted ~ pareto(1, 1)          # the variance, shifted - 1, has density 1 / (1 + variance)^2
      sigma = sqrt(shifted - 1)
      z[clutch] ~ normal(0, 1)
      y ~ bernoulli(Phi(alpha0 + alpha1 * x + sigma * z[clutch]))
    hypotheses: [alpha1 > 0]

# The Bayes factor asks which model, with these priors, made the data; loo asks which predicts another turtle better.
validation: [bayes_factor, loo]
