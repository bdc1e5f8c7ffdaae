"""Newton's method at every fold and ``lam`` at once, for problems with few coefficients."""
