"""The key `stan`: a Stan program, run by stanli and sampled by our own samplers.

`source` reads the files, `syntax` finds the statements, and `flow` tells the likelihood from the priors. `variants`
rewrites the program into those that give one thing each, and `runtime` runs them on the data that `inputs` makes.
`scope` carries a fit's coordinates to other rows, and `audit` and `normaliser` hold the program to what it claims.
`hierarchy` and `centring` choose the sampler's coordinates.
"""
