"""Kernels: the spaces of functions in which a model is fitted."""

from hoerl.kernels.base import Atom, Kernel, atom
from hoerl.kernels.general import Gaussian, General, Laplacian, Linear, Matern, Polynomial, Radial
from hoerl.kernels.given import Precomputed, Similarity
from hoerl.kernels.structured import Additive, Factor, Functional, Periodic, Spline

__all__ = [
    "Additive",
    "Atom",
    "Factor",
    "Functional",
    "Gaussian",
    "General",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Periodic",
    "Polynomial",
    "Precomputed",
    "Radial",
    "Similarity",
    "Spline",
    "atom",
]
