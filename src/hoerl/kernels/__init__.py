"""Kernels: the spaces of functions in which a model is fitted."""

from hoerl.kernels.base import Atom, Kernel, atom
from hoerl.kernels.general import Gaussian, General, Laplacian, Linear, Matern, Polynomial, Radial
from hoerl.kernels.given import Precomputed, Similarity

__all__ = [
    "Atom",
    "Gaussian",
    "General",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Precomputed",
    "Radial",
    "Similarity",
    "atom",
]
