"""Trend filtering: piecewise polynomials whose knots the data choose."""
