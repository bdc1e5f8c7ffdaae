"""Newton's method across the groups in use, for the correlation that stalls block descent."""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint
from hoerl.penalties.grouped import Grouped, row_products
from hoerl.solvers.hessians import Hessian
from hoerl.solvers.quadratic import Quadratic

_STEPS = 30
_JITTER = 1e-12


def polish(quadratic: Quadratic, penalty: Grouped, lam: float, coef: Array) -> Array:
    """Return better (m, K) coefficients. Features may leave, but none enters."""
    used = np.flatnonzero(coef.any(axis=1))
    gram, linear = quadratic.hessian.block(used), quadratic.linear[used]
    penalty, b = penalty.take(used), coef[used]
    for _ in range(_STEPS if len(used) else 0):
        checkpoint()
        descent = linear - gram @ b
        step, gain = _newton_step(gram, descent, penalty, lam, b)
        moved, whole = _search(gram, descent, penalty, lam, b, step)
        kept = np.flatnonzero(moved.any(axis=1))
        if len(kept) < len(used):
            used, linear, moved = used[kept], linear[kept], moved[kept]
            gram, penalty = gram[np.ix_(kept, kept)], penalty.take(kept)
        stuck, b = moved is b, moved
        if stuck or not len(used) or (whole and gain <= 1e-13 * quadratic.constant):
            break
    coef = np.zeros(coef.shape)
    coef[used] = b
    return coef


def hat_trace(hessian: Hessian, penalty: Grouped, coef: Array, lam: float) -> float:
    """Return the degrees of freedom of a convex least-squares fit.

    A norm curves as a ridge term does, except along its own vector. For one group at a time that
    direction is a correction of rank one, and their sum is exact for orthogonal groups.
    """
    used = np.flatnonzero(coef.any(axis=1))
    if not len(used):
        return 0.0
    gram, penalty, b = hessian.block(used), penalty.take(used), coef[used]
    norms = penalty.norms(b)
    across = (lam * penalty.strength / norms)[penalty.group]
    inverse = _inverse(gram + np.diag(across + lam * penalty.l2 + _JITTER * gram.diagonal()))
    hat = inverse @ gram
    spike = b * (np.sqrt(across) / norms[penalty.group])[:, None]
    within = (spike @ spike.T) * (penalty.group == penalty.group[:, None])
    gained, taken = (penalty.totals((a * within).sum(axis=1)) for a in (hat @ inverse, inverse))
    radial = np.clip(gained / np.maximum(1 - taken, _JITTER), 0, 1)
    return float(coef.shape[1] * hat.trace() + radial.sum())


def _newton_step(
    gram: Array, descent: Array, penalty: Grouped, lam: float, b: Array
) -> tuple[Array, float]:
    """Return the step and its decrement. A norm curves everywhere but along its own vector."""
    norms, rows = penalty.norms(b), np.sqrt(row_products(b, b))
    slope, bend = penalty.slopes(norms, lam)
    across, within = slope / norms, lam * penalty.l1 / rows
    diagonal = across[penalty.group] + within + lam * penalty.l2
    force = descent - diagonal[:, None] * b
    solve = _solve_one if b.shape[1] == 1 else _solve_many
    # Where the concave part makes the model indefinite, its tangent stands in.
    attempts = [(bend, _JITTER)] * int(bend.any()) + [(0.0, _JITTER * 1e3**i) for i in range(5)]
    for concave, jitter in attempts:
        spikes = np.sqrt(across - concave) / norms, np.sqrt(within) / rows
        try:
            step = solve(
                gram,
                diagonal + jitter * (gram.diagonal() + diagonal),
                penalty.group,
                *spikes,
                b,
                force,
            )
        except np.linalg.LinAlgError:
            continue
        return step, float(np.vdot(step, force))
    return np.zeros(b.shape), 0.0


def _solve_one(
    gram: Array, diagonal: Array, group: Array, outer: Array, inner: Array, b: Array, force: Array
) -> Array:
    """Solve with gram + diag(diagonal), less u u' for u = outer b_g and for u = inner b_j."""
    spike = outer[group] * b[:, 0]
    system = gram - (group == group[:, None]) * np.outer(spike, spike)
    system.flat[:: len(b) + 1] += diagonal - (inner * b[:, 0]) ** 2
    return _solve_definite(system, force)


def _solve_many(
    gram: Array, diagonal: Array, group: Array, outer: Array, inner: Array, b: Array, force: Array
) -> Array:
    """The same by Woodbury's identity, at a cost that does not grow with the responses."""
    inverse = _inverse(gram + np.diag(diagonal))
    spikes = sparse.csr_array((outer[group], (group, np.arange(len(b)))))
    if inner.any():
        spikes = sparse.vstack([spikes, sparse.diags_array(inner)], format="csr")
    coupling = spikes @ (spikes @ (inverse * (b @ b.T))).T
    plain = inverse @ force
    lengths = _solve_definite(np.eye(len(coupling)) - coupling, spikes @ row_products(b, plain))
    return plain + inverse @ (b * (spikes.T @ lengths)[:, None])


def _inverse(system: Array) -> Array:
    """Invert at a unit diagonal, since pivoting is misled by the units of the features."""
    units = np.outer(*[np.sqrt(system.diagonal())] * 2)
    return np.linalg.inv(system / units) / units


def _solve_definite(system: Array, vector: Array) -> Array:
    return cho_solve((np.linalg.cholesky(system).T, False), vector, check_finite=False)


def _search(
    gram: Array, descent: Array, penalty: Grouped, lam: float, b: Array, step: Array
) -> tuple[Array, bool]:
    """Return the best of several lengths, and whether it is the whole step.

    A group or a sparse feature that would pass through zero stops there.
    """
    squares, inward = row_products(b, b), -row_products(b, step)
    pooled = (penalty.l1 == 0) * penalty.totals(np.array([squares, inward]))[:, penalty.group]
    squares, inward = np.where(penalty.l1 > 0, [squares, inward], pooled)
    kinked = (inward > 0) & (lam * penalty.strength[penalty.group] > 0)
    room = np.divide(squares, inward, out=np.full(len(b), np.inf), where=kinked)
    first = min(room.min(), 1.0)
    lengths = np.concatenate([[0.0, 1.0, 2, 4, 16], first ** np.linspace(0.2, 1, 5)])
    lengths = np.append(lengths, first * 0.3 ** np.arange(1, 6))[:, None]
    trials = (b + lengths[..., None] * step) * (lengths < room)[..., None]
    moves = trials - b
    curved = np.tensordot(moves, gram, (1, 0)).transpose(0, 2, 1)
    values = penalty.value(trials, np.full(len(trials), lam))
    noise = 1e-14 * values[0]
    values += np.einsum("lmk,lmk->l", moves, curved / 2 - descent) - values[0]
    # A long step along dependent features would seem to gain by the rounding of its curvature.
    values += 1e-15 * row_products(moves, moves) @ gram.diagonal()
    # Near the optimum, or at a kink close by, rounding hides the gain of a step that is right.
    best = 9 if values[9] <= values.min() + noise else int(values.argmin())
    return trials[best] if best else b, bool(lengths[best, 0] == 1 == first)
