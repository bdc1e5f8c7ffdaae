"""Penalties on the size of a function. None holds ``lam``."""

from hoerl.penalties.adaptive import AdaptiveLasso
from hoerl.penalties.base import Penalty
from hoerl.penalties.concave import MCP, SCAD
from hoerl.penalties.elastic import ElasticNet, Lasso, Ridge
from hoerl.penalties.groups import GroupLasso
from hoerl.penalties.proximal import Proximal

__all__ = [
    "MCP",
    "SCAD",
    "AdaptiveLasso",
    "ElasticNet",
    "GroupLasso",
    "Lasso",
    "Penalty",
    "Proximal",
    "Ridge",
]
