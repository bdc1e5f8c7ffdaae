"""Coefficients, their path, and the tuning curve."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hoerl.core.arrays import Array
from hoerl.report.facts import chosen_point, output_names
from hoerl.report.plots.picture import COLOURS, FAINT, Picture, label, legend
from hoerl.report.summary import tuning_name
from hoerl.spaces.linear import LinearFit

_MOST_BARS, _MOST_CURVES = 15, 150
_EFFECT = "Effect of one standard deviation"


def pictures(model: Any) -> Iterator[Picture]:
    fit, path = model.fit_, model.fit_.path
    if isinstance(fit, LinearFit) and fit.coef.any():
        used = np.count_nonzero(fit.coef.any(axis=1))
        caption = "Coefficients times the standard deviation of their column, so that they compare."
        caption += f" The largest {_MOST_BARS} of {used:,} are shown." * int(used > _MOST_BARS)
        yield Picture("coefficients", "Coefficients", caption, partial(_coefficients, model))
    if len(path.lam) < 2:
        return
    if isinstance(fit, LinearFit) and path.values.any():
        caption = "How the coefficients grow as the fit is given more freedom, from left to right."
        yield Picture("path", "Coefficient path", caption, partial(_path, fit))
    if path.score is not None:
        caption = f"The score of each fit by {tuning_name(path.tuning)}."
        caption += " Bars are one standard error." * bool(np.isfinite(path.score_se).any())
        yield Picture("tuning", "Tuning curve", caption, partial(_tuning, fit))


def _coefficients(model: Any, ax: Axes) -> None:
    fit = model.fit_
    effects = fit.coef * fit.spread[:, None]
    size = np.linalg.norm(effects, axis=1)
    top = np.argsort(-size, kind="stable")[: min(_MOST_BARS, np.count_nonzero(size))]
    places, outputs = np.arange(len(top)), effects.shape[1]
    if outputs == 1:
        values = effects[top, 0]
        ax.barh(places, values, 0.65, color=np.where(values > 0, *COLOURS[:2]))
    else:
        shown = zip(effects[top].T, COLOURS, strict=False)
        marks = [ax.plot(one, places, "o", color=colour, ms=5)[0] for one, colour in shown]
        legend(ax, marks, output_names(model, outputs)[: len(marks)])
        ax.grid(axis="y", color=FAINT, lw=0.4)
    names = fit.basis.names
    ax.set_yticks(places, [label(names[j]) for j in top])
    ax.set(xlabel=_EFFECT, ylim=(max(len(top), 5) - 0.4, -0.6))
    ax.axvline(0, color="black", lw=0.8)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def _path(fit: Any, ax: Axes) -> None:
    path, chosen = fit.path, chosen_point(fit)
    effects = path.values * fit.spread[path.columns, None]
    single = effects.shape[2] == 1
    curves = effects[..., 0] if single else np.linalg.norm(effects, axis=2)
    peak = np.abs(curves).max(axis=0)
    order = np.lexsort((-peak, -np.abs(curves[chosen])))[: np.count_nonzero(peak)]
    named, others = order[: len(COLOURS)], order[len(COLOURS) : _MOST_CURVES]
    x = _freedom_axis(ax, path)
    if len(others):
        ax.plot(x, curves[:, others], color=FAINT, lw=0.6)
    lines = [ax.plot(x, curves[:, j], color=c)[0] for j, c in zip(named, COLOURS, strict=False)]
    names = fit.basis.names
    lines.append(ax.axvline(x[chosen], color="black", lw=0.9, ls="--"))
    legend(ax, lines, [*(names[j] for j in path.columns[named]), "(chosen)"])
    ax.set_ylabel(_EFFECT if single else "Size of the effects, over all outputs")


def _tuning(fit: Any, ax: Axes) -> None:
    path, chosen = fit.path, chosen_point(fit)
    x, score = _freedom_axis(ax, path), np.where(np.isfinite(path.score), path.score, np.nan)
    error = np.where(np.isfinite(path.score_se), path.score_se, 0)
    ax.errorbar(x, score, error, fmt="o", ms=3, color=COLOURS[0], ecolor=FAINT, elinewidth=1)
    marks = {"chosen": ax.axvline(x[chosen], color="black", lw=0.9, ls="--")}
    for name, lam in (("best", path.lam_min), ("within 1 s.e.", path.lam_1se)):
        if lam != path.lam[chosen]:
            marks[name] = ax.axvline(x[np.argmax(path.lam == lam)], color=COLOURS[1], lw=1, ls=":")
    ax.legend(marks.values(), marks.keys(), fontsize="small", edgecolor="none")
    ax.set_ylabel(label(path.scoring, 40))
    # Fits with little penalty can be worse by orders of magnitude, and would flatten the rest.
    span = max(abs(score[0] - score[chosen]), 4 * error[chosen])
    if 0 < 5 * span < np.nanmax(np.abs(score - score[chosen])):
        near = np.abs(score - score[chosen]) <= 3 * span
        low, high = np.min((score - error)[near]), np.max((score + error)[near])
        ax.set_ylim(low - 0.1 * span, high + 0.1 * span)


def _freedom_axis(ax: Axes, path: Any) -> Array:
    """Lay out a path with the simplest fit on the left, and return the place of each point."""
    if hasattr(path, "size"):
        ax.set_xlabel("Columns in the model")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return path.size
    if path.lam[-1] > 0:
        ax.set_xscale("log")
    ax.set_xlabel("lam")
    ax.xaxis.set_inverted(True)
    return path.lam
