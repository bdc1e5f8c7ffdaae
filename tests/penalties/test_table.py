"""Every pair of a loss and a penalty does what the table of solvers says, and so do the docs."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from support.linear import regression
from support.penalties import LOSSES, SOFT, Objective, group_lasso, lasso, response

import hoerl
from hoerl.core.grammar import resolve
from hoerl.losses import Loss
from hoerl.penalties import Generalized, GroupLasso
from hoerl.solvers import table

GROUPS, D = [1, 0, 1, 2, 2, 0], np.diff(np.eye(6), axis=0)
PENALTIES = {
    "ridge": ("ridge", lambda b: cp.sum_squares(b) / 2),
    "lasso": ("elastic_net(0.8)", lambda b: 0.8 * lasso(b) + 0.1 * cp.sum_squares(b)),
    "adaptive": ("adaptive_lasso(power=0)", lasso),
    "group": (GroupLasso(GROUPS, 0.3), group_lasso(GROUPS, 0.3)),
    "concave": ("mcp(gamma=1e9)", lasso),
    "generalized": (Generalized(D), lambda b: lasso(D @ b)),
    "proximal": (SOFT, lasso),
}
KINDS = {
    "quadratic": "`squared`",
    "smooth": "smooth losses",
    "root": "`sqrt`",
    "kinked": "`quantile`, `hinge`",
}


def solvers(loss_kind, penalty_kind):
    return list(dict.fromkeys(route.solver for route in table.routes_for(loss_kind, penalty_kind)))


def estimator(loss, **options):
    build = hoerl.Classifier if resolve(loss, Loss).classifies else hoerl.Regressor
    return build(loss=loss, lam=0.05, **options)


def test_the_cases_cover_the_table():
    assert {kind for route in table.ROUTES for kind in route.penalties} == set(PENALTIES)
    assert {resolve(loss, Loss).kind for loss in LOSSES} == set(KINDS)
    assert {kind for route in table.ROUTES for kind in route.losses} == set(KINDS)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", PENALTIES)
def test_a_pair_agrees_with_cvxpy_or_is_refused(loss, kind):
    X, y = regression(50, 6)
    X[::2, ::2], y, weights = 0, response(loss, y), np.arange(50) % 3 + 1.0
    (penalty, expression), names = PENALTIES[kind], solvers(resolve(loss, Loss).kind, kind)
    if not names:
        with pytest.raises(ValueError, match=r"No solver fits .* This loss works with: ridge"):
            estimator(loss, penalty=penalty).fit(X, y)
        return
    objective = Objective(X, y, loss, expression, 0.05, weights)
    least = objective.minimum()
    for solver in set(names) - ({"lars"} if kind == "lasso" else set()):
        for data in (X, sparse.csr_array(X)):
            model = estimator(loss, penalty=penalty, solver=solver).fit(data, y, weights)
            assert objective.value(model.coef_, model.intercept_) == pytest.approx(least, rel=2e-5)
            assert model.gap_ <= 1e-6


def matrix():
    def cell(loss, penalty):
        named = [f"`{name}`" for name in solvers(loss, penalty) if name != "auto"]
        return f"yes: {', '.join(named)}" if named else "yes" if solvers(loss, penalty) else "no"

    rows = [["Penalty", *KINDS.values()], ["---"] * (1 + len(KINDS))]
    for penalty, names in table.PENALTIES.items():
        rows.append([f"`{names}`".replace(", ", "`, `"), *(cell(loss, penalty) for loss in KINDS)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def test_the_matrix_in_the_docs_is_the_tables():
    page = (Path(__file__).parents[2] / "docs" / "penalties.md").read_text(encoding="utf-8")
    assert matrix() in page, f"docs/penalties.md should hold:\n{matrix()}"
