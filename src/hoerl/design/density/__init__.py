"""The coordinates, features and quadrature of a density."""
