// A local level, non-centred, as brms and the Stan manual write latent series.
data {
  int N;
  vector[N] y;
}
parameters {
  real start;
  real<lower=0> tau;
  real<lower=0> sigma;
  vector[N - 1] z;
}
transformed parameters {
  vector[N - 1] u = tau * cumulative_sum(z);
}
model {
  start ~ normal(0, 10);
  tau ~ normal(0, 1);
  sigma ~ lognormal(0, 0.5);
  z ~ std_normal();
  y ~ normal(start + append_row(0, u), sigma);
}
