"""Everything that Newton's method reads from the rows. One pass serves every fold and ``lam``."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd
from typing import TypeVar, cast

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.base import Design
from hoerl.design.dense import DenseDesign
from hoerl.design.rows import NEVER_HELD_OUT, Block, Rows
from hoerl.losses.smooth import DifferentiableLoss, Hessian
from hoerl.solvers.newton.objective import Evaluation, Objective
from hoerl.solvers.problem import Problem

T = TypeVar("T")

_NO_FOLD = NEVER_HELD_OUT - 1
_LANES = 8  # fixed, so that sums are added in the same order on any number of threads


@dataclass
class Anchor:
    """Where to take second derivatives.

    Attributes
    ----------
    coef, level : ndarray of shape (m, K) and (K,)
        In the design's units.
    variables : ndarray
        Sorted positions among the m K coefficients.
    center : ndarray of shape (m,)
        What the features are measured from.
    damping : float
        Added to the curvature of every row.
    """

    coef: Array
    level: Array
    variables: Array
    center: Array
    damping: float
    held_out: int | None

    @classmethod
    def of(cls, objective: Objective, point: Array, variables: Array, damping: float) -> "Anchor":
        coef, level = objective.raw(point[None])
        center, held_out = objective.scaling.center, objective.problem.held_out
        return cls(coef[0], level[0], variables, center, damping, held_out)

    @property
    def outputs(self) -> Array:
        """The column of f that each intercept, and then each variable, acts on."""
        return np.append(np.arange(len(self.level)), self.variables % len(self.level))

    def hessian(self, loss: DifferentiableLoss, block: Block) -> Hessian:
        """Return the damped second derivative in f."""
        weights = block.training_weights(self.held_out)
        f = predict(block, self.coef[None], self.level[None])[0]
        hessian = loss.hessian(block.y, f, weights)
        hessian.diagonal += self.damping * weights[:, None]
        return hessian

    def gram(self, loss: DifferentiableLoss, block: Block) -> Array:
        """Return the second derivative in the K intercepts and then the variables."""
        count, hessian = len(self.level), self.hessian(loss, block)
        features, outputs = self.variables // count, self.outputs
        gram = np.zeros((len(outputs), len(outputs))) if count > 1 else None
        for k in range(count):
            own = features[outputs[count:] == k]
            part = _products(block.design, own, hessian.diagonal[:, k], self.center[own])
            if gram is None:
                gram = part
            else:
                gram[np.ix_(outputs == k, outputs == k)] = part
        assert gram is not None
        for factor in hessian.factors(partial(self.columns, block.design), outputs):
            checkpoint()
            gram -= factor.T @ factor
        return gram

    def columns(self, design: Design, rows: Array | slice) -> Array:
        """Return some rows of the intercepts' columns and the variables', centred."""
        count, features = len(self.level), self.variables // len(self.level)
        distinct, place = np.unique(features, return_inverse=True)
        values = take(design.rows(rows), distinct).dense()
        x = np.ones((len(values), count + len(features)))
        np.subtract(
            values.take(place, 1) if count > 1 else values, self.center[features], x[:, count:]
        )
        return x


def take(design: Design, columns: Array) -> Design:
    """Return the design of sorted, distinct columns."""
    if not len(columns):
        return DenseDesign(np.empty((design.shape[0], 0)))
    return design if len(columns) == design.shape[1] else design.take(columns)


def _products(design: Design, columns: Array, weights: Array, center: Array) -> Array:
    """Return the weighted Gram matrix of a column of ones followed by some of X - center."""
    (n, p), m = design.shape, len(columns)
    if not m or not weights.any():
        return np.diag(np.append(weights.sum(), np.zeros(m)))
    if not isinstance(design, DenseDesign):
        moments = take(design, columns).moments(np.zeros((n, 1)), weights)
        mean = np.append(1.0, moments.mean[:m] - center)
        products = np.outer(mean, moments.weight * mean)
        products[1:, 1:] += moments.scatter[:m, :m]
        return products

    def square(rows: slice) -> Array:
        checkpoint()
        x, values = np.empty((rows.stop - rows.start, 1 + m)), design.matrix[rows]
        if m < p:
            values = values.take(columns, 1) if values.flags.c_contiguous else values[:, columns]
        x[:, 0] = 1.0
        np.subtract(values, center, out=x[:, 1:])
        x *= np.sqrt(np.maximum(weights[rows, None], 0))
        return x.T @ x

    # A lane holds a Gram matrix of its own, which only pays on tall data.
    blocks = row_blocks(n, 2 * m, least=1024)
    count = min(_LANES, len(blocks)) if n > 32 * m else 1
    lanes = [blocks[lane::count] for lane in range(count)]
    return reduce(iadd, thread_map(lambda lane: reduce(iadd, map(square, lane)), lanes, n * m * m))


def predict(block: Block, coef: Array, level: Array) -> Array:
    """Return f with shape (L, n, K), laid out with the rows adjacent so that losses vectorize."""
    length, width, outputs = coef.shape
    f = np.empty((length * outputs, len(block)))
    columns = coef.transpose(1, 0, 2).reshape(width, length * outputs)
    moves = block.design.times(np.ascontiguousarray(columns)).T if coef.any() else 0.0
    np.add(moves, level.reshape(-1, 1), out=f)
    f = f.reshape(length, outputs, -1).transpose(0, 2, 1)
    if block.offset is not None:
        f += block.offset
    return f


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
    nothing = np.zeros((len(anchor.level) + len(anchor.variables),) * 2)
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
        whole = grams(rows, loss, [anchor])[0] / rows.whole().weights.sum()
        return [whole * objective.weight for objective in objectives]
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
