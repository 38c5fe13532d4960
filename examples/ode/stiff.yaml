# Robertson's stiff reaction, with two responses.
data: {path: reaction.csv, time: second}
models:
  example:
    model: |
      k ~ lognormal(-3, 0.5)
      sigma ~ half_normal(0.05)
      left ~ normal(a, sigma)
      made ~ normal(c, sigma)
    ode:
      start: 0
      states:
        a: {initial: 1, rate: 1e4 * b * c - k * a}
        b: {initial: 0, rate: k * a - 1e4 * b * c - 3e7 * b^2}
        c: {initial: 0, rate: 3e7 * b^2}
