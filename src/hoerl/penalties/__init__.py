"""Penalties on the size of a function. None holds ``lam``."""

from hoerl.penalties.base import Penalty
from hoerl.penalties.elastic import ElasticNet, Lasso, Ridge

__all__ = ["ElasticNet", "Lasso", "Penalty", "Ridge"]
