"""Densities whose logarithm lies in a space of splines or kernels."""
