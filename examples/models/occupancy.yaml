# Newts may be in a pond and not be seen. Whether each pond has them is summed out, and then drawn.
data: ../ponds.csv
models:
  example:
    model: |
      psi ~ beta(2, 2)
      detect ~ beta(2, 2)
      present[pond] ~ bernoulli(psi)
      seen ~ bernoulli(present[pond] * detect)
    derived: {occupied: sum(present)}
