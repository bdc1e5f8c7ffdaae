"""The one table that chooses a solver. It also gives the refusals and the matrix in the docs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from hoerl.core.errors import check_choice
from hoerl.solvers.problem import PathSolver, Problem
from hoerl.solvers.quadratic import load

CRITERIA = ("aic", "bic", "ebic")
TUNINGS = ("cv", "loo", "gcv", "reml", *CRITERIA, "pivotal")

# The penalties of each kind, as users name them.
PENALTIES = {
    "ridge": "ridge",
    "lasso": "lasso, elastic_net",
    "adaptive": "adaptive_lasso",
    "group": "group_lasso",
    "concave": "scad, mcp",
    "generalized": "Generalized",
    "proximal": "Proximal",
}
SELECTING = ("lasso", "adaptive", "group", "concave", "proximal")  # those that `refit` takes

_REASONS = {
    ("kinked", "concave"): "the loss has no curvature to offset that of the penalty",
    ("root", "concave"): "lam has no units here, and so cannot say where the penalty fades",
    ("kinked", "proximal"): "gradient steps need a differentiable loss",
}

_LARGEST_FACTORIZED = 4000  # the side of a dense system that sparse data may turn into


@dataclass(frozen=True)
class Route:
    """A solver and the problems that it takes.

    Attributes
    ----------
    solver : str
        The value of ``solver=`` that asks for it.
    code : str or callable
        ``"module:class"`` of its ``PathSolver``, imported on use, or a function that builds one.
    losses, penalties : tuple of str
        Their kinds.
    tunings : tuple of str
        The first is what ``tuning="auto"`` means.
    suits : callable
        Whether ``solver="auto"`` should take it for a problem that it can solve.
    frugal : bool
        Whether fits cost so much, the more the smaller ``lam`` is, that tuning should thin an
        automatic grid and leave it once the score has turned.
    """

    solver: str
    code: str | Callable[[list[Problem], float], PathSolver]
    losses: tuple[str, ...]
    penalties: tuple[str, ...]
    tunings: tuple[str, ...] = ("cv", *CRITERIA)
    suits: Callable[[Problem], bool] = lambda problem: True
    frugal: bool = False

    def start(self, problems: list[Problem], tol: float) -> PathSolver:
        return (load(self.code) if isinstance(self.code, str) else self.code)(problems, tol)


def _can_factorize(problem: Problem) -> bool:
    rows = problem.rows
    return not rows.is_sparse or min(rows.shape) <= _LARGEST_FACTORIZED


def _is_small(problem: Problem) -> bool:
    return problem.rows.shape[0] * problem.features <= 500_000


def _is_wide(problem: Problem) -> bool:
    rows, (n, p) = problem.rows, problem.rows.shape
    return rows.in_memory and p > 1.3 * n + 50 and n <= (1000 if rows.is_sparse else 8000)


def _ridge(solver: str, code: str) -> Route:
    tunings = ("loo", "cv", "gcv", "reml", *CRITERIA)
    return Route(solver, f"ridge:{code}", ("quadratic",), ("ridge",), tunings, _can_factorize)


def _generalized(suits: Callable[[Problem], bool], frugal: bool) -> Route:
    code, losses = "generalized.path:GeneralizedPath", ("quadratic", "smooth")
    return Route("auto", code, losses, ("generalized",), suits=suits, frugal=frugal)


def _adaptive(route: Route) -> Route:
    """The adaptive lasso runs wherever the lasso does. No shortcut can repeat its pilot fit."""
    code = partial(_after_pilots, route)
    return replace(route, code=code, penalties=("adaptive",), tunings=("cv", *CRITERIA))


def _after_pilots(route: Route, problems: list[Problem], tol: float) -> PathSolver:
    return load("adaptive:after_pilots")(route.start, problems, tol)


_DIFFERENTIABLE, _PROXIMABLE = ("quadratic", "root", "smooth"), ("ridge", "lasso", "group")
_ONE_STEP = ("cv", "loo", *CRITERIA)

# "auto" takes the first route that fits and suits.
_DIRECT = (
    _ridge("auto", "RidgePath"),
    _ridge("cholesky", "CholeskyRidge"),
    _ridge("qr", "QRRidge"),
    _ridge("svd", "SVDRidge"),
    Route("active_set", "least_squares:LeastSquaresPath", ("quadratic",), ("ridge", "lasso")),
    Route("auto", "least_squares:LeastSquaresPath", ("quadratic",), ("group",)),
    Route("auto", "concave:FollowedPath", ("quadratic",), ("concave",)),
    Route("newton", "newton.row_space:RowSpacePath", ("smooth",), ("ridge",), _ONE_STEP, _is_wide),
    Route("newton", "newton.path:NewtonPath", ("smooth",), ("ridge", "lasso"), _ONE_STEP),
    Route("newton", "newton.path:NewtonPath", ("smooth",), ("group",)),
    Route("newton", "concave:FollowedPath", ("smooth",), ("concave",)),
    Route("auto", "kinked.path:KinkedPath", ("kinked",), ("ridge", "lasso"), suits=_is_small),
    Route("auto", "kinked.path:KinkedPath", ("kinked",), _PROXIMABLE, frugal=True),
    _generalized(lambda problem: problem.features <= _LARGEST_FACTORIZED, frugal=False),
    _generalized(lambda problem: True, frugal=True),
    Route("auto", "root:RootPath", ("root",), ("ridge",)),
    Route("auto", "root:RootPath", ("root",), ("lasso", "group"), ("cv", *CRITERIA, "pivotal")),
    Route("lars", "lars:LarsPath", ("quadratic",), ("lasso",)),
    Route("gradient", "gradient:GradientPath", _DIFFERENTIABLE, (*_PROXIMABLE, "proximal")),
)
ROUTES = (*_DIRECT, *(_adaptive(route) for route in _DIRECT if "lasso" in route.penalties))


def routes_for(loss: str, penalty: str) -> list[Route]:
    """Return the routes that take these kinds of loss and penalty."""
    return [route for route in ROUTES if loss in route.losses and penalty in route.penalties]


def choose(problem: Problem, solver: str = "auto", tuning: str = "auto") -> Route:
    """Return the route for a problem, or refuse it with the nearest thing that works."""
    check_choice("solver", solver, dict.fromkeys(route.solver for route in ROUTES))
    check_choice("tuning", tuning, ("auto", *TUNINGS))
    loss, penalty = problem.loss, problem.penalty
    model = f"the loss {loss.label} with the penalty {penalty.label}"
    routes = routes_for(loss.kind, penalty.kind)
    if not routes:
        others = ", ".join(
            names for kind, names in PENALTIES.items() if routes_for(loss.kind, kind)
        )
        reason = _REASONS.get((loss.kind, penalty.kind), "the two do not combine")
        raise ValueError(f"No solver fits {model}: {reason}. This loss works with: {others}.")
    if solver != "auto":
        names = ", ".join(dict.fromkeys(["auto", *(route.solver for route in routes)]))
        routes = [route for route in routes if route.solver == solver]
        if not routes:
            raise ValueError(f"solver={solver!r} does not fit {model}. Choose from: {names}.")
    if tuning != "auto":
        names = ", ".join(dict.fromkeys(name for route in routes for name in route.tunings))
        routes = [route for route in routes if tuning in route.tunings]
        if not routes:
            raise ValueError(f"tuning={tuning!r} does not apply to {model}. Choose from: {names}.")
    return next((route for route in routes if route.suits(problem)), routes[0])
