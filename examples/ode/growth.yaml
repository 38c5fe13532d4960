# Logistic growth from an unknown initial value.
data: {path: ../../workflows/data/bacteria.csv, time: hour}
models:
  example:
    model: |
      r ~ half_normal(1)
      capacity ~ lognormal(4, 1)
      n0 ~ lognormal(1, 1)
      sigma ~ half_normal(5)
      count ~ normal(N, sigma)
    ode:
      start: 0
      states:
        N: {initial: n0, rate: r * N * (1 - N / capacity)}
