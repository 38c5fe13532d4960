# Three sizes of fish, with the label summed out. The order keeps the labels from swapping.
data: ../fish.csv
models:
  example:
    model: |
      w[1:3] ~ dirichlet(2)
      mu[1:3] ~ normal(20, 10, ordered=true)
      sigma ~ lognormal(0, 0.5)
      length ~ mixture(w, normal(mu[1], sigma), normal(mu[2], sigma), normal(mu[3], sigma))
