"""Exact kernel machines: each loss solved on the Gram matrix of the training rows."""
