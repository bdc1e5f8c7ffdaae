"""Kernels as expressions: atoms that name their columns, and sums of their scaled products."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar, dataclass_transform

from hoerl.core.components import Component, literal
from hoerl.core.errors import unknown
from hoerl.core.records import Record

MAX_TERMS = 1000

A = TypeVar("A", bound="Atom")


@dataclass(eq=False, repr=False)
class Kernel(Component):
    """A space of functions with its norm. Kernels combine with ``+``, ``*`` and multiples."""

    family = "kernel"

    @classmethod
    def members(cls) -> dict[str, Any]:
        """Return the kernels that have a name in the text grammar."""
        return {name: kind for name, kind in super().members().items() if issubclass(kind, Atom)}

    @property
    def takes_objects(self) -> bool:
        """Whether X is a sequence of any objects, and not a table."""
        return any(atom.reads == "objects" for atom in self.atoms())

    @property
    def pairwise(self) -> bool:
        """Whether X holds the kernel's values against the training rows."""
        return any(atom.reads == "gram" for atom in self.atoms())

    def expand(self) -> tuple["Term", ...]:
        """Return this kernel as a sum of scaled products of atoms."""
        return self.terms if isinstance(self, Sum) else (Term(1.0, (self,)),)  # type: ignore[arg-type]

    def atoms(self) -> list["Atom"]:
        """Return the atoms of every term, in order."""
        return [atom for term in self.expand() for atom in term.atoms]

    def map_atoms(self, change: Callable[["Atom"], "Atom"]) -> "Kernel":
        """Return the same expression with each atom replaced."""
        return sum_of(Term(term.scale, tuple(map(change, term.atoms))) for term in self.expand())

    def __add__(self, other: "Kernel") -> "Kernel":
        if not isinstance(other, Kernel):
            return NotImplemented
        return sum_of(self.expand() + other.expand())

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return sum_of(
                Term(left.scale * right.scale, left.atoms + right.atoms)
                for left in self.expand()
                for right in other.expand()
            )
        if not isinstance(other, Real):
            return NotImplemented
        return sum_of(Term(float(other) * term.scale, term.atoms) for term in self.expand())

    __rmul__ = __mul__


@dataclass_transform(kw_only_default=True, eq_default=False)
def atom(kind: type[A]) -> type[A]:
    """Make a dataclass whose positional arguments name columns and whose options are keywords."""
    initialize = dataclass(eq=False, repr=False, kw_only=True)(kind).__init__

    @functools.wraps(initialize)
    def gather(self: A, *columns: Any, **options: Any) -> None:
        if columns and "columns" in options:
            raise ValueError("Name a kernel's columns by position or with columns=, not both.")
        initialize(self, **{"columns": columns, **options})

    kind.__init__ = gather  # type: ignore[assignment]
    return kind


@dataclass(eq=False, repr=False, kw_only=True)
class Atom(Kernel):
    """A kernel of some columns, given by name or position. No column means all of them.

    A member is decorated ``@atom``; its ``__post_init__`` calls this one first.
    """

    reads: ClassVar[str] = "table"  # or "gram", or "objects": what X is

    columns: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        self.columns = tuple(_flatten(self.columns))
        if len(set(self.columns)) < len(self.columns):
            raise ValueError(f"The kernel {self} names a column twice; name each once.")

    def positions(self, names: Sequence[str]) -> list[int]:
        """Return where this kernel's columns are among the ``names`` of a table's columns."""
        places = {name: place for place, name in enumerate(names)}
        for column in self.columns:
            if isinstance(column, str) and column not in places:
                raise unknown("column", column, names)
            if isinstance(column, int) and not -len(names) <= column < len(names):
                raise ValueError(
                    f"The kernel {self} asks for column {column}, but X has {len(names)} columns, "
                    "counted from 0."
                )
        found = [places[c] if isinstance(c, str) else c % len(names) for c in self.columns]
        return found or list(range(len(names)))

    def arguments(self) -> list[str]:
        """Return the text of the columns, then of each option that differs from its default."""
        options = [text for text in super().arguments() if not text.startswith("columns=")]
        return [literal(column) for column in self.columns] + options


@dataclass(frozen=True, eq=False)
class Term(Record, tag="term"):
    """``scale`` times the product of the kernels in ``atoms``."""

    scale: float
    atoms: tuple[Atom, ...]

    def __post_init__(self) -> None:
        check_positive("A kernel's multiple", self.scale)

    def text(self, write: Callable[[Atom], str] = str) -> str:
        """Return the product, each atom written by ``write``."""
        multiple = [] if self.scale == 1 else [repr(float(self.scale))]
        return "*".join([*multiple, *map(write, self.atoms)])


@dataclass(eq=False, repr=False)
class Sum(Kernel, name="sum"):
    """What ``+`` and ``*`` make of kernels: a sum of terms, with all brackets multiplied out."""

    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        if len({atom.reads for atom in self.atoms()}) > 1:
            raise ValueError(
                f"The kernels of {self} need different kinds of X. Combine them yourself, in one "
                "precomputed Gram matrix or one similarity function."
            )

    def __str__(self) -> str:
        return " + ".join(term.text() for term in self.terms)

    def __repr__(self) -> str:
        return " + ".join(term.text(repr) for term in self.terms)


def sum_of(terms: Iterable[Term]) -> Kernel:
    """Return the kernel that adds up ``terms``: the atom itself, if that is all there is."""
    kept: list[Term] = []
    for term in terms:
        kept.append(term)
        if len(kept) > MAX_TERMS:
            raise ValueError(f"The kernel has over {MAX_TERMS:,} terms once multiplied out.")
    alone = len(kept) == 1 and kept[0].scale == 1 and len(kept[0].atoms) == 1
    return kept[0].atoms[0] if alone else Sum(tuple(kept))


def check_positive(what: str, value: object) -> None:
    """Refuse anything but a positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{what} must be a positive number, not {value!r}.")


def _flatten(columns: Any) -> Iterable[str | int]:
    if isinstance(columns, str):
        yield str(columns)
    elif isinstance(columns, Integral) and not isinstance(columns, bool):
        yield int(columns)
    elif isinstance(columns, Iterable):
        for column in columns:
            yield from _flatten(column)
    else:
        raise ValueError(
            f"A kernel's positional arguments are column names or positions, not {columns!r}. "
            "Give options by keyword, as in gaussian(bandwidth=2)."
        )
