"""Losses: the price of predicting f where y was observed."""

from hoerl.losses.base import Loss
from hoerl.losses.cox import Cox
from hoerl.losses.families import ExponentialFamily, Gamma, Poisson, Tweedie
from hoerl.losses.hinge import Hinge
from hoerl.losses.huber import Huber
from hoerl.losses.margins import Exponential, Logistic, Margin, Multinomial, SquaredHinge
from hoerl.losses.quantile import Quantile
from hoerl.losses.root import Sqrt
from hoerl.losses.smooth import SmoothLoss, Terms
from hoerl.losses.squared import Squared

__all__ = [
    "Cox",
    "Exponential",
    "ExponentialFamily",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Margin",
    "Multinomial",
    "Poisson",
    "Quantile",
    "SmoothLoss",
    "Sqrt",
    "Squared",
    "SquaredHinge",
    "Terms",
    "Tweedie",
]
