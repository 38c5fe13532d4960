# A table of counts: each row stands for so many patients.
data: ../cures.csv
models:
  example:
    formula: cured | weights(patients) ~ dose
    family: bernoulli
