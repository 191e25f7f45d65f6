"""Generalised linear models: at the mode, by Laplace's approximation, and sampled.

The unknowns are a vector θ, in which the outputs η are linear and whose prior is Gaussian or flat,
and a few unbounded `scalars`: those of the likelihood (log σ, the shape), then the log of each
learnt scale. θ holds group effects, the level and the weights, with outputs innermost.
"""
