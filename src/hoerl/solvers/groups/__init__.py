"""A quadratic plus a function of each group's norm: block descent, finished by Newton's method."""
