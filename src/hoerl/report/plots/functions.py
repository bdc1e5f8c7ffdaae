"""The fitted function: terms, slices of a kernel machine, trends and densities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from scipy import sparse

from hoerl.core.arrays import Array
from hoerl.design.columns import Columns, Table
from hoerl.design.sample import per_row
from hoerl.report.facts import output_names, target_name
from hoerl.report.plots.picture import (
    COLOURS,
    Given,
    Picture,
    dots,
    label,
    legend,
    name_axis,
    thinned,
)

_Z = 1.96
_POINTS, _SIDE, _MOST_LEVELS = 100, 40, 25
_BANDS = " Bands are 95% pointwise."


def pictures(model: Any, given: Given) -> Iterator[Picture]:
    fit = model.fit_
    if hasattr(model, "marginal"):
        yield from _densities(model, given)
    elif hasattr(fit, "profile"):
        yield from _terms(model)
    elif hasattr(fit.basis, "curve"):
        caption = "The fitted trend. Marks on the axis are its knots."
        yield Picture("trend", "Trend", caption, partial(_trend, model, given))
    elif hasattr(fit, "posterior") and given.X is not None and _reads_columns(model):
        yield from _slices(model, given)


@dataclass
class _Effect:
    """f on a grid of one or two columns, with shape (len(first)[, len(second)], K)."""

    axes: dict[str, Any]
    values: Array
    std: Array | None
    measure: str

    def draw(self, model: Any, ax: Axes) -> None:
        names, grids = list(self.axes), [np.asarray(grid) for grid in self.axes.values()]
        values, std = self.values, 0 * self.values if self.std is None else self.std
        outputs = values.shape[-1]
        series, title = output_names(model, outputs), ""
        if len(grids) == 2:
            if outputs > 1:
                ax.set_title(f"for {label(series[0])}", loc="right", fontsize="small")
            values, std = values[..., 0], std[..., 0]
            if not any(map(_holds_levels, grids)):
                return _surface(ax, self.axes, values, self.measure, model.columns_)
            if not _holds_levels(grids[1]):  # the levels become the lines
                names, grids, values, std = names[::-1], grids[::-1], values.T, std.T
            series, title = list(grids[1]), names[1]
        lines = (_levels if _holds_levels(grids[0]) else _curves)(ax, grids[0], values, std)
        if len(series) > 1:
            cut = f" ({len(lines)} of {len(series)})" * (len(lines) < len(series))
            legend(ax, lines, series[: len(lines)], title + cut)
        name_axis(ax.xaxis, names[0], model.columns_)
        ax.set_ylabel(self.measure)


def _holds_levels(grid: Array) -> bool:
    return grid.dtype.kind in "OU"


def _curves(ax: Axes, x: Array, values: Array, std: Array) -> list[Any]:
    lines = []
    for value, margin, colour in zip(values.T, _Z * std.T, COLOURS, strict=False):
        lines += ax.plot(x, value, color=colour)
        if margin.any():
            ax.fill_between(x, value - margin, value + margin, color=colour, alpha=0.18, lw=0)
    return lines


def _levels(ax: Axes, levels: Array, values: Array, std: Array) -> list[Any]:
    shown = np.sort(np.argsort(-np.abs(values - values.mean(axis=0)).max(axis=1))[:_MOST_LEVELS])
    count, places, marks = min(values.shape[1], len(COLOURS)), np.arange(len(shown)), []
    for k, colour in enumerate(COLOURS[:count]):
        x = places + 0.6 * (k - (count - 1) / 2) / count
        marks.append(ax.errorbar(x, values[shown, k], _Z * std[shown, k], fmt="o", c=colour)[0])
    names = [label(level, 16) for level in levels[shown]]
    slant: Any = {"rotation": 60, "ha": "right", "rotation_mode": "anchor", "size": "small"}
    ax.set_xticks(places, names, **slant if len(names) * max(map(len, names)) > 48 else {})
    ax.set_xlim(-0.6, len(shown) - 0.4)
    if len(shown) < len(levels):
        ax.set_title(f"largest {len(shown)} of {len(levels):,}", loc="right", fontsize="small")
    return marks


def _surface(ax: Axes, axes: dict[str, Any], z: Array, measure: str, columns: Columns) -> None:
    signed: Any = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=np.abs(z).max())}
    filled = ax.contourf(*axes.values(), z.T, 14, **signed if z.min() < 0 else {"cmap": "Blues"})
    ax.figure.colorbar(filled, ax=ax, label=measure)
    for axis, name in zip((ax.xaxis, ax.yaxis), axes, strict=True):
        name_axis(axis, name, columns)


def _terms(model: Any) -> Iterator[Picture]:
    fit, terms = model.fit_, model.terms_
    for index in sorted(range(len(terms)), key=lambda i: terms[i]["df"] < 0.01):
        if (profile := fit.profile(index)) is None:
            continue
        is_weight = profile.label.startswith("functional")
        measure = "beta(t)" if is_weight else "Effect"
        effect = _Effect(profile.axes, profile.effect, profile.std, measure)
        caption = "The weight of each part of the curve" if is_weight else "What this term adds"
        caption += f", with {terms[index]['df']:.3g} degrees of freedom."
        caption += _BANDS * (profile.std is not None and _has_bands(effect))
        yield Picture("effect", profile.label, caption, partial(effect.draw, model), profile.label)


def _has_bands(effect: _Effect) -> bool:
    grids = [np.asarray(grid) for grid in effect.axes.values()]
    return len(grids) == 1 or any(map(_holds_levels, grids))


def _reads_columns(model: Any) -> bool:
    return not (model.kernel_.pairwise or model.kernel_.takes_objects)


def _some_rows(model: Any, X: Any, most: int) -> tuple[Array, Array]:
    table = model._table(X)
    some = thinned(table.shape[0], most)
    values = table.values[some]
    return some, np.array(values.toarray() if sparse.issparse(values) else values, np.float64)


def _slices(model: Any, given: Given) -> Iterator[Picture]:
    columns = model.columns_
    values, names = _some_rows(model, given.X, 500)[1], columns.names
    asked = [atom.positions(names) for atom in model.kernel_.atoms()]
    used = [j for j in sorted(set().union(*asked)) if np.ptp(values[:, j]) > 0]
    if len(used) == 2 and not columns.levels.keys() & used:
        title = " and ".join(names[j] for j in used)
        yield Picture("effect", title, "The fit.", partial(_slice, model, values, used), title)
    # Those that follow the fit most closely come first, since a report shows only so many.
    f = model.fit_.function(Table(values, columns))
    centred = values[:, used] - values[:, used].mean(axis=0)
    strength = np.linalg.norm(centred.T @ f, axis=1) / np.linalg.norm(centred, axis=0)
    caption = "The fit" + ", with the other columns at typical values" * (len(used) > 1) + "."
    caption += _BANDS * (model.fit_.posterior is not None)
    for j in (used[k] for k in np.argsort(-strength, kind="stable")):
        draw = partial(_slice, model, values, [j])
        yield Picture("effect", names[j], caption, draw, names[j])


def _slice(model: Any, values: Array, along: list[int], ax: Axes) -> None:
    fit, columns = model.fit_, model.columns_
    typical = np.median(values, axis=0)
    for j in columns.levels:
        codes, counts = np.unique(values[:, j], return_counts=True)
        typical[j] = codes[counts.argmax()]
    points = _POINTS if len(along) == 1 else _SIDE
    grids = [
        np.arange(len(columns.levels[j]))
        if j in columns.levels
        else np.linspace(values[:, j].min(), values[:, j].max(), points)
        for j in along
    ]
    mesh = np.stack(np.meshgrid(*grids, indexing="ij"), axis=-1)
    rows = np.tile(typical, (mesh[..., 0].size, 1))
    rows[:, along] = mesh.reshape(len(rows), -1)
    table, shape = Table(rows, columns), (*mesh.shape[:-1], -1)
    std = None if fit.posterior is None else fit.standard_error(table).reshape(shape)
    axes = {columns.names[j]: columns.levels.get(j, g) for j, g in zip(along, grids, strict=True)}
    f = fit.function(table)
    measure = label(target_name(model), 40)
    if hasattr(model, "classes_"):
        measure = "Decision value"
    elif not np.allclose(np.sort(fit.loss.mean(f)), np.sort(f)):
        measure = f"{measure}, on the scale of the link"
    _Effect(axes, f.reshape(shape), std, measure).draw(model, ax)


def _trend(model: Any, given: Given, ax: Axes) -> None:
    curve, columns = model.fit_.basis.curve, model.columns_
    if given.y is not None:
        some, x = _some_rows(model, given.X, 4000)
        dots(ax, x[:, 0], per_row(given.y, "y", len(given.y))[some, 0], "#7f8790")
    steps = np.concatenate([curve.breaks, np.nextafter(curve.breaks, np.inf)])
    x = np.union1d(np.linspace(curve.span[0], curve.span[1], 500), steps)
    ax.plot(x, model.fit_.function(Table(x[:, None], columns))[:, 0], color=COLOURS[0], lw=2)
    ax.vlines(curve.knots, 0, 0.04, COLOURS[1], lw=1, transform=ax.get_xaxis_transform())
    name_axis(ax.xaxis, columns.names[0], columns)
    ax.set_ylabel(label(target_name(model), 40))


def _densities(model: Any, given: Given) -> Iterator[Picture]:
    names = list(model.density_columns_)
    groups = [*combinations(names[:6], 2), *((name,) for name in names)]
    for group in groups:
        subject = " and ".join(group)
        caption = "The fitted density" + ", over all other columns" * (len(group) < len(names))
        draw = partial(_density, model, given, list(group))
        yield Picture("density", f"Density of {subject}", caption + ".", draw, subject)


def _density(model: Any, given: Given, names: list[str], ax: Axes) -> None:
    columns = model.columns_
    grids, density = model.marginal(names, 300 if len(names) == 1 else 80)
    seen = None
    if given.X is not None:
        seen = _some_rows(model, given.X, 2000)[1][:, [columns.position(name) for name in names]]
    if len(names) == 2:
        _surface(ax, dict(zip(names, grids, strict=True)), density, "Density", columns)
        if seen is not None:
            ax.autoscale(False)
            dots(ax, seen[:, 0], seen[:, 1], COLOURS[1])
        return
    if seen is not None:
        bins = int(np.clip(np.sqrt(len(seen)) * 1.5, 10, 60))
        counts, edges = np.histogram(seen, bins, (grids[0][0], grids[0][-1]))
        ax.stairs(counts / len(seen) / np.diff(edges), edges, fill=True, color="#dfe3e8")
    ax.plot(grids[0], density, color=COLOURS[0], lw=2)
    name_axis(ax.xaxis, names[0], columns)
    ax.set(ylabel="Density", ylim=(0, None))
