"""Everything that Newton's method reads from the rows. One pass serves every fold and ``lam``."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import iadd
from typing import TypeVar, cast

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import thread_map
from hoerl.design.dense import DenseDesign
from hoerl.design.rows import NEVER_HELD_OUT, Block, Rows
from hoerl.losses.smooth import DifferentiableLoss
from hoerl.solvers.newton.anchors import Anchor, predict
from hoerl.solvers.newton.objective import Evaluation, Objective
from hoerl.solvers.problem import Problem

T = TypeVar("T")

_NO_FOLD = NEVER_HELD_OUT - 1


def fold_weights(block: Block, folds: Array) -> Array:
    """Return each row's weight in fits that hold out these ``folds``."""
    if (folds == folds[0]).all():
        return block.training_weights(None if folds[0] == _NO_FOLD else folds[0])
    return block.weights * (block.fold != folds[:, None])


def fold_labels(problems: Sequence[Problem]) -> Array:
    """Return the label of the rows that each problem leaves out."""
    return np.array([_NO_FOLD if p.held_out is None else p.held_out for p in problems])


def _summarize(
    loss: DifferentiableLoss,
    coef: Array,
    level: Array,
    folds: Array,
    anchors: list[Anchor],
    block: Block,
) -> tuple[Array, Array, Array, Array, list[Array]]:
    length, width, outputs = coef.shape
    # A loss that couples rows takes them all at once, but the products still go piece by piece.
    cut = not loss.separable and not block.design.is_sparse
    slices = row_blocks(len(block), width) if cut else [slice(None)]
    pieces = [block.rows(rows) for rows in slices] if cut else [block]
    with np.errstate(over="ignore", invalid="ignore"):  # a wild trial is rejected by its value
        parts = thread_map(partial(predict, coef=coef, level=level), pieces)
        f = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        value, slopes, dispersion = loss.totals(block.y, f, fold_weights(block, folds))
        slopes = slopes.transpose(0, 2, 1).reshape(length * outputs, -1)

        def product(i: int) -> Array:
            return pieces[i].design.transpose_times(slopes[:, slices[i]].T)

        products = np.empty((0, len(slopes)))
        if width:
            products = reduce(iadd, thread_map(product, range(len(pieces))))
        sums = slopes.sum(axis=1)
    dispersion = np.full(length, np.inf) if dispersion is None else dispersion
    return value, dispersion, sums, products, _grams(loss, anchors, block)


def _gram_by_fold(
    loss: DifferentiableLoss, anchor: Anchor, folds: int, block: Block
) -> list[Array]:
    members = (np.flatnonzero(block.fold == fold) for fold in (*range(folds), NEVER_HELD_OUT))
    nothing: Array = np.zeros((len(anchor.outputs),) * 2, anchor.precision)
    return [anchor.gram(loss, block.rows(rows)) if len(rows) else nothing for rows in members]


def _sum(rows: Rows, loss: DifferentiableLoss, summarize: Callable[[Block], T], width: int) -> T:
    return rows.sum_in_pieces(summarize, width) if loss.separable else summarize(rows.whole())


def evaluate(
    rows: Rows,
    objectives: Sequence[Objective],
    points: Sequence[Array],
    anchors: Sequence[Anchor] = (),
) -> tuple[list[Evaluation], list[Array]]:
    """Return each objective's loss and gradient at its points, and each anchor's Gram matrix."""
    loss, lengths = objectives[0].loss, [len(own) for own in points]
    coef, level = map(np.concatenate, zip(*map(Objective.raw, objectives, points), strict=True))
    folds = np.repeat(fold_labels([objective.problem for objective in objectives]), lengths)
    length, width, outputs = coef.shape
    summarize = partial(_summarize, loss, coef, level, folds, list(anchors))
    stored = width if rows.in_memory and isinstance(rows.whole().design, DenseDesign) else 0
    width = max(stored, 4 * length * outputs)
    totals = rows.sum(summarize) if anchors else _sum(rows, loss, summarize, width)
    value, dispersion, sums, products, matrices = totals
    gradient = np.vstack([sums, products]).reshape(-1, length, outputs).transpose(1, 0, 2)
    evaluations, stop = [], 0
    for objective, own in zip(objectives, points, strict=True):
        part, stop, weight = slice(stop, stop + len(own)), stop + len(own), objective.weight
        slope = _standardized(objective, np.divide(gradient[part], weight, order="C"))
        evaluations.append(Evaluation(own, slope, value[part] / weight, dispersion[part] / weight))
    return evaluations, matrices


def _standardized(objective: Objective, gradient: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        gradient[:, 1:] -= objective.scaling.center[:, None] * gradient[:, :1]
        gradient[:, 1:] *= objective.scaling.gain[:, None]
        gradient[:, 0] *= objective.has_intercept
    return gradient


def _grams(loss: DifferentiableLoss, anchors: list[Anchor], block: Block) -> list[Array]:
    work = len(block) * sum(len(anchor.variables) ** 2 for anchor in anchors)
    return thread_map(lambda anchor: anchor.gram(loss, block), anchors, work)


def grams(rows: Rows, loss: DifferentiableLoss, anchors: list[Anchor]) -> list[Array]:
    """Return each anchor's Gram matrix."""
    return rows.sum(partial(_grams, loss, anchors))


def shared_grams(rows: Rows, objectives: Sequence[Objective], anchor: Anchor) -> list[Array]:
    """Return each objective's Gram matrix at one anchor, for the price of one."""
    loss, anchor = objectives[0].loss, replace(anchor, held_out=None)
    if not loss.separable:
        whole = grams(rows, loss, [anchor])[0] / float(rows.whole().weights.sum())
        return [whole * float(objective.weight) for objective in objectives]
    parts = rows.sum(partial(_gram_by_fold, loss, anchor, rows.folds))
    total = sum(parts[1:], parts[0])
    folds = (objective.problem.held_out for objective in objectives)
    return [total if fold is None else total - parts[fold] for fold in folds]


def _means(folds: Array, outputs: int, block: Block) -> tuple[Array, Array, Array]:
    weights = np.atleast_2d(fold_weights(block, folds))
    offset = np.zeros((len(weights), outputs)) if block.offset is None else weights @ block.offset
    return weights.sum(axis=1), weights @ block.y, offset


def _scales(loss: DifferentiableLoss, folds: Array, level: Array, block: Block) -> Array:
    weights = np.atleast_2d(fold_weights(block, folds))
    f = predict(block, np.zeros((len(level), 0, level.shape[1])), level)
    value, slopes, _ = loss.totals(block.y, f, weights)
    squares = np.einsum("lnk,lnk,n->l", slopes, slopes, 1 / block.weights)
    least = loss.total_saturated(block.y, weights)
    return np.column_stack([least, value, squares, slopes.sum(axis=1)])


def survey(problems: Sequence[Problem]) -> list[Objective]:
    """Return the problems with no features, and with a guess at their intercepts."""
    first, none = problems[0], np.empty(0, dtype=np.intp)
    glimpse, origin = first.rows.glimpse(), 0.0
    if first.fit_intercept and cast(DifferentiableLoss, first.loss).of_residual:
        origin = float(np.median(glimpse.target))
    means: Iterable[tuple] = ((p.spread.weight, p.spread.mean[p.features :], 0) for p in problems)
    if glimpse.offset is not None:  # the moments are those of y less the offset
        totals = first.rows.sum(partial(_means, fold_labels(problems), first.outputs))
        means = ((w, y / w, offset / w) for w, y, offset in zip(*totals, strict=True))
    objectives = []
    for problem, (weight, y, offset) in zip(problems, means, strict=True):
        objective = Objective(problem, none, weight, np.zeros(first.outputs), origin)
        if objective.has_intercept:
            objective.intercept = objective.loss.start(y) - offset
        objectives.append(objective)
    return measured(objectives)


def measured(objectives: Sequence[Objective]) -> list[Objective]:
    """Return the objectives with the scales that go with their intercepts."""
    loss, problems = objectives[0].loss, [objective.problem for objective in objectives]
    levels = np.array([objective.intercept for objective in objectives])
    scales = partial(_scales, loss, fold_labels(problems), levels)
    totals = _sum(problems[0].rows, loss, scales, 2 * levels.size)
    means = totals / [[objective.weight] for objective in objectives]
    figures = np.column_stack([means[:, :3], np.abs(means[:, 3:]).max(axis=1)]).tolist()
    return [
        replace(objective, saturated=least, null_loss=value, squared_slope=squares, imbalance=pull)
        for objective, (least, value, squares, pull) in zip(objectives, figures, strict=True)
    ]
