"""Several problems going down a path in step, so that each pass over the rows serves them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.parallel import checkpoint, thread_map
from hoerl.design.rows import Rows
from hoerl.solvers.newton import passes
from hoerl.solvers.newton.descent import LEAST_DAMPING, Descent, candidates, gram_price
from hoerl.solvers.newton.models import Model, forms_gram
from hoerl.solvers.newton.objective import Objective
from hoerl.solvers.newton.passes import Anchor
from hoerl.solvers.problem import Problem, Solution

_LARGEST_BATCH = 10
_WIDEST_RATIO = 3.0  # of the values of lam in a batch
_REMEMBERED = 24


@dataclass
class Trail:
    """One problem's latest fits, from which the next are foretold.

    Attributes
    ----------
    lams : ndarray of shape (L,)
        Decreasing.
    points, gradient : ndarray of shape (L, 1 + m, K)
    """

    objective: Objective
    lams: Array
    points: Array
    gradient: Array = field(default_factory=lambda: np.empty(0))
    model: Model | None = None
    damping: float = LEAST_DAMPING

    @classmethod
    def at_null(cls, objective: Objective) -> "Trail":
        return cls(objective, np.array([np.inf]), objective.null_point())

    def foretell(self, lams: Array) -> tuple[Array, Array]:
        """Return points and gradients, extrapolated in ``lam`` where the trail leads there.

        Both turn sharply where a feature enters, but together they still describe the loss well.
        A Newton step from them finds the turns without a pass over the rows.
        """
        nodes = self.nodes(lams)
        known, shares = self.lams[nodes], np.ones((len(lams), len(nodes)))
        for i in range(len(nodes)):
            for other in np.delete(known, i):
                shares[:, i] *= (lams - other) / (known[i] - other)
        return np.tensordot(shares, self.points[nodes], 1), np.tensordot(
            shares, self.gradient[nodes], 1
        )

    def nodes(self, lams: Array) -> list[int]:
        """Return the positions of up to three fits, spaced about as widely as they must reach."""
        nodes = [max(int((self.lams >= lams[0]).sum()) - 1, 0)]
        reach = self.lams[nodes[0]] - lams[-1]
        while len(nodes) < 3 and 0 < reach < 0.8 * self.lams[nodes[0]]:
            steps = self.lams[: nodes[-1]] - self.lams[nodes[-1]]
            fitting = np.flatnonzero((steps > reach / 4) & (steps < 4 * reach))
            if not len(fitting):
                break
            nodes.append(int(fitting[np.abs(steps[fitting] - 0.7 * reach).argmin()]))
        return nodes

    def on(self, columns: Array, lams: Array) -> "Trail":
        """Return the fits that lead to ``lams``, on other features and without gradients."""
        kept = sorted({*self.nodes(lams[:_LARGEST_BATCH]), *self.nodes(lams[:3])})
        _, old, new = np.intersect1d(self.objective.columns, columns, True, return_indices=True)
        points = np.zeros((len(kept), 1 + len(columns), self.points.shape[2]))
        points[:, np.r_[0, new + 1]] = self.points[kept][:, np.r_[0, old + 1]]
        return Trail(self.objective.on(columns), self.lams[kept], points, damping=self.damping)

    def extend(self, descent: Descent) -> None:
        above = np.flatnonzero(self.lams > descent.lams[0])[-_REMEMBERED:]
        self.lams = np.concatenate([self.lams[above], descent.lams])
        self.points = np.concatenate([self.points[above], descent.best.points])
        self.gradient = np.concatenate([self.gradient[above], descent.best.gradient])
        self.model, self.damping = descent.model, max(descent.damping / 10, LEAST_DAMPING)


class Walk:
    """Fits problems that share their rows and features, a batch of ``lam`` at a time."""

    def __init__(self, rows: Rows, trails: Sequence[Trail], tol: float, batch: int = 3) -> None:
        self.rows, self.trails, self.tol, self.batch = rows, trails, tol, batch
        self.objectives = [trail.objective for trail in trails]
        evaluations, _ = passes.evaluate(rows, self.objectives, [trail.points for trail in trails])
        for trail, evaluation in zip(trails, evaluations, strict=True):
            trail.gradient = evaluation.gradient
        self.waste = np.inf  # evaluations that a fresher model might have saved
        self.work = 2e3 * len(trails) * trails[0].points[0].size ** 2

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
        lams = lams[: self.batch]
        lams = lams[lams * _WIDEST_RATIO >= lams[0]]
        guesses = [trail.foretell(lams) for trail in self.trails]
        self._renew_models(lams, guesses)

        def begin(index: int) -> Descent:
            trail = self.trails[index]
            assert trail.model is not None
            return Descent(trail.model, lams, *guesses[index], self.tol, trail.damping)

        descents = thread_map(begin, range(len(self.trails)), self.work)
        while running := [descent for descent in descents if len(descent.open)]:
            checkpoint()
            self._round(running)
        for trail, descent in zip(self.trails, descents, strict=True):
            trail.extend(descent)
        self._adapt(descents)
        return [d.objective.solution(d.best.points, lams, d.best.loss, d.gap) for d in descents]

    def _adapt(self, descents: list[Descent]) -> None:
        points = len(descents) * len(descents[0].lams)
        evaluations = sum(descent.evaluations for descent in descents)
        self.waste += max(evaluations - 2.5 * points, 0)
        if evaluations > 9 * points:
            self.batch = max(self.batch * 2 // 3, 1)
        elif evaluations < 6 * points:
            self.batch = min(self.batch + 3, _LARGEST_BATCH)

    def _renew_models(self, lams: Array, guesses: list[tuple[Array, Array]]) -> None:
        """Take new Hessians in the middle of the batch, once the old have wasted their price."""
        pairs = zip(self.objectives, guesses, strict=True)
        wanted = [candidates(objective, *guess, lams) for objective, guess in pairs]
        first, variables = self.objectives[0], np.unique(np.concatenate(wanted))
        models = zip((trail.model for trail in self.trails), wanted, strict=True)
        covered = all(model is not None and model.covered[own].all() for model, own in models)
        if covered and self.waste < gram_price(first, len(variables)):
            return
        self.waste, middle = 0.0, len(lams) // 2
        anchors = [
            Anchor.of(t.objective, guess[0][middle], own, t.damping * t.objective.curvature)
            for t, guess, own in zip(self.trails, guesses, wanted, strict=True)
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
                objective, anchor, passes.gram(self.rows, objective.loss, anchor)
            )
        return Model.by_output(objective, anchor, self.rows)

    def _round(self, descents: list[Descent]) -> None:
        """Evaluate every trial. Where a pass is dear, the same one brings the new Hessians."""
        anchors = {
            d: Anchor.of(d.objective, d.wish.point, d.wish.variables, d.wish.damping)
            for d in descents
            if d.wish is not None
        }
        along = {} if self.rows.in_memory else anchors
        objectives, trials = [d.objective for d in descents], [d.trial for d in descents]
        evaluations, grams = passes.evaluate(self.rows, objectives, trials, [*along.values()])
        brought = dict(zip(along, grams, strict=True))

        def receive(index: int) -> None:
            descent, model = descents[index], None
            if descent in brought:
                model = Model.from_gram(descent.objective, anchors[descent], brought[descent])
            elif descent in anchors:
                model = self._model(descent.objective, anchors[descent])
            descent.receive(evaluations[index], model)

        thread_map(receive, range(len(descents)), self.work)


def null_models(problems: Sequence[Problem]) -> list[Objective]:
    """Return the problems on no features, with their best intercepts."""
    objectives = passes.survey(problems)
    if not objectives[0].has_intercept:
        return objectives
    walk = Walk(problems[0].rows, [Trail.at_null(objective) for objective in objectives], 1e-10)
    if all(np.abs(t.gradient * t.objective.units).max() < 1e-13 for t in walk.trails):
        return objectives
    walk.advance(np.ones(1))
    return passes.measured([replace(t.objective, intercept=t.points[-1, 0]) for t in walk.trails])
