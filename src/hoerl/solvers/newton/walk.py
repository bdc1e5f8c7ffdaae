"""Several problems going down a path in step, so that each pass over the rows serves them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import permutations, takewhile

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import blas_threads, checkpoint, thread_count, thread_map
from hoerl.design.rows import Rows
from hoerl.solvers.newton import passes
from hoerl.solvers.newton.anchors import Anchor
from hoerl.solvers.newton.descent import Descent, candidates
from hoerl.solvers.newton.ledger import LEAST_DAMPING, LOSS
from hoerl.solvers.newton.models import Model, forms_gram
from hoerl.solvers.newton.objective import Evaluation, Objective
from hoerl.solvers.problem import Problem, Solution

_LARGEST_BATCH = 24
_BATCH_VALUES = 4e5  # coefficients in the points of one batch, of which a descent keeps 20 copies
_FARTHEST = 0.25  # the ratio of two values of lam that one step should not exceed
_REMEMBERED = 48
_LARGE = 1500  # coefficients in use


@dataclass
class Trail:
    """One problem's latest fits, from which the next are foretold.

    Attributes
    ----------
    lams : ndarray of shape (L,)
        Decreasing.
    fits : Evaluation
        At those values.
    rough : bool
        Whether Hessians in single precision have served so far.
    """

    objective: Objective
    lams: Array
    fits: Evaluation
    model: Model | None = None
    damping: float = LEAST_DAMPING
    rough: bool = True

    @classmethod
    def through(cls, objective: Objective, lams: Array, points: Array) -> "Trail":
        """Return a trail whose points the walk that takes it will evaluate."""
        return cls(objective, lams, Evaluation(objective.feasible(points), *np.empty((3, 0))))

    @classmethod
    def at_null(cls, objective: Objective) -> "Trail":
        return cls.through(objective, np.array([np.inf]), objective.null_point())

    def on(self, columns: Array, lams: Array) -> "Trail":
        """Return the fits that lead to ``lams``, on other features."""
        tried, new = self._tried(lams)
        kept = sorted({*tried, *self.nodes(lams[:1]), *self.nodes(new[:_LARGEST_BATCH])})
        _, old, new = np.intersect1d(self.objective.columns, columns, True, return_indices=True)
        points = np.zeros((len(kept), 1 + len(columns), self.objective.problem.outputs))
        points[:, np.append(0, new + 1)] = self.fits.points[kept][:, np.append(0, old + 1)]
        trail = Trail.through(self.objective.on(columns), self.lams[kept], points)
        return replace(trail, damping=self.damping, rough=self.rough)

    def foretell(self, lams: Array) -> tuple[Evaluation, Array]:
        """Return the nearest fit, and points and gradients extrapolated in ``lam``.

        Both turn sharply where a feature enters, but together they still describe the loss well.
        A Newton step from them finds the turns without a pass over the rows.
        """
        tried, new = self._tried(lams)
        nodes = self.nodes(new)
        known, shares = self.lams[nodes].tolist(), np.ones((len(new), len(nodes)))
        for i, j in permutations(range(len(nodes)), 2):
            shares[:, i] *= (new - known[j]) / (known[i] - known[j])
        both = np.array([self.fits.points[nodes], self.fits.gradient[nodes]])
        guess = (shares @ both.reshape(2, len(nodes), -1)).reshape(2, len(new), *both.shape[2:])
        if tried:
            guess = np.concatenate([self.fits.at(np.array(tried))[:2], guess], axis=1)
        nearest = (tried or nodes)[0]
        return self.fits.at(slice(nearest, nearest + 1)), guess

    def _tried(self, lams: Array) -> tuple[list[int], Array]:
        """Return the positions of the leading values that were fitted before, and the others."""
        places = {lam: place for place, lam in enumerate(self.lams.tolist())}
        tried = [places[lam] for lam in takewhile(places.__contains__, lams.tolist())]
        return tried, lams[len(tried) :]

    def nodes(self, lams: Array) -> list[int]:
        """Return the positions of up to three fits, spaced about as widely as they must reach."""
        if not len(lams):
            return [len(self.lams) - 1]
        nodes = [max(int((self.lams >= lams[0]).sum()) - 1, 0)]
        reach = self.lams[nodes[0]] - lams[-1]
        while len(nodes) < 3 and 0 < reach < np.inf:
            steps = self.lams[: nodes[-1]] - self.lams[nodes[-1]]
            fitting = np.flatnonzero((steps > reach / 4) & (steps < 4 * reach))
            if not len(fitting):
                break
            nodes.append(int(fitting[np.abs(steps[fitting] - 0.7 * reach).argmin()]))
        return nodes

    def extend(self, descent: Descent) -> None:
        room = min(_REMEMBERED, 3 + int(_BATCH_VALUES / descent.best[0, 0].size))
        above = np.flatnonzero(self.lams > descent.lams[0])[-room:]
        new = (*descent.best, descent.ledger[:, LOSS], np.full(len(descent.lams), np.inf))
        below = np.flatnonzero(self.lams < descent.lams[-1])[:room]
        self.lams = np.concatenate([self.lams[above], descent.lams, self.lams[below]])
        parts = zip(self.fits.at(above), new, self.fits.at(below), strict=True)
        self.fits = Evaluation(*map(np.concatenate, parts))
        self.model, self.damping = descent.model, max(descent.damping / 10, LEAST_DAMPING)
        self.rough = descent.rough


class Walk:
    """Fits problems that share their rows and features, a batch of ``lam`` at a time."""

    def __init__(self, rows: Rows, trails: Sequence[Trail], tol: float, batch: int = 5) -> None:
        self.rows, self.trails, self.tol, self.batch = rows, trails, float(tol), batch
        self.objectives = [trail.objective for trail in trails]
        evaluations, _ = passes.evaluate(rows, self.objectives, [t.fits.points for t in trails])
        for trail, evaluation in zip(trails, evaluations, strict=True):
            trail.fits = evaluation
        self.waste = np.inf  # evaluations that a fresher model might have saved
        self.size = trails[0].fits.points[0].size
        self.work = len(trails) * self.size**3

    def solve(
        self, lams: Array, report: Callable[[int], None] = lambda fits: None
    ) -> list[Solution]:
        """Return each problem's fits at decreasing ``lams``."""
        batches = []
        while len(lams):
            batches.append(self.advance(lams))
            done = len(batches[-1][0].lam)
            lams = lams[done:]
            report(done * len(self.trails))
        return [Solution.joined(pieces) for pieces in zip(*batches, strict=True)]

    def advance(self, lams: Array) -> list[Solution]:
        """Return each problem's fits at the first few of decreasing ``lams``."""
        # Between short calls, the threads of SciPy's BLAS and of NumPy's would fight.
        first = self.trails[0]
        used = np.count_nonzero(first.fits.points[-1]) + first.objective.required
        with blas_threads(1 if used < _LARGE else thread_count()):
            return self._batch(lams[: self._length(lams)])

    def _batch(self, lams: Array) -> list[Solution]:
        known, guesses = zip(*(trail.foretell(lams) for trail in self.trails), strict=True)
        self._renew_models(lams, known, guesses)

        def begin(i: int) -> Descent:
            trail = self.trails[i]
            assert trail.model is not None
            return Descent(
                trail.model, lams, known[i], guesses[i], self.tol, trail.damping, trail.rough
            )

        descents = thread_map(begin, range(len(self.trails)), self.work)
        while running := [descent for descent in descents if len(descent.open)]:
            checkpoint()
            self._round(running)
        for trail, descent in zip(self.trails, descents, strict=True):
            trail.extend(descent)
        self._adapt(descents)
        return [descent.solution() for descent in descents]

    def _length(self, lams: Array) -> int:
        """Return how many values to take at once. The last few are not left to themselves."""
        batch = min(self.batch, 1 + int(_BATCH_VALUES / self.size))
        if not self.objectives[0].problem.regularizer.convex:
            return 1  # each stationary point is to be reached from the one before
        count = len(lams) if len(lams) <= 1.3 * batch else batch
        return int((lams[:count] >= lams[0] * _FARTHEST ** (1 + batch / 12)).sum())

    def _adapt(self, descents: list[Descent]) -> None:
        points = len(descents) * len(descents[0].lams)
        effort = sum(descent.evaluations for descent in descents) / points
        self.waste += max(effort - 2.5, 0) * (points + len(descents) * descents[0].model.overhead)
        if not descents[0].model.price:  # nothing is saved by sharing it
            self.batch = 1
        elif (effort > 6 and len(descents[0].lams) > 4) or effort > 9:
            self.batch = max(self.batch * 2 // 3, 1)
        elif effort < 4.8 or (effort < 6 and self.batch < 4):
            tall = self.rows.shape[0] > 4 * self.size  # else a long batch changes many features
            most = 10 if effort >= 4 else _LARGEST_BATCH if tall else 13
            self.batch = min(self.batch + min(self.batch, 5), most)

    def _renew_models(
        self, lams: Array, known: Sequence[Evaluation], guesses: Sequence[Array]
    ) -> None:
        """Take new Hessians in the middle of the batch, once the old have wasted their price."""
        pairs = zip(self.objectives, guesses, strict=True)
        wanted = [candidates(objective, guess[0], guess[1], lams) for objective, guess in pairs]
        models = zip((trail.model for trail in self.trails), wanted, strict=True)
        if all(
            m is not None and self.waste < m.price and m.covered[own].all() for m, own in models
        ):
            return
        self.waste, middle = 0.0, len(lams) // 2
        first, variables = self.objectives[0], reduce(np.union1d, wanted)
        anchors = [
            Anchor.of(
                t.objective,
                guess[0, middle],
                own,
                t.damping * t.objective.curvature_at(fit.loss[0]),
                t.rough,
            )
            for t, fit, guess, own in zip(self.trails, known, guesses, wanted, strict=True)
        ]
        if len(anchors) > 1 and forms_gram(first, self.rows, variables):
            anchor = replace(anchors[0], variables=variables)
            grams = passes.shared_grams(self.rows, self.objectives, anchor)
            for trail, gram in zip(self.trails, grams, strict=True):
                trail.model = Model.from_gram(trail.objective, anchor, gram)
            return
        for trail, anchor in zip(self.trails, anchors, strict=True):
            trail.model = self._model(trail.objective, anchor)

    def _model(self, objective: Objective, anchor: Anchor) -> Model:
        if forms_gram(objective, self.rows, anchor.variables):
            return Model.from_gram(
                objective, anchor, passes.grams(self.rows, objective.loss, [anchor])[0]
            )
        return Model.by_output(objective, anchor, self.rows)

    def _round(self, descents: list[Descent]) -> None:
        """Evaluate every trial. Where a pass is dear, the same one brings the new Hessians."""
        anchors = {
            d: Anchor.of(d.objective, d.wish.point, d.wish.variables, d.wish.damping, d.rough)
            for d in descents
            if d.wish is not None
        }
        along = {} if self.rows.in_memory else anchors
        objectives, trials = [d.objective for d in descents], [d.trial for d in descents]
        evaluations, grams = passes.evaluate(self.rows, objectives, trials, [*along.values()])
        brought = dict(zip(along, grams, strict=True))

        def build(descent: Descent) -> Model:
            if descent in brought:
                return Model.from_gram(descent.objective, anchors[descent], brought[descent])
            return self._model(descent.objective, anchors[descent])

        def receive(index: int) -> None:
            descents[index].receive(evaluations[index], partial(build, descents[index]))

        thread_map(receive, range(len(descents)), self.work)


def null_models(problems: Sequence[Problem]) -> list[Objective]:
    """Return the problems on no features, with their best intercepts."""
    objectives = passes.survey(problems)
    if not objectives[0].has_intercept or all(one.is_level for one in objectives):
        return objectives
    walk = Walk(problems[0].rows, [Trail.at_null(objective) for objective in objectives], 1e-10)
    walk.advance(np.ones(1))
    return passes.measured(
        [replace(t.objective, intercept=t.fits.points[-1, 0]) for t in walk.trails]
    )
