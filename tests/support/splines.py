"""Textbook kernels for splines, and the fit that they give by one dense system."""

import math

import numpy as np
from scipy.special import bernoulli, comb


def scaled_bernoulli(degree, x):
    """The Bernoulli polynomial over the factorial of its degree."""
    numbers = bernoulli(degree)
    terms = (comb(degree, k) * numbers[k] * x ** (degree - k) for k in range(degree + 1))
    return sum(terms) / math.factorial(degree)


def unit(x):
    return (x - x.min()) / np.ptp(x)


def periodic_gram(u, order=2):
    return (-1) ** (order - 1) * scaled_bernoulli(2 * order, np.subtract.outer(u, u) % 1)


def spline_gram(u, order=2):
    top = scaled_bernoulli(order, u)
    rest = scaled_bernoulli(2 * order, np.abs(np.subtract.outer(u, u)))
    return np.outer(top, top) + (-1) ** (order - 1) * rest


def polynomials(u, order=2):
    return np.column_stack([scaled_bernoulli(degree, u) for degree in range(order)])


def hat_matrix(gram, free, lam, weights=None):
    """Map y to the minimizer of mean (y - f)² / 2 + lam ‖f‖² / 2, with unpenalized `free`."""
    n, m = free.shape
    weights = np.ones(n) if weights is None else weights
    ridge = np.diag(lam * weights.sum() / weights)
    system = np.block([[gram + ridge, free], [free.T, np.zeros((m, m))]])
    return np.hstack([gram, free]) @ np.linalg.inv(system)[:, :n]


def features(gram):
    """A matrix whose rows have these inner products."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])
