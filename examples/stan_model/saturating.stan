data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> g;
  vector[N] dose;
  vector[N] height;
}
parameters {
  vector<lower=0>[J] top;
  real<lower=0> half_dose;
  real<lower=0> sigma;
}
transformed parameters {
  vector[N] mu = top[g] .* dose ./ (half_dose + dose);
}
model {
  top ~ lognormal(3, 0.5);
  half_dose ~ lognormal(1, 1);
  sigma ~ normal(0, 3);
  height ~ normal(mu, sigma);
}
generated quantities {
  vector[N] log_lik;
  array[N] real y_rep = normal_rng(mu, sigma);
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(height[n] | mu[n], sigma);
  }
}
