"""Kernels whose functions have a local basis, so that their cost is linear in the rows."""

from numbers import Integral
from typing import Any

import numpy as np

from hoerl.core.grammar import resolve
from hoerl.kernels.base import Atom, Kernel, atom, check_positive
from hoerl.kernels.general import General


@atom
class Knotted(Atom):
    """A space of piecewise polynomials."""

    order: int = 2
    knots: int | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _is_count(self.order) or not 1 <= self.order <= 3:
            raise ValueError(
                f"order is the penalized derivative, 1, 2 or 3, not {self.order!r}. "
                "2 gives the cubic spline."
            )
        named = isinstance(self.knots, str) and self.knots in ("auto", "all")
        if not (named or (_is_count(self.knots) and int(self.knots) >= 2)):
            raise ValueError(f"knots is 'auto', 'all' or a count from 2 up, not {self.knots!r}.")


@atom
class Spline(Knotted, name="spline"):
    """‖f‖² = the integral of f''², with the observed range scaled to [0, 1]. Lines are free.

    Beyond the range the function is linear. Several columns give their tensor product.

    Parameters
    ----------
    order : {1, 2, 3}, default 2
        The penalized derivative. Polynomials of lower degree are free.
    knots : int, "all" or "auto", default "auto"
        "all" puts one at every distinct x, which gives the exact smoothing spline. So does "auto"
        for a lone spline with up to 500 distinct x; otherwise it adds knots until they no longer
        limit the fit.
    """


@atom
class Periodic(Knotted, name="periodic"):
    """‖f‖² = the integral of f''² over one period, scaled to [0, 1]. The constant is free.

    The function and its first two derivatives join at the seam.

    Parameters
    ----------
    period : float
        In the units of the column; in days for dates.
    order, knots
        As for `Spline`.
    """

    period: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            check_positive("period", self.period)


@atom
class Factor(Atom, name="factor"):
    """‖f‖² = the sum of squared effects, one for each level of a column or each distinct number."""


@atom
class Additive(Knotted, name="additive"):
    """The sum of a spline for each numeric column and a factor for each categorical one.

    Parameters
    ----------
    order, knots
        As for `Spline`.
    """


@atom
class Functional(Atom, name="functional"):
    """f(X) = the integral of X(t) beta(t) dt, and ‖f‖ is the norm of beta.

    The columns hold one curve X in each row. The integral is taken by the trapezoid rule.

    Parameters
    ----------
    grid : array-like, optional
        The increasing values of t, one for each column. By default, even steps from 0 to 1.
    kernel : Kernel or str, optional
        The space of beta: a spline (the default), a periodic spline or a general kernel.
    """

    grid: Any = None
    kernel: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grid is not None:
            self.points(np.size(self.grid))
        self.inner()

    def points(self, count: int) -> Any:
        """Return the values of t for a curve of ``count`` columns."""
        if count < 2:
            raise ValueError("A functional term needs a curve of at least 2 columns.")
        try:
            grid = np.linspace(0, 1, count) if self.grid is None else np.array(self.grid, float)
        except (TypeError, ValueError):
            raise ValueError(f"grid must be a list of numbers, not {self.grid!r}.") from None
        if grid.shape != (count,):
            raise ValueError(
                f"grid has shape {grid.shape}; give one t for each of {count} columns."
            )
        if not (np.isfinite(grid).all() and (np.diff(grid) > 0).all()):
            raise ValueError("grid must be finite and increasing; put the columns in its order.")
        return grid

    def inner(self) -> Atom:
        """Return the kernel of beta."""
        inner = Spline() if self.kernel is None else resolve(self.kernel, Kernel)
        if not isinstance(inner, Spline | Periodic | General) or inner.columns:
            raise ValueError(
                f"The kernel of beta(t) is one spline, periodic or general kernel with no columns, "
                f"such as spline(order=1), not {inner}."
            )
        return inner


def is_structured(kernel: Kernel) -> bool:
    """Return whether a kernel holds a spline, a factor or a functional term."""
    return any(isinstance(one, Knotted | Factor | Functional) for one in kernel.atoms())


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
