"""Designs of splines, factors and their products, which are summed over rows but never stored."""
