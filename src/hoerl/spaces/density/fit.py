"""A fitted density: the product of independent groups of up to three columns."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import thread_map
from hoerl.core.records import Record
from hoerl.design.columns import Table
from hoerl.design.density.axes import Axis
from hoerl.design.density.features import Features, along_each
from hoerl.design.density.grids import grid_of
from hoerl.design.density.quadrature import Rule
from hoerl.design.splines.margins import KernelMargin
from hoerl.tuning.path import Path


@dataclass(eq=False)
class Group(Record, tag="density_group"):
    """The density of u is exp(features @ coef), and the ``rules`` can integrate it."""

    features: Features
    rules: list[Rule]
    coef: Array

    @property
    def axes(self) -> list[Axis]:
        return [rule.axis for rule in self.rules]

    def at(self, points: Array) -> Array:
        """Return the log density of u."""
        return self.features.function(points, self.coef)

    def on_grid(self, nodes: list[Array]) -> Array:
        """Return the log density of u, with one axis for each list of nodes."""
        grid = grid_of(self.features, nodes)
        return grid.evaluate(self.coef).reshape(grid.shape)

    def log_density(self, table: Table) -> Array:
        points, logs = zip(*(a.enter(table.column(a.column)) for a in self.axes), strict=True)
        return self.at(np.column_stack(points)) + sum(logs)

    def marginal(self, grids: dict[int, Array]) -> Array:
        """Return the density of the columns that have a grid, integrated over the others."""
        nodes, matrices, shape = [], [], []
        for rule in self.rules:
            if rule.axis.column in grids:
                u, logs = rule.axis.enter(grids[rule.axis.column])
                nodes.append(u)
                matrices.append(np.diag(np.exp(logs)))
                shape.append(len(u))
            else:
                nodes.append(rule.nodes)
                matrices.append(rule.weights[:, None])
        return along_each(np.exp(self.on_grid(nodes)), matrices).reshape(shape)


@dataclass(eq=False)
class DensityFit(Record, tag="density_fit"):
    """The groups, with how they were found. `DensityEstimator` describes the other fields."""

    groups: list[Group]
    lam: float
    gap: float
    objective: float
    df: float
    path: Path
    term_weights: dict[str, float]
    rows: int
    worst_gap: float

    @property
    def axes(self) -> list[Axis]:
        """Those of every group, in the order of X."""
        return sorted((a for group in self.groups for a in group.axes), key=lambda a: a.column)

    def log_density(self, table: Table) -> Array:
        def piece(rows: slice) -> Array:
            return reduce(np.add, (group.log_density(table.rows(rows)) for group in self.groups))

        n, width = table.shape
        return np.concatenate(thread_map(piece, row_blocks(n, 16 * width), 400.0 * n))

    def marginal(self, grids: dict[int, Array]) -> Array:
        """Return the density of some columns, with an axis for each grid in the order given."""
        groups = [g for g in self.groups if any(axis.column in grids for axis in g.axes)]
        order = [axis.column for group in groups for axis in group.axes if axis.column in grids]
        density = reduce(np.multiply.outer, (group.marginal(grids) for group in groups))
        return density.transpose([order.index(column) for column in grids])

    def attributes(self) -> dict[str, Any]:
        """Return what the estimator shows as fitted attributes, named without the underscore."""
        names = ("lam", "gap", "objective", "df", "path", "term_weights")
        labels = {
            axis.column: name
            for group in self.groups
            for axis, name in zip(group.axes, group.features.columns.names, strict=True)
        }
        axes = self.axes
        bandwidths = [
            atom.bandwidth
            for group in self.groups
            for margin in group.features.margins
            if isinstance(margin, KernelMargin)
            for atom in margin.features.kernel.kernel.atoms()
            if hasattr(atom, "bandwidth")
        ]
        return {name: getattr(self, name) for name in names} | {
            "solver": "newton",
            "density_columns": [labels[axis.column] for axis in axes],
            "domain": np.array([axis.domain for axis in axes]),
            "extent": np.array([axis.extent for axis in axes]),
            "warps": {
                labels[axis.column]: np.column_stack([axis.warp.centers, axis.warp.scales])
                for axis in axes
                if axis.warp.curved
            },
            "bandwidths": bandwidths,
        }
