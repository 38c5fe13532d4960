// Binary answers, with crossed effects of people and items.
data { int N; int J; int K; array[N] int person; array[N] int item; array[N] int y; }
parameters { real mean_ease; real<lower=0> sd_ability; real<lower=0> sd_ease; vector[J] ability; vector[K] ease; }
model {
  mean_ease ~ normal(0, 2);
  sd_ability ~ normal(0, 2);
  sd_ease ~ normal(0, 2);
  ability ~ std_normal();
  ease ~ std_normal();
  y ~ bernoulli_logit(mean_ease + sd_ability * ability[person] + sd_ease * ease[item]);
}
