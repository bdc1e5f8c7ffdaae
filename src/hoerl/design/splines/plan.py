"""From a kernel and the training rows to the terms of a model, at a size that can change."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hoerl.design.columns import Columns
from hoerl.design.landmarks import asked_rank
from hoerl.design.points import BoundKernel, Coding
from hoerl.design.rows import MemoryRows, Rows
from hoerl.design.splines.axes import Axis, CurveAxis, FixedAxis, KernelAxis, SplineAxis
from hoerl.design.splines.margins import FactorMargin, LinearMargin
from hoerl.design.splines.survey import Survey
from hoerl.design.splines.terms import Coordinates, TermBasis
from hoerl.kernels.base import Atom, Kernel, Term, sum_of
from hoerl.kernels.general import General, Linear
from hoerl.kernels.structured import Additive, Factor, Functional, Knotted, Spline

EXACT_KNOTS = 500  # a lone spline has a knot at each of up to this many values
LARGEST = 6000  # basis functions: a matrix of their products takes 288 MB
_COMFORTABLE = 640  # so many are solved in milliseconds
_MOST_MARGINS = 5


@dataclass
class PlannedTerm:
    """``scale`` times the product of the kernels of some axes."""

    label: str
    scale: float
    axes: list[Axis]
    breadth: float = 1.0  # as in `Coordinates.of`

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def levels(self) -> int:
        """The size of its largest factor, or 1."""
        fixed = (axis.given for axis in self.axes if isinstance(axis, FixedAxis))
        return max((m.size for m in fixed if isinstance(m, FactorMargin)), default=1)


@dataclass
class Plan:
    """The terms of a kernel, with ``additive`` written out. Resizing an axis changes its term."""

    terms: list[PlannedTerm]
    survey: Survey

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        rows: Rows,
        columns: Columns,
        standardize: bool = True,
        intercept: bool = True,
        seed: int = 0,
    ) -> "Plan":
        """Survey rows whose blocks hold tables, and size the terms for that many rows."""
        written = list(written_out(kernel, columns))
        builder = _Builder(written, rows, columns, standardize, intercept, seed)
        terms, labels = [], [_label(term) for term in written]
        for index, (label, term) in enumerate(zip(labels, written, strict=True)):
            copy = labels[: index + 1].count(label)
            label += f" ({copy})" * (copy > 1)
            terms.append(PlannedTerm(label, term.scale, list(builder.axes(term))))
        plan = cls(terms, builder.survey)
        plan.start(8 * rows.shape[0] ** (1 / 6))
        return plan

    @property
    def size(self) -> int:
        """The number of basis functions."""
        return sum(term.size for term in self.terms)

    @property
    def size_per_level(self) -> int:
        """The same if each term's largest factor had one level: levels cost little to solve for."""
        return sum(term.size // term.levels for term in self.terms)

    @property
    def axes(self) -> list[Axis]:
        return [axis for term in self.terms for axis in term.axes]

    @property
    def lone(self) -> SplineAxis | None:
        """The spline that is the whole model, if there is one."""
        first, *others = self.axes
        return first if isinstance(first, SplineAxis) and not others else None

    def start(self, knots: float) -> None:
        """Give a spline of one column about so many knots, and others what costs as much."""
        factors = sum(term.size for term in self.terms if term.size == term.levels)
        for shrink in 0.85 ** np.arange(30):
            for term in self.terms:
                adjustable = sum(axis.least < axis.most for axis in term.axes)
                each = knots if len(term.axes) == 1 else (6 * knots) ** (1 / max(adjustable, 2))
                for axis in term.axes:
                    axis.resize(shrink * each * (4 if isinstance(axis, KernelAxis) else 1))
            budget = factors + (_COMFORTABLE if shrink * knots > 12 else LARGEST / 3)
            if self.size <= min(budget, LARGEST):
                break

    def complete(self) -> None:
        """Take every knot and landmark, which makes the fit exact, if there are few enough."""
        counts = [axis.count for axis in self.axes]
        for axis in self.axes:
            axis.resize(axis.most)
        if self.size > _COMFORTABLE:
            for axis, count in zip(self.axes, counts, strict=True):
                axis.resize(count)

    def bases(self) -> tuple[list[TermBasis], Coordinates]:
        """Return the basis of each term, and the features in which its penalty is the identity."""
        if self.size > LARGEST:
            largest = max(self.terms, key=lambda term: term.size)
            raise ValueError(
                f"The model needs {self.size:,} basis functions, {largest.size:,} of them for "
                f"{largest.label}; the limit is {LARGEST:,}. Use fewer knots, levels or terms."
            )
        terms = [TermBasis(t.label, [axis.margin() for axis in t.axes]) for t in self.terms]
        breadths = [t.breadth * any(a.count < a.most for a in t.axes) for t in self.terms]
        return terms, Coordinates.of(terms, [term.scale for term in self.terms], breadths)


def written_out(kernel: Kernel, columns: Columns) -> Iterator[Term]:
    """Yield the terms, with each spline and factor on one column, which it gives by name."""
    names = columns.names

    def choices(atom: Atom) -> list[list[Atom]]:
        places = atom.positions(names)
        if isinstance(atom, Additive):
            spline = Spline(order=atom.order, knots=atom.knots)
            kinds = [Factor() if place in columns.levels else spline for place in places]
            return [[replace(k, columns=(p,))] for k, p in zip(kinds, places, strict=True)]
        if isinstance(atom, Knotted | Functional):
            for place in (place for place in places if place in columns.levels):
                raise ValueError(
                    f"The kernel {atom} needs numbers, but column {names[place]!r} holds "
                    f"categories. Use factor({names[place]!r}) for it."
                )
        if isinstance(atom, Knotted | Factor):
            return [[replace(atom, columns=(place,)) for place in places]]
        return [[atom]]

    for term in kernel.expand():
        for chosen in itertools.product(*map(choices, term.atoms)):
            atoms = [atom for group in chosen for atom in group]
            if (count := sum(not isinstance(atom, General) for atom in atoms)) > _MOST_MARGINS:
                raise ValueError(
                    f"{term.text()} is a product in {count} columns, and the limit is "
                    f"{_MOST_MARGINS}. Use 'additive' for a spline in each, or 'gaussian'."
                )
            named = (tuple(names[p] for p in a.positions(names) if a.columns) for a in atoms)
            yield Term(
                term.scale, tuple(replace(a, columns=c) for a, c in zip(atoms, named, strict=True))
            )


def _name(atom: Atom) -> str:
    shown = list(map(str, atom.columns))
    shown = shown if len(shown) <= 3 else [shown[0], "...", shown[-1]]
    return f"{atom.label}({', '.join(shown)})" if shown else atom.label


def _label(term: Term) -> str:
    return "*".join(map(_name, term.atoms))


class _Builder:
    """Turns atoms into axes, from one pass over the rows and another if any need scaling."""

    def __init__(
        self,
        terms: list[Term],
        rows: Rows,
        columns: Columns,
        standardize: bool,
        intercept: bool,
        seed: int,
    ) -> None:
        self.rows, self.columns, self.seed = rows, columns, seed
        self.standardize, self.intercept = standardize, intercept
        atoms = [atom for term in terms for atom in term.atoms]
        ranged, scaled, limits = set(), set(), dict[int, float]()
        for atom in atoms:
            places = atom.positions(columns.names)
            if isinstance(atom, Linear | Functional):
                scaled.update(places)
            elif isinstance(atom, Knotted):
                ranged.update(places)
                if len(atoms) == 1 or atom.knots == "all":
                    limit = math.inf if atom.knots == "all" else EXACT_KNOTS
                    limits[places[0]] = max(limit, limits.get(places[0], 0))
            elif isinstance(atom, Factor) and places[0] not in columns.levels:
                limits[places[0]] = max(LARGEST, limits.get(places[0], 0))
        self.survey = Survey.of(rows, ranged, limits)
        if scaled:
            self.coding = Coding.plain(columns, sorted(scaled)).learnt_from(rows)

    def axes(self, term: Term) -> Iterator[Axis]:
        """Yield each axis of a term. General kernels share one."""
        atoms = term.atoms
        structured = not all(isinstance(atom, General) for atom in atoms)
        own_axis = Linear if structured or len(atoms) == 1 else ()
        general = [a for a in atoms if isinstance(a, General) and not isinstance(a, own_axis)]
        for atom in atoms:
            if all(atom is not other for other in general):
                yield self._axis(atom, alone=len(atoms) == 1)
        if general:
            kernel = sum_of([Term(1.0, tuple(general))])
            bound = BoundKernel.of(
                kernel, self.rows, self.columns, self.standardize, self.intercept
            )
            automatic = str(asked_rank(kernel)) == "auto"
            rows = MemoryRows(self.survey.sample) if automatic else self.rows
            yield KernelAxis(bound, rows, structured, self.seed)

    def _axis(self, atom: Any, alone: bool) -> Axis:
        places = atom.positions(self.columns.names)
        if isinstance(atom, Knotted):
            known = self.survey.distinct.get(places[0]) is not None
            complete = known or len(self.survey.sample) == self.rows.shape[0]
            return SplineAxis(atom, places[0], self.survey.values(places[0]), complete)
        if isinstance(atom, Factor):
            return FixedAxis(FactorMargin(places[0], self._levels(places[0])))
        whole = self.coding
        chosen = np.concatenate([np.flatnonzero(whole.source == place) for place in places])
        source, level, mean = whole.source[chosen], whole.level[chosen], whole.mean[chosen]
        assert whole.gain is not None
        coding, gain = (
            Coding(source, level, mean, None, alone and self.intercept),
            whole.gain[chosen],
        )
        if isinstance(atom, Linear):
            loadings = np.diag(gain if self.standardize else np.ones(len(gain)))
            return FixedAxis(LinearMargin(coding, loadings, 0 if alone else len(gain)))
        # A curve has one scale for all its columns, or it would lose its shape.
        grid, variances = atom.points(len(places)), np.where(gain > 0, gain, np.inf) ** -2.0
        unit = math.sqrt(np.trapezoid(variances, grid) * np.ptp(grid)) if self.standardize else 1.0
        return CurveAxis(atom.inner(), coding, grid, unit or 1.0)

    def _levels(self, place: int) -> Any:
        if place in self.columns.levels:
            return np.arange(len(self.columns.levels[place]), dtype=np.float64)
        if (levels := self.survey.distinct[place]) is None:
            raise ValueError(
                f"Column {self.columns.names[place]!r} has over {LARGEST:,} distinct values, too "
                "many for a factor. Use a spline for it."
            )
        return np.unique(levels)
