// Eight schools, non-centred: ten parameters, and a gradient that costs next to nothing.
data { int N; vector[N] y; vector[N] se; }
parameters { real mu; real<lower=0> tau; vector[N] z; }
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 5);
  z ~ std_normal();
  y ~ normal(mu + tau * z, se);
}
