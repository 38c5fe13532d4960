// Log reaction time rises with a power of the days without sleep, from each person's own level and at their own rate.
data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> person;
  vector<lower=0>[N] Days;
  vector[N] y;
}
parameters {
  real level;
  real rise;
  real<lower=0> power;
  real<lower=0> sd_level;
  real<lower=0> sd_rise;
  real<lower=0> sigma;
  vector[J] levels;
  vector[J] rises;
}
transformed parameters {
  vector[N] mu = levels[person] + rises[person] .* ((Days + 1) / 10) .^ power;
}
model {
  level ~ normal(5.5, 1);
  rise ~ normal(0, 0.5);
  power ~ lognormal(0, 0.5);
  sd_level ~ normal(0, 0.3);
  sd_rise ~ normal(0, 0.3);
  sigma ~ normal(0, 0.3);
  levels ~ normal(level, sd_level);
  rises ~ normal(rise, sd_rise);
  y ~ normal(mu, sigma);
}
generated quantities {
  vector[N] log_lik;
  array[N] real y_rep = normal_rng(mu, sigma);
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | mu[n], sigma);
  }
}
