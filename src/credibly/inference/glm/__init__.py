"""Generalised linear models: at the mode, by Laplace's approximation, and sampled.

They are latent Gaussian models (Rue, Martino & Chopin 2009). The unknowns are a vector θ, which
holds the terms' standardised coefficients with outputs innermost, and a few hyperparameters. Those
are the family's auxiliary parameters through their links, log σ first, and then log(σ·τ) of each
term that learns a scale. A point is θ and then the hyperparameters. A name such as `d_theta` is the
gradient of a log density by θ.
"""
