# Does exactly half the seed sprout? The first model has no parameter.
data: ../garden.csv
models:
  half:
    model: |
      sprouted ~ binomial(sown, 0.5)
  free:
    model: |
      theta ~ beta(1, 1)
      sprouted ~ binomial(sown, theta)
validation: bayes_factor
