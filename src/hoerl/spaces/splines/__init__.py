"""Splines, factors and functional terms, their sums and products."""
