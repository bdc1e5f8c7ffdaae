"""The triangular factor of a problem's rows, which has the digits that a Gram matrix loses."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from hoerl.core.arrays import Array, row_blocks
from hoerl.core.parallel import checkpoint
from hoerl.design.rows import Block, add
from hoerl.solvers.problem import Problem
from hoerl.solvers.spectrum import Root


def triangle(problem: Problem) -> Array:
    """Return R, in one pass, such that R'R holds the mean products of the centred [X, y]."""
    center = np.concatenate([problem.scaling.center, problem.target_center])
    p, held_out, weight = problem.features, problem.held_out, problem.spread.weight

    def roots(block: Block) -> Iterator[Root]:
        for rows in row_blocks(len(block), p, least=4 * p):
            checkpoint()
            part = block.rows(rows)
            root = np.sqrt(part.training_weights(held_out) / weight)[:, None]
            yield Root.of((np.hstack([part.design.dense(), part.target]) - center) * root)

    return problem.rows.sum(lambda block: reduce(add, roots(block))).matrix
