# Two kinds of plant, with the label summed out. The bound keeps the labels from swapping.
data: ../garden.csv
models:
  example:
    model: |
      short ~ normal(17, 2)
      tall ~ normal(23, 2, lower=short)
      share ~ beta(4, 4)
      sigma ~ lognormal(0.5, 0.5)
      height ~ mixture(share, normal(short, sigma), normal(tall, sigma))
