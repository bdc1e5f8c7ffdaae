"""The triangular factor of a problem's rows, which has the digits that a Gram matrix loses."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint
from hoerl.design.rows import Block, add
from hoerl.solvers.problem import Problem
from hoerl.solvers.spectrum import Root


def triangle(problem: Problem, columns: Array | slice = slice(None)) -> Array:
    """Return R, in one pass, such that R'R has the mean products of centred ``columns`` and y."""
    center = np.concatenate([problem.scaling.center[columns], problem.target_center])
    p, held_out, weight = len(center) - problem.outputs, problem.held_out, problem.spread.weight

    def roots(block: Block) -> Iterator[Root]:
        for rows in row_blocks(len(block), p, least=4 * p):
            checkpoint()
            part = block.rows(rows)
            root = np.sqrt(part.training_weights(held_out) / weight)[:, None]
            design = part.design if p == problem.features else part.design.take(columns)
            yield Root.of((np.hstack([design.dense(), part.target]) - center) * root)

    return problem.rows.sum(lambda block: reduce(add, roots(block))).matrix
