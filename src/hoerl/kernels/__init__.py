"""Kernels: the spaces of functions in which a model is fitted."""

from hoerl.kernels.base import Atom, Kernel, atom
from hoerl.kernels.general import Gaussian, General, Laplacian, Linear, Matern, Polynomial, Radial

__all__ = [
    "Atom",
    "Gaussian",
    "General",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Radial",
    "atom",
]
