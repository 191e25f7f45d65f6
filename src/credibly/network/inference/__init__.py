"""Inference for networks. JAX is imported here and nowhere else."""
