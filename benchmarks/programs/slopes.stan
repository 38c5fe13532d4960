// Correlated intercepts and slopes, non-centred.
data { int N; int J; array[N] int g; vector[N] x; vector[N] y; }
parameters { vector[2] b; real<lower=0> sigma; vector<lower=0>[2] tau; cholesky_factor_corr[2] L; matrix[2, J] z; }
transformed parameters { matrix[J, 2] u = (diag_pre_multiply(tau, L) * z)'; }
model {
  b ~ normal([250, 0], [100, 50]);
  sigma ~ normal(0, 50);
  tau ~ normal(0, 50);
  L ~ lkj_corr_cholesky(2);
  to_vector(z) ~ std_normal();
  y ~ normal(b[1] + u[g, 1] + (b[2] + u[g, 2]) .* x, sigma);
}
