"""Losses: the price of predicting f where y was observed."""

from hoerl.losses.base import Loss
from hoerl.losses.squared import Squared

__all__ = ["Loss", "Squared"]
