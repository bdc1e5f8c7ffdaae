"""Penalties on the size of a function. None holds ``lam``."""

from hoerl.penalties.base import Penalty
from hoerl.penalties.concave import MCP, SCAD
from hoerl.penalties.elastic import ElasticNet, Lasso, Ridge
from hoerl.penalties.groups import GroupLasso

__all__ = ["MCP", "SCAD", "ElasticNet", "GroupLasso", "Lasso", "Penalty", "Ridge"]
