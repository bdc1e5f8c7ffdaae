"""The search for a basis that does not limit the fit, and for any bandwidths left out."""

from dataclasses import dataclass, replace

from hoerl.core.arrays import Array
from hoerl.design.rows import MemoryRows, Rows
from hoerl.design.sample import Sample
from hoerl.design.splines.axes import Axis, SplineAxis
from hoerl.design.splines.plan import EXACT_KNOTS, Plan
from hoerl.losses.kinked import KinkedLoss
from hoerl.solvers.smoothing.newton import Estimate, Settled
from hoerl.solvers.smoothing.smoother import LeastSquares, RootLeastSquares, Smoother
from hoerl.spaces.splines import growth
from hoerl.spaces.splines.arrangements import Arrangement, ChainArrangement, DenseArrangement
from hoerl.tuning import smoothing

_ROUGH = 1e-4  # the tolerance of a fit that only guides the next
# The shares of a basis in use beyond which more knots would predict better, and beyond which they
# would change the fit at a given lam.
_CROWDED, _INEXACT = 0.72, 0.35
_WIDEST = 64.0  # times the usual bandwidth, and its inverse
_FITTED = 1e-9  # the share of the null misfit below which a larger basis has nothing to gain


@dataclass
class Stage:
    """A fit on one basis. For a kinked loss it is that of the rounded one."""

    arrangement: Arrangement
    model: Smoother
    settled: Settled

    def score(self, method: str, scale: float | None) -> float:
        """Return a criterion at a given dispersion, so that it compares with those of others."""
        posterior = self.settled.posterior
        system = replace(posterior.system, scale=scale)
        return smoothing.criterion(method, replace(posterior, system=system))


@dataclass
class Search:
    """Fits a plan with the smoothing that ``method`` chooses, or with each term's ``given`` lam."""

    sample: Sample
    plan: Plan
    intercept: bool
    tol: float
    method: str
    given: Array | None
    most_free: float

    def run(self) -> Stage:
        """Return the fit to all rows on the final basis."""
        rows, lone = self.sample.rows, self._chain_axis()
        if lone is not None and lone.least == lone.most and lone.complete:
            return self._fit(ChainArrangement(self.plan, lone), rows, self.tol)
        some, pilot = self.plan.survey.sample, None
        tuned = [axis for axis in self.plan.axes if axis.width is not None]
        # Steps on a sample are cheap, and leave few to be taken on all the rows.
        if tuned or (len(some) < rows.shape[0] and self.sample.loss.kind in ("smooth", "kinked")):
            pilot = self._grown(MemoryRows(some), _ROUGH, None)
            for axis in tuned * min(len(tuned), 2):
                pilot = self._tune_width(axis, MemoryRows(some), pilot)
        return self._grown(rows, self.tol, pilot)

    def _chain_axis(self) -> SplineAxis | None:
        """Return the lone spline, if the Kalman smoother can fit it."""
        axis, sample = self.plan.lone, self.sample
        if axis is None or axis.periodic or len(axis.values) <= axis.order + 1:
            return None
        one_curvature = sample.outputs == 1 or sample.loss.kind in ("quadratic", "root")
        return axis if one_curvature and sample.loss.separable and not sample.rows.relearn else None

    def _grown(self, rows: Rows, tol: float, pilot: Stage | None) -> Stage:
        suspected: set[Axis] = set()
        lone = self._chain_axis() if rows is self.sample.rows else None
        if lone is not None and lone.complete and lone.least < lone.most <= EXACT_KNOTS:
            return self._fit(ChainArrangement(self.plan, lone), rows, tol)
        arrangement = self._dense() if pilot is None else pilot.arrangement
        while True:
            assert isinstance(arrangement, DenseArrangement)
            stage = pilot = self._fit(arrangement, rows, tol, pilot)
            if stage.settled.misfit <= _FITTED * stage.model.null:
                return stage
            freedom = arrangement.freedom(stage.model, stage.settled.posterior)
            limit = _CROWDED if self.given is None else _INEXACT
            parts = growth.crowded(arrangement, freedom.mean(axis=1), limit)
            wanted = growth.relieve(self.plan, parts)
            suspected -= wanted.keys()
            # A pattern that more knots did not fit, such as repeated rows, is not chased again.
            for axis, count in self._unresolved(arrangement, stage).items():
                if axis not in suspected:
                    wanted[axis] = max(count, wanted.get(axis, 0))
                    suspected.add(axis)
                    pilot = None  # its smoothing would be a local optimum on the larger basis too
            if (
                lone
                and lone.least < lone.most
                and wanted.get(lone, 0) > EXACT_KNOTS
                and rows.in_memory
            ):
                lone.learn(rows.whole().design.column(lone.column))
                return self._fit(ChainArrangement(self.plan, lone), rows, tol)
            if not wanted:
                return stage
            stuck = not growth.enlarge(self.plan, wanted, freedom.shape[1])
            suspected -= {axis for axis in wanted if axis.count < min(wanted[axis], axis.most)}
            arrangement = self._dense()
            if len(arrangement.owner) <= len(stage.arrangement.owner):
                unexplained = stage.settled.misfit > _ROUGH * stage.model.null
                if stuck and unexplained and self.given is None and rows is self.sample.rows:
                    growth.warn_of_limit(self.plan, wanted)
                return stage

    def _dense(self) -> DenseArrangement:
        return DenseArrangement(self.plan, self.most_free)

    def _unresolved(self, arrangement: DenseArrangement, stage: Stage) -> dict[Axis, float]:
        if self.given is not None or all(axis.count == axis.most for axis in self.plan.axes):
            return {}
        some = self.plan.survey.sample
        block = replace(some, design=arrangement.design(some.design))
        residuals = stage.model.gradient(block, stage.settled.estimate)
        return growth.unresolved(self.plan, arrangement, some.design, residuals)

    def _tune_width(self, axis: Axis, rows: Rows, best: Stage) -> Stage:
        scale = best.settled.posterior.system.scale
        for factor in (0.5, 2.0, 0.5**0.5, 2.0**0.5):
            while (width := axis.width) and 1 / _WIDEST <= width * factor <= _WIDEST:
                axis.width = width * factor
                trial = self._fit(self._dense(), rows, _ROUGH, best)
                if not trial.score(self.method, scale) < best.score(self.method, scale) - 0.1:
                    axis.width = width
                    break
                best = trial
        return best

    def _fit(
        self, arrangement: Arrangement, rows: Rows, tol: float, pilot: Stage | None = None
    ) -> Stage:
        model = self._model(arrangement, rows)
        if self.given is None:
            choose = smoothing.chooser(self.method)
        else:
            choose = model.given(self.given[[part.term for part in arrangement.parts]])
        start, last = None, None
        if pilot is not None and pilot.arrangement.parts == arrangement.parts:
            last = pilot.settled.posterior
        if pilot is not None and pilot.arrangement is arrangement:
            model.prepare()
            coef = pilot.settled.estimate.coef.copy()
            coef[0] += pilot.model.level - model.level
            start = Estimate(coef, coef)
        return Stage(arrangement, model, model.settle(choose, tol, start, last))

    def _model(self, arrangement: Arrangement, rows: Rows) -> Smoother:
        loss = self.sample.loss
        kind = {"quadratic": LeastSquares, "root": RootLeastSquares}.get(loss.kind, Smoother)
        if isinstance(loss, KinkedLoss):
            from hoerl.solvers.smoothing.kinked import KinkedSmoother

            kind = KinkedSmoother
        form = arrangement.form(self.intercept, loss.separable)
        return kind(
            rows.with_design(arrangement.design), loss, form, self.sample.outputs, self.intercept
        )
