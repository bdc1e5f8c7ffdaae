"""The Dantzig selector: the smallest coefficients whose residuals look like noise."""
