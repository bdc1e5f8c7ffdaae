"""The fits along a grid of lam, as users see them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.records import Record


@dataclass(repr=False)
class Path(Record, tag="path"):
    """The minimizers of loss + lam * penalty along a decreasing grid of ``lam``.

    Attributes
    ----------
    lam : ndarray of shape (L,)
    coef : ndarray of shape (L, features), or (L, outputs, features)
    intercept : ndarray of shape (L,), or (L, outputs)
    df : ndarray of shape (L,)
        Degrees of freedom besides the intercept: the trace of the hat matrix for ridge, and the
        number of coefficients in use for penalties that select, or their rank in a refit.
    gap : ndarray of shape (L,)
        The certificate of each fit.
    objective : ndarray of shape (L,)
    tuning, scoring : str or None
        Once tuned, the method and the name of its score.
    score, score_se : ndarray of shape (L,) or None
        Once tuned, the score of each fit and its standard error (NaN where it has none).
    lam_min, lam_1se : float or None
        Once tuned, the best ``lam``, and the largest within one standard error of it.
    noise_level : ndarray of shape (L,) or None
        For the square-root loss, the root mean square of each fit's residuals.
    blend : ndarray of shape (L,) or None
        With ``refit="relax"``, the share of the penalized fit in each; the rest is its refit.
    events : list of (float, int, str)
        In order, each ``lam`` at which a feature "enters" or "leaves", with its position. On the
        knots of ``solver="lars"`` these are exact; elsewhere, the nearest ``lam`` where it is 0.
    """

    lam: Array
    features: int
    columns: Array  # the features that are ever in use, whose coefficients `values` holds
    values: Array
    levels: Array
    df: Array
    gap: Array
    objective: Array
    tuning: str | None = None
    scoring: str | None = None
    score: Any = None
    score_se: Any = None
    lam_min: float | None = None
    lam_1se: float | None = None
    noise_level: Any = None
    blend: Any = None

    @property
    def coef(self) -> Array:
        coef = self.values.transpose(0, 2, 1)
        if len(self.columns) < self.features:
            coef = np.zeros((*coef.shape[:2], self.features))
            coef[..., self.columns] = self.values.transpose(0, 2, 1)
        return coef[:, 0] if coef.shape[1] == 1 else coef

    @property
    def intercept(self) -> Array:
        return self.levels[:, 0] if self.levels.shape[1] == 1 else self.levels

    @property
    def events(self) -> list[tuple[float, int, str]]:
        changes = np.diff(self.values.any(axis=2).astype(np.int8), axis=0)
        found = [(i + (changes[i, j] < 0), changes[i, j], j) for i, j in np.argwhere(changes)]
        return [
            (float(self.lam[i]), int(self.columns[j]), "enters" if change > 0 else "leaves")
            for i, change, j in sorted(found)
        ]

    def __repr__(self) -> str:
        tuned = "" if self.lam_min is None else f", lam_min={self.lam_min:.4g} by {self.tuning}"
        return (
            f"Path({len(self.lam)} values of lam from {self.lam[0]:.4g} to {self.lam[-1]:.4g}, "
            f"largest gap {self.gap.max():.1e}{tuned})"
        )
