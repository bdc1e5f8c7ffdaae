"""The options of a fit, checked once."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import check_choice
from hoerl.penalties.base import Penalty
from hoerl.solvers.table import TUNINGS

if TYPE_CHECKING:
    from hoerl.tuning.scores import Score


@dataclass
class Settings:
    """What the estimators' arguments of the same names mean, with text turned into objects.

    Attributes
    ----------
    scoring : Score or None
        None is the loss's own score.
    given_rows : int or None
        The rows of the user's input, which ``cv`` refers to, including those of zero weight.
    tuned : bool
        False for a path that is only solved.
    """

    penalty: Penalty
    kernel: Any = None
    lam: Any = "auto"
    bound: float | None = None
    tuning: str = "auto"
    cv: Any = None
    scoring: "Score | None" = None
    rule: str = "min"
    refit: bool | str = False
    standardize: bool = True
    fit_intercept: bool = True
    solver: str = "auto"
    tol: float = 1e-6
    random_state: Any = 0
    given_rows: int | None = None
    tuned: bool = True

    def __post_init__(self) -> None:
        check_choice("rule", self.rule, ("min", "1se"))
        check_choice("tuning", self.tuning, ("auto", *TUNINGS))
        for name in ("standardize", "fit_intercept"):
            if getattr(self, name) not in (True, False):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.refit not in (True, False, "relax"):
            raise ValueError(f"refit must be True, False or 'relax', not {self.refit!r}.")
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1, not {self.tol!r}.")
        if self.bound is not None:
            if not (isinstance(self.bound, Real) and 0 <= self.bound < np.inf):
                raise ValueError(f"bound must be a finite number, at least 0, not {self.bound!r}.")
            if self.grid is not None:
                raise ValueError("Give lam or bound, not both: each determines the other.")
        if self.cv is not None and self.tuning not in ("auto", "cv"):
            raise ValueError(f"cv does not apply to tuning={self.tuning!r}; leave one of them out.")
        if self.tuning not in ("auto", "cv", "loo") and self.scoring is not None:
            raise ValueError(
                f"scoring does not apply to tuning={self.tuning!r}; use 'cv' or 'loo'."
            )
        if self.tuning not in ("auto", "cv", "loo") and self.rule == "1se":
            raise ValueError(f"tuning={self.tuning!r} has no standard error for rule='1se'.")

    @property
    def grid(self) -> Array | None:
        """The user's values of ``lam`` in decreasing order, or None for "auto"."""
        if isinstance(self.lam, str) and self.lam == "auto":
            return None
        try:
            lams = np.array(self.lam, dtype=np.float64, ndmin=1)
        except (TypeError, ValueError):
            lams = np.empty(0)
        valid = lams.ndim == 1 and len(lams) and (np.isfinite(lams) & (lams >= 0)).all()
        if not valid or isinstance(self.lam, bool):
            raise ValueError(
                f"lam must be 'auto', a finite number of at least 0, or a list of such numbers, "
                f"not {self.lam!r}."
            )
        return np.sort(lams)[::-1].copy()

    @property
    def fixed(self) -> bool:
        """Whether the user has left no ``lam`` to choose."""
        return self.bound is not None or (self.grid is not None and np.ndim(self.lam) == 0)

    @property
    def asked_tuning(self) -> str:
        """The tuning method, as far as the options determine it."""
        return "cv" if self.cv is not None else self.tuning

    def refuse_tuning_options(self, tuned: str = "lam") -> None:
        """Refuse options that only matter when something is tuned."""
        given = {"tuning": self.tuning != "auto", "rule": self.rule != "min"}
        given |= {"cv": self.cv is not None, "scoring": self.scoring is not None}
        for name in (name for name, is_set in given.items() if is_set):
            fixed = tuned if self.bound is None else "bound"
            raise ValueError(
                f"{name} does not apply when {fixed} is fixed, since nothing is tuned. Leave it "
                f"out, or give {tuned} as a list (of one value, to score that value)."
            )
