"""Linear models with a scale for each weight: the horseshoe.

Given the scales, the coefficients are Gaussian a priori. Under a Gaussian likelihood they can be
integrated out, and scales that are updated so do not stick in their funnels. Any other likelihood
is stood in for by Gaussian pseudo-rows, drawn afresh at each step, with a Metropolis test after.
"""
