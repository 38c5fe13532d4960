// The same local level, centred, which is the quicker form where the data say much about each step.
data {
  int N;
  vector[N] y;
}
parameters {
  vector[N] level;
  real<lower=0> tau;
  real<lower=0> sigma;
}
model {
  level[1] ~ normal(0, 10);
  tau ~ normal(0, 1);
  sigma ~ lognormal(0, 0.5);
  level[2:N] ~ normal(level[1:N - 1], tau);
  y ~ normal(level, sigma);
}
