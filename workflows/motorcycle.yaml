# Is a helmet's acceleration after a crash a line, a smooth or a Gaussian process in time? And is its noise constant?
# Data: 133 readings, in g against milliseconds, from simulated motorcycle crashes (Silverman 1985; mcycle in MASS).
data: data/mcycle.csv

models:
  line:
    formula: accel ~ times
  smooth:
    formula: accel ~ s(times)
  process:
    formula: accel ~ gp(times)
  smooth_with_varying_noise:
    formula:
      - accel ~ s(times)
      - sigma ~ s(times)

# The smooth and the process predict alike. What matters, after the curve, is that the noise grows with the impact.
validation:
  - loo: {metrics: [rmse, coverage]}
