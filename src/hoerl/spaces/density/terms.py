"""A kernel as groups of terms that share no columns: the independent factors of a density."""

from dataclasses import replace

from hoerl.design.columns import Columns
from hoerl.design.splines.plan import written_out
from hoerl.kernels.base import Atom, Kernel, Term
from hoerl.kernels.general import General
from hoerl.kernels.structured import Factor, Knotted, Spline

MOST_COLUMNS = 3


def grouped_terms(kernel: Kernel | None, columns: Columns) -> list[list[Term]]:
    """Return the groups. Their atoms name positions: one each, but for general kernels."""
    terms = _default(columns) if kernel is None else _positioned(kernel, columns)
    groups: list[list[Term]] = []
    for term in terms:
        own = set(positions([term]))
        joined = [t for group in groups if own & set(positions(group)) for t in group] + [term]
        groups = [group for group in groups if not own & set(positions(group))] + [joined]
        if len(shared := positions(joined)) > MOST_COLUMNS:
            raise _too_many([columns.names[column] for column in shared], kernel is None)
    return sorted(groups, key=positions)


def positions(terms: list[Term]) -> list[int]:
    """Return the columns that some terms read, in order."""
    return sorted({int(column) for term in terms for atom in term.atoms for column in atom.columns})


def _default(columns: Columns) -> list[Term]:
    kinds = [Factor if column in columns.levels else Spline for column in range(columns.count)]
    return [Term(1.0, tuple(kind(columns=(column,)) for column, kind in enumerate(kinds)))]


def _positioned(kernel: Kernel, columns: Columns) -> list[Term]:
    for atom in kernel.atoms():
        if atom.reads != "table" or not isinstance(atom, General | Knotted | Factor):
            raise ValueError(
                f"A density must be integrated over its columns, which the kernel {atom.label} "
                "does not allow. Use spline, periodic, factor or a kernel such as gaussian."
            )

    def positioned(atom: Atom) -> Atom:
        return replace(atom, columns=tuple(atom.positions(columns.names)))

    terms = written_out(kernel, columns)
    return [Term(term.scale, tuple(map(positioned, term.atoms))) for term in terms]


def _too_many(names: list[str], by_default: bool) -> ValueError:
    shown = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
    return ValueError(
        f"The {'default ' * by_default}kernel ties {len(names)} columns together ({shown}), but a "
        f"density is integrated on a grid, which is feasible in at most {MOST_COLUMNS} dimensions. "
        "Give a kernel whose terms fall into independent groups of up to three columns, such as "
        "'spline(0, 1) + spline(2, 3)', or 'additive' for independent columns."
    )
