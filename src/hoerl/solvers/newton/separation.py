"""Telling a fit that is nearly optimal from one that has no optimum to be near."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.rows import Block
from hoerl.penalties.separable import Separable
from hoerl.solvers.newton import passes
from hoerl.solvers.newton.anchors import Anchor, predict
from hoerl.solvers.newton.influence import Curvature
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.problem import Solution

_LARGEST_TESTED = 2000  # unpenalized coefficients for which a Newton step is taken
_STRIDES = 10  # Newton steps: they overshoot an optimum, and each moves f by about 1 in a tail
_LONG = 0.5  # in f


def refuse_separation(null: Objective, fit: Solution) -> None:
    """Raise if the loss falls for ever along the unpenalized coefficients of one fit."""
    objective = null.on(fit.columns)
    if not len(fit.columns) or null.explained or null.null < 1e-12:
        return
    point = _point(objective, fit)
    free = _unpenalized(objective, point[:, 1:].ravel(), fit.lam[0])
    if free.any() and _escapes(objective, point, free, fit.lam):
        what = "classes" if objective.loss.classifies else "rows (such as a group of zero counts)"
        remedy = "Use lam > 0" if fit.lam[0] == 0 else "Give those columns a penalty weight above 0"
        raise ValueError(
            f"Separation: unpenalized features separate the {what}, so the loss keeps falling as "
            f"their coefficients grow and no optimum exists. {remedy}."
        )


def outgrows_penalty(null: Objective, fit: Solution) -> bool:
    """Say whether the loss falls for ever along coefficients whose penalty has faded."""
    if not len(fit.columns) or null.explained or null.null < 1e-12:
        return False
    objective = null.on(fit.columns)
    point, penalty = _point(objective, fit), cast(Any, objective.regularizer)
    coef = point[:, 1:].ravel()
    slope = penalty.slopes(penalty.norms(coef[:, None]), fit.lam[0])[0]
    free = (slope[penalty.group] == 0) & (coef != 0)
    return bool(free.any()) and _escapes(objective, point, free, 0 * fit.lam)


def _point(objective: Objective, fit: Solution) -> Array:
    level = fit.intercept - objective.origin + objective.scaling.center @ fit.coef
    return np.concatenate([level[:, None], fit.coef * objective.scaling.scale[:, None]], axis=1)


def _unpenalized(objective: Objective, coef: Array, lam: float) -> Array:
    penalty = objective.regularizer
    if not isinstance(penalty, Separable):
        return (penalty.unpenalized | (lam == 0)) & (coef != 0)
    unbounded = np.where(coef > 0, penalty.upper == np.inf, penalty.lower == -np.inf)
    inside = ~np.isclose(coef, penalty.lower, atol=0) & ~np.isclose(coef, penalty.upper, atol=0)
    return (lam * (penalty.l1 + penalty.l2) == 0) & unbounded & inside & (coef != 0)


def _escapes(objective: Objective, point: Array, free: Array, lam: Array) -> bool:
    """Try the fit's own direction, for complete separation, and then the flat ones around it."""
    count, columns = point.shape[2], objective.columns
    rows = objective.problem.rows
    if len(columns) < rows.shape[1]:
        rows = rows.with_design(lambda design: design.take(columns))

    def extremes(direction: Array, limit: float) -> Array:
        """Count the rows whose loss rises in the end, and those that escape by ``limit``."""
        if objective.penalty(direction, lam)[0] > 0:  # required is not always unpenalized
            return np.zeros(2)
        loss, held_out, raw = objective.loss, objective.problem.held_out, objective.raw(direction)

        def tally(block: Block) -> Array:
            kept = np.flatnonzero(block.training_weights(held_out))
            f = predict(replace(block, offset=None), *raw)[0]
            escapes = loss.escapes(block.y[kept], f[kept])
            return np.array([(escapes < 0).sum(), (escapes > limit).sum()])

        return rows.sum(tally)

    movable = np.append(np.full(count, True), free)
    rising, escaping = extremes(point * movable.reshape(point.shape), 1.0)
    if (escaping and not rising) or free.sum() > _LARGEST_TESTED:
        return bool(escaping and not rising)
    anchor = Anchor.of(objective, point[0], np.flatnonzero(free), 0.0)
    (here,), (gram,) = passes.evaluate(rows, [objective], [point], [anchor])
    root = Curvature.of(objective, anchor, gram, np.zeros(free.sum())).root
    scale = np.append(np.ones(count), np.repeat(objective.scaling.scale, count)[free])
    inverse = (root * scale).T @ (root * scale) * objective.weight
    newton, flattest = np.zeros((2, point.size))
    newton[movable] = -_STRIDES * inverse @ here.gradient.ravel()[movable]
    # Far down a tail the gradient is lost in rounding, but the Hessian still shows the way.
    flattest[movable] = inverse @ point.ravel()[movable]
    flattest *= np.linalg.norm(point) / (4 * np.linalg.norm(flattest) + 1e-300)
    for step in (newton.reshape(point.shape), flattest.reshape(point.shape)):
        if extremes(step, _LONG)[1]:
            (beyond,), _ = passes.evaluate(rows, [objective], [point + step])
            if beyond.loss[0] <= here.loss[0] + 1e-12 * objective.null:
                return True
    return False
