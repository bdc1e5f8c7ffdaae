"""Predictions against what was observed."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier, is_regressor

from hoerl.core.arrays import Array
from hoerl.design.sample import offsets, per_row
from hoerl.report.facts import output_names, target_name
from hoerl.report.plots.picture import COLOURS, FAINT, Given, Picture, dots, label, legend, thinned
from hoerl.tuning.held_out import HeldOut

_BINS, _LEAST_IN_BIN = 10, 25


def pictures(model: Any, given: Given, prefer_held_out: bool) -> Iterator[Picture]:
    if not (is_classifier(model) or (is_regressor(model) and model.fit_.loss.separable)):
        return
    rows, which = model.fit_.held_out, "Each row is predicted by a fit that did not see it."
    if given.y is not None and (rows is None or not prefer_held_out):
        rows, which = _predicted(model, given), "Rows that were fitted look better than new ones."
    if rows is None:
        return
    loss, names = model.fit_.loss, output_names(model, rows.f.shape[1])
    if is_classifier(model):
        yield _of_classes(model, rows, which)
    elif hasattr(loss, "tau"):
        yield from _residual_pictures(model, rows, which)
        caption = f"The share of rows at or below each quantile should stay on its line. {which}"
        yield Picture("calibration", "Calibration", caption, partial(_quantiles, loss, rows, names))
    else:
        yield from _residual_pictures(model, rows, which)
        caption = f"Means of rows with similar predictions should lie on the diagonal. {which}"
        draw = partial(_reliability, loss.mean(rows.f), rows.y, rows.weights, names, "mean")
        yield Picture("calibration", "Calibration", caption, draw)


def _predicted(model: Any, given: Given) -> HeldOut:
    table = model._table(given.X)
    n, outputs = table.shape[0], len(model.fit_.intercept)
    if is_classifier(model):
        classes = model.classes_[-outputs:]
        y = per_row(np.where(np.asarray(given.y).reshape(-1, 1) == classes, 1, -1), "y", n)
    else:
        y = per_row(given.y, "y", n)
    some, offset = thinned(n), offsets(given.offset, n, outputs)
    f = model.fit_.function(table.rows(some)) + (0 if offset is None else offset[some])
    return HeldOut(y[some], f, np.ones(len(some)))


def _residual_pictures(model: Any, rows: HeldOut, which: str) -> Iterator[Picture]:
    loss, some, responses = model.fit_.loss, thinned(len(rows.y)), rows.y.shape[1]
    mean, deviation = loss.mean(rows.f[some]), loss.deviation(rows.f[some])
    if mean.shape[1] != responses:  # several quantiles, of which the most central stands for all
        mean = mean[:, [np.abs(loss.levels - 0.5).argmin()]]
    residuals = (rows.y[some] - mean) / deviation
    measure = "Pearson residual" if np.ndim(deviation) else "Observed less predicted"
    caption = f"A pattern is something that the model misses. {which}"
    names = output_names(model, responses) if responses > 1 else [target_name(model)]
    for name, x, y in zip(names, mean.T, residuals.T, strict=True):
        title = f"Residuals of {name}" if responses > 1 else "Residuals"
        yield Picture("residuals", title, caption, partial(_residuals, x, y, name, measure), name)


def _residuals(predicted: Array, residuals: Array, name: str, measure: str, ax: Axes) -> None:
    dots(ax, predicted, residuals)
    ax.axhline(0, color="black", lw=0.8)
    ax.set(xlabel=f"Predicted {label(name, 40)}", ylabel=measure)


def _of_classes(model: Any, rows: HeldOut, which: str) -> Picture:
    outputs = rows.f.shape[1]
    names = [str(name) for name in model.classes_[-outputs:]]
    if not hasattr(model, "predict_proba"):
        caption = f"Rows left of 0 are classified wrongly. {which}"
        return Picture("margins", "Margins", caption, partial(_margins, rows))
    chances = model.fit_.loss.probabilities(rows.f)[:, -outputs:]
    what = f"share of {label(names[0])}" if outputs == 1 else "share"
    caption = f"Rows with similar probabilities should lie on the diagonal. {which}"
    draw = partial(_reliability, chances, 1.0 * (rows.y > 0), rows.weights, names, what)
    return Picture("calibration", "Calibration", caption, draw)


def _margins(rows: HeldOut, ax: Axes) -> None:
    own = np.where(rows.y > 0, rows.f, -np.inf).max(axis=1)
    rival = np.where(rows.y > 0, -np.inf, rows.f).max(axis=1)
    margins = (rows.y * rows.f)[:, 0] if rows.f.shape[1] == 1 else own - rival
    kept = np.isfinite(margins)  # a class that was never fitted has none
    ax.hist(margins[kept], bins=30, weights=rows.weights[kept], color=COLOURS[0])
    ax.axvline(0, color="black", lw=0.8)
    ax.set(xlabel="Margin of the true class", ylabel="Rows")


def _binned(predicted: Array, observed: Array, weights: Array) -> Array:
    """Return the mean prediction, mean observation and its 95% margin, in bins of equal count."""
    count = int(np.clip(len(predicted) // _LEAST_IN_BIN, 1, _BINS))
    edges = np.quantile(predicted, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    shares = weights / np.bincount(bins, weights)[bins]
    means = np.bincount(bins, shares * observed)
    variance = np.bincount(bins, (shares * (observed - means[bins])) ** 2)
    return np.array([np.bincount(bins, shares * predicted), means, 1.96 * np.sqrt(variance)])


def _binned_lines(
    predicted: Array, observed: Array, weights: Array, names: list[str], ax: Axes
) -> None:
    lines = []
    for x, y, colour in zip(predicted.T, observed.T, COLOURS, strict=False):
        centre, mean, margin = _binned(x, y, weights)
        bars = margin if len(names) <= 3 else None
        lines.append(ax.errorbar(centre, mean, bars, fmt="o-", ms=4, lw=1, color=colour)[0])
    if len(names) > 1:
        legend(ax, lines, names[: len(lines)])


def _reliability(
    predicted: Array, observed: Array, weights: Array, names: list[str], what: str, ax: Axes
) -> None:
    _binned_lines(predicted, observed, weights, names, ax)
    middle = float(predicted.mean())
    ax.axline((middle, middle), slope=1, color=FAINT, lw=1, zorder=0)
    ax.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")


def _quantiles(loss: Any, rows: HeldOut, names: list[str], ax: Axes) -> None:
    predicted = loss.mean(rows.f)
    _binned_lines(predicted, 1.0 * (rows.y <= predicted), rows.weights, names, ax)
    for level, colour in zip(loss.levels, COLOURS, strict=False):
        ax.axhline(level, color=colour, lw=0.8, ls="--")
    ax.set(xlabel="Predicted quantile", ylabel="Share of rows at or below it", ylim=(-0.03, 1.03))
