"""Proximal Newton paths for every smooth loss, with any penalty that has a minimizer.

A *point* holds standardized coefficients with shape (1 + m, K), the intercepts in its first row.
Gradients have the same shape, and a leading axis runs over values of ``lam``.

`lattice` solves every fold and ``lam`` at once where the coefficients are few. `walk` takes the
other problems down the path a batch at a time, and whatever `lattice` could not certify.
"""
