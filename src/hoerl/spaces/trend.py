"""Piecewise polynomials of one column, with knots that an L1 penalty chooses."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from hoerl.core.errors import check_choice
from hoerl.design.base import Design
from hoerl.design.columns import Table
from hoerl.design.dense import DenseDesign
from hoerl.design.sample import Sample
from hoerl.penalties.base import Layout
from hoerl.solvers.problem import Problem
from hoerl.solvers.table import Route
from hoerl.solvers.trend.curve import Curve
from hoerl.spaces.fit import Basis, Fit
from hoerl.tuning.settings import Settings
from hoerl.tuning.tune import tune

_TUNINGS = ("cv", "gcv", "aic", "bic")


@dataclass
class TrendBasis(Basis, tag="basis.trend"):
    """One feature: the fitted curve."""

    curve: Curve

    def design(self, table: Table) -> Design:
        return DenseDesign(self.curve(table.column(0))[:, None])


@dataclass
class TrendFit(Fit, tag="fit.trend"):
    """A fit that shows its knots instead of coefficients."""

    basis: TrendBasis

    def attributes(self) -> dict[str, Any]:
        attributes, curve = super().attributes(), self.basis.curve
        del attributes["coef"]
        return attributes | {"knots": curve.knots, "jumps": curve.jumps}


def fit_trend(sample: Sample, settings: Settings, order: Any) -> TrendFit:
    """Fit and tune a trend filter."""
    from hoerl.solvers.trend.path import TrendPath

    if not (isinstance(order, Integral) and 0 <= int(order) <= 3):
        raise ValueError(f"order must be 0, 1, 2 or 3, not {order!r}.")
    check_choice("tuning for a trend", settings.tuning, ("auto", *_TUNINGS))
    columns = sample.columns
    if columns.count != 1:
        raise ValueError(
            f"A trend has one x column, but X has {columns.count}. Pass that column alone, or use "
            "Regressor(kernel='additive') for several."
        )
    if columns.levels:
        raise ValueError(f"Column {columns.names[0]!r} holds text; a trend needs numbers or dates.")
    rows = sample.rows.with_design(lambda table: DenseDesign(table.column(0)[:, None]))
    problem = Problem(rows, sample.loss, settings.penalty, Layout(np.zeros(1, np.intp)))
    route = Route("active_set", partial(TrendPath, order=int(order)), (), (), _TUNINGS)
    tuned = tune(problem, settings, route)
    assert isinstance(tuned.solver, TrendPath)
    basis = TrendBasis(tuned.solver.curves[float(tuned.path.lam[tuned.chosen])])
    fit = TrendFit.chosen(basis, tuned)
    return replace(fit, coef=np.ones((1, 1)), path=replace(fit.path, features=0))
