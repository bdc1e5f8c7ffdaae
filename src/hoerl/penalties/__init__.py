"""Penalties on the size of a function. None holds ``lam``."""

from hoerl.penalties.adaptive import AdaptiveLasso
from hoerl.penalties.base import Penalty
from hoerl.penalties.concave import MCP, SCAD
from hoerl.penalties.differences import chain_differences, graph_differences, grid_differences
from hoerl.penalties.elastic import ElasticNet, Lasso, Ridge
from hoerl.penalties.generalized import Generalized
from hoerl.penalties.groups import GroupLasso
from hoerl.penalties.proximal import Proximal

__all__ = [
    "MCP",
    "SCAD",
    "AdaptiveLasso",
    "ElasticNet",
    "Generalized",
    "GroupLasso",
    "Lasso",
    "Penalty",
    "Proximal",
    "Ridge",
    "chain_differences",
    "graph_differences",
    "grid_differences",
]
