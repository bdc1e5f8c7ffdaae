"""The axes of a group of columns, and its features at any resolution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hoerl.core.arrays import Array
from hoerl.design.columns import Columns, Table
from hoerl.design.density.axes import Axis
from hoerl.design.density.features import Features
from hoerl.design.density.quadrature import Quadrature, Rule, landmarks_along
from hoerl.design.density.reading import Reader
from hoerl.design.density.ties import Tally, copies
from hoerl.design.landmarks import landmark_features
from hoerl.design.rows import Block, MemoryRows, Rows
from hoerl.design.splines.bsplines import distinct, spread
from hoerl.design.splines.margins import FactorMargin, KernelMargin, Margin, SplineMargin, wrap
from hoerl.design.splines.survey import Survey
from hoerl.kernels.base import Atom, Term, sum_of
from hoerl.kernels.general import General, Linear, Polynomial, Radial
from hoerl.kernels.structured import Factor, Knotted, Periodic
from hoerl.spaces.density.domains import read_domain, refuse_outside
from hoerl.spaces.density.terms import positions

MOST_FEATURES = 3000

_MOST_DISTINCT = 1000  # levels of a factor, or knots of a spline
_MOST_TURNS = 10_000  # knots of a periodic term, counted across the whole domain


class Resolution(NamedTuple):
    """Steps of growth, for the margins and for their interactions."""

    margins: int = 0
    products: int = 0


# By the number of continuous columns: at each step, the knots of a spline, the rank of a general
# kernel, and the features of an interaction.
_KNOTS = {1: (48, 96, 192, 384), 2: (24, 36, 54), 3: (14, 19, 24)}
_RANKS = {1: (64, 128, 256, 512), 2: (120, 300, 600), 3: (120, 240, 360)}
_PRODUCTS = {1: (200, 400), 2: (120, 360, 900), 3: (36, 90, 200)}
_ORDERS = {1: 6, 2: 5, 3: 4}  # Gauss nodes in a panel


class Layout:
    """One group of terms. Its margins read a table of the group's own columns, in u."""

    def __init__(
        self, terms: list[Term], axes: list[Axis], tallies: list[Tally], rows: Rows, sample: Block
    ) -> None:
        self.rows, self.axes, source = rows, axes, sample.design.columns
        self.place = {axis.column: place for place, axis in enumerate(axes)}
        self.terms = terms
        levels = {self.place[c]: own for c, own in source.levels.items() if c in self.place}
        self.columns = Columns(len(axes), [source.names[axis.column] for axis in axes], levels)
        pairs = list(zip(axes, tallies, strict=True))
        self.reader = Reader.of(axes, tallies)
        self.values = [distinct(axis.enter(t.values)[0], np.ptp(axis.ends)) for axis, t in pairs]
        points, self.logs = self.reader.points(sample.design)
        self.kept = self.reader.kept(sample.design)
        self.sample = replace(sample, design=Table(points, self.columns))
        continuous = [tally for axis, tally in pairs if axis.levels is None]
        self.dimensions = max(len(continuous), 1)
        self.copies = copies(points, self.kept, continuous, len(sample) / rows.shape[0])

    @property
    def tunes_bandwidth(self) -> bool:
        return any(map(_lacks_bandwidth, (atom for term in self.terms for atom in term.atoms)))

    def quadrature(self, steps: Resolution, stretch: float, seed: int) -> Quadrature:
        """Return features with their rules. A missing bandwidth is ``stretch`` times the usual."""
        margins: dict[str, tuple[str, Margin]] = {}
        terms, knots, rank = (
            [],
            self._step(_KNOTS, steps.margins),
            self._step(_RANKS, steps.margins),
        )
        for term in self.terms:
            general = tuple(atom for atom in term.atoms if isinstance(atom, General))
            factors = [(atom,) for atom in term.atoms if not isinstance(atom, General)]
            keys = []
            for atoms in [*factors, general] if general else factors:
                key = repr((atoms, bool(factors)))
                if key in margins:
                    keys.append(key)
                elif any(
                    len(self.values[self.place[int(c)]]) > 1 for a in atoms for c in a.columns
                ):
                    margin: Margin
                    if atoms is general:
                        margin = self._kernel(atoms, bool(factors), rank, stretch, seed)
                    else:
                        margin = self._structured(atoms[0], knots)
                    margins[key] = "*".join(map(self._name, atoms)), margin
                    keys.append(key)
            terms.append((term.scale, [list(margins).index(key) for key in keys]))
        terms = [term for term in terms if term[1]]  # a constant column tells nothing
        most = self._step(_PRODUCTS, steps.products)
        features = Features.of(self.columns, list(margins.values()), terms, most)
        order = _ORDERS[self.dimensions]
        rules = [
            Rule.between(axis, self._breaks(place, features.margins), order)
            for place, axis in enumerate(self.axes)
        ]
        return Quadrature(features, rules)

    def _step(self, sizes: dict[int, tuple[int, ...]], step: int) -> int:
        return sizes[self.dimensions][: step + 1][-1]

    def _name(self, atom: Atom) -> str:
        names = (self.columns.names[self.place[int(column)]] for column in atom.columns)
        return f"{atom.label}({', '.join(names)})"

    def _structured(self, atom: Atom, count: int) -> Margin:
        place = self.place[int(atom.columns[0])]
        axis, values = self.axes[place], self.values[place]
        if not isinstance(atom, Knotted):
            assert axis.levels is not None
            return FactorMargin(place, axis.levels)
        low, high = axis.ends
        if isinstance(atom, Periodic):
            period = (atom.period or np.ptp(axis.limits)) / axis.warp.scales[0]
            values = np.sort(wrap(values, values[0], period))
            low, high = values[0], values[0] + period
        values = distinct(np.r_[low, values, high], high - low)
        values[[0, -1]] = low, high
        if atom.knots != "auto":
            count = len(values) if atom.knots == "all" else int(atom.knots)
        if min(count, len(values)) > _MOST_DISTINCT + 2:
            raise _too_many_knots(self.columns.names[place])
        return SplineMargin(place, spread(values, count), atom.order, isinstance(atom, Periodic))

    def _kernel(
        self, atoms: Sequence[Any], constant: bool, rank: int, stretch: float, seed: int
    ) -> KernelMargin:
        local = []
        for atom in atoms:
            atom = replace(atom, columns=tuple(self.place[column] for column in atom.columns))
            if _lacks_bandwidth(atom):
                usual = atom.typical_distance(np.ones(len(atom.columns)))
                atom = replace(atom, bandwidth=float(stretch * usual))
            if np.ndim(atom.landmarks) == 2:
                atom = replace(atom, landmarks=self._landmarks(atom.landmarks))
            local.append(atom)
        rows: Rows = MemoryRows(self.sample)
        if any(np.ndim(atom.landmarks) == 1 for atom in atoms):  # rows that the sample may lack
            read, columns = self.reader.points, self.columns
            rows = self.rows.with_design(lambda table: Table(read(table)[0], columns))
        for atom in atoms:
            asked = len(self.sample) if atom.rank == "exact" else atom.rank
            if asked != "auto" and min(asked, len(self.sample)) > MOST_FEATURES:
                raise ValueError(f"A density takes a rank of at most {MOST_FEATURES:,}.")
        kernel = sum_of([Term(1.0, tuple(local))])
        found = landmark_features(
            kernel, rows, self.columns, rank=rank, standardize=True, seed=seed
        )
        return KernelMargin(found, constant)

    def _landmarks(self, given: Array) -> Array:
        if given.shape[1] != self.rows.shape[1]:
            raise ValueError(
                f"The landmarks have {given.shape[1]} columns, but X has {self.rows.shape[1]}."
            )
        return np.column_stack([axis.warp.forward(given[:, axis.column]) for axis in self.axes])

    def _breaks(self, place: int, margins: list[Margin]) -> Array:
        """Return the knots along an axis, and for a general kernel, points that follow the data."""
        (low, high), breaks = self.axes[place].ends, [np.zeros(0)]
        for margin in (margin for margin in margins if place in margin.reads):
            if isinstance(margin, KernelMargin):
                count = {1: 32, 2: 14, 3: 7}[self.dimensions]
                breaks.append(spread(np.unique(np.r_[low, self.values[place], high]), count))
                if self.dimensions == 1:
                    breaks.append(landmarks_along(margin, place))
            elif isinstance(margin, SplineMargin) and margin.periodic:
                first, period = margin.knots[0], np.ptp(margin.knots)
                turns = np.floor((low - first) / period), np.ceil((high - first) / period)
                if (turns[1] - turns[0]) * len(margin.knots) > _MOST_TURNS:
                    raise ValueError(
                        f"Column {self.columns.names[place]!r} spans {turns[1] - turns[0]:,.0f} "
                        "periods, too many to integrate over. Give it only a periodic term and no "
                        "domain, so that it is taken modulo the period."
                    )
                breaks.append(np.add.outer(np.arange(*turns) * period, margin.knots[:-1]).ravel())
            elif isinstance(margin, SplineMargin):
                breaks.append(margin.knots)
        return np.concatenate(breaks)


def lay_out(
    groups: list[list[Term]], rows: Rows, columns: Columns, domain: Any, warp: bool
) -> list[Layout]:
    """Learn the axes of every group, from one pass over the rows."""
    atoms: dict[int, list[Atom]] = {}
    for atom in (atom for group in groups for term in group for atom in term.atoms):
        for column in atom.columns:
            atoms.setdefault(int(column), []).append(atom)
    used = sorted(atoms)
    bounds = read_domain(domain, columns, used)
    counted = [c for c in used if c not in columns.levels and any(map(_needs_values, atoms[c]))]
    survey = Survey.of(rows, used, dict.fromkeys(counted, _MOST_DISTINCT))
    sample, axes, tallies = survey.sample, {}, {}
    for column in used:
        name, (low, high) = columns.names[column], survey.ranges[column]
        if np.isfinite(bounds[column]).any() and _is_discrete(column, atoms[column], columns):
            raise ValueError(f"Column {name!r} is a factor, whose domain is its levels; give None.")
        if low < bounds[column][0] or high > bounds[column][1]:
            raise refuse_outside(rows, column, name, bounds[column])
        tally = Tally.of(sample.design.column(column), sample.weights)
        tallies[column] = tally = tally.reaching(low, high, len(sample) / rows.shape[0])
        if column in counted and survey.distinct[column] is None:
            raise _too_many_knots(name)
        if column in columns.levels:
            axes[column] = Axis.discrete(
                column, np.arange(len(columns.levels[column]), dtype=float)
            )
        elif _is_discrete(column, atoms[column], columns):
            axes[column] = Axis.discrete(column, survey.values(column))
        else:
            axes[column] = _continuous(column, name, atoms[column], tally, bounds[column], warp)
    layouts = []
    for group in groups:
        own = positions(group)
        layout = Layout(group, [axes[c] for c in own], [tallies[c] for c in own], rows, sample)
        for place, column in enumerate(own):
            if column in counted and axes[column].levels is None:  # values that the sample lacks
                layout.values[place] = np.unique(axes[column].enter(survey.values(column))[0])
        layouts.append(layout)
    return layouts


def _continuous(
    column: int, name: str, atoms: list[Atom], tally: Tally, bounds: Array, warp: bool
) -> Axis:
    periods = [atom.period for atom in atoms if isinstance(atom, Periodic)]
    if None in periods and np.isinf(bounds).any():
        raise ValueError(
            f"periodic({name}) needs period=, such as 24 for hours or 360 for degrees, or a domain "
            "that is one period long."
        )
    if len(periods) == len(atoms) and np.isinf(bounds).all():
        turns = max(periods) / np.array(periods)  # type: ignore[type-var]
        if np.allclose(turns, turns.round()):
            return Axis.circle(column, tally, float(max(periods)))  # type: ignore[type-var,arg-type]
    rigid = any(isinstance(atom, Periodic | Linear | Polynomial) for atom in atoms)
    return Axis.line(column, tally, bounds, warp and not rigid)


def _is_discrete(column: int, atoms: list[Atom], columns: Columns) -> bool:
    factors = [isinstance(atom, Factor) for atom in atoms]
    if any(factors) and any(isinstance(atom, Knotted) for atom in atoms):
        raise ValueError(
            f"Column {columns.names[column]!r} is in a factor and in a spline. A density either "
            "sums over a column or integrates over it; keep one of the two."
        )
    return column in columns.levels or any(factors)


def _needs_values(atom: Atom) -> bool:
    return isinstance(atom, Factor) or (isinstance(atom, Knotted) and atom.knots == "all")


def _lacks_bandwidth(atom: Atom) -> bool:
    return isinstance(atom, Radial) and atom.bandwidth is None


def _too_many_knots(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} would need over {_MOST_DISTINCT:,} knots or levels, the most that a "
        "density takes. Use a spline with knots='auto'."
    )
