data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int y;
}
parameters {
  real Intercept;
  vector[K] b;
  real<lower=0> tau;
}
model {
  Intercept ~ normal(0, 2);
  tau ~ normal(0, 1);
  b ~ normal(0, tau);
  y ~ bernoulli_logit_glm(X, Intercept, b);
}
