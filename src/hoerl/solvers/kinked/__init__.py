"""Exact solvers for the losses with a kink: quantile and hinge."""
