"""Searches for the least-squares model of each size. They read only a Gram matrix."""
