// Counts whose log rate is a random walk.
data { int N; array[N] int y; }
parameters { real<lower=0> tau; vector[N] level; }
model {
  tau ~ normal(0, 0.5);
  level[1] ~ normal(3, 2);
  level[2:N] ~ normal(level[1:(N - 1)], tau);
  y ~ poisson_log(level);
}
