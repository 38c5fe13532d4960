# Growth of a bacterial culture (simulated): logistic against exponential, and three models of the errors.
data:
  path: data/bacteria.csv
  time: hour

models:
  exponential:
    model: |
      alpha ~ half_normal(0.5)
      n0 ~ normal(5, 2, lower=0)
      sigma ~ half_cauchy(1)
      count ~ normal(N, sigma)
    ode:
      start: 0
      states:
        N:
          initial: n0
          rate: alpha * N
  logistic_additive:
    model: |
      alpha ~ half_normal(1)
      beta ~ half_normal(0.1)
      n0 ~ normal(5, 2, lower=0)
      sigma ~ half_cauchy(1)
      count ~ normal(N, sigma)
      capacity = 1 / beta
    ode: &logistic
      start: 0
      states:
        N:
          initial: n0
          rate: alpha * N * (1 - beta * N)
  logistic_multiplicative:
    model: |
      alpha ~ half_normal(1)
      beta ~ half_normal(0.1)
      n0 ~ normal(5, 2, lower=0)
      sigma ~ half_normal(0.5)
      count ~ lognormal(log(N), sigma)
    ode: *logistic
  logistic_autocorrelated:
    model: |
      alpha ~ half_normal(1)
      beta ~ half_normal(0.1)
      n0 ~ normal(5, 2, lower=0)
      sigma ~ half_cauchy(1)
      rho ~ uniform(-1, 1)
      residual = count - N
      count ~ normal(N + rho * lag(residual, 1, fill=0), sigma)
    ode: *logistic

validation: loo
