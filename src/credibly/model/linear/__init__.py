"""The priors of a linear model, in numbers: what the public values mean for given columns."""
