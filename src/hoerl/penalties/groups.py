"""The group lasso, and how users name groups of columns."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from hoerl.core.arrays import Array
from hoerl.core.errors import position_of, unknown
from hoerl.penalties.base import Layout, Penalty, Regularizer, check_weights
from hoerl.penalties.elastic import Lasso


@dataclass(eq=False, repr=False)
class GroupLasso(Penalty, name="group_lasso"):
    """sum_g sqrt(size_g) ‖b_g‖₂, which keeps or drops whole groups of columns.

    Groups are not orthonormalized. With several responses or classes, a group spans all of them.

    Parameters
    ----------
    groups : array-like or dict, optional
        A label for each column, in order or by name. A column that a dict leaves out is a group by
        itself, as every column is by default: the levels of a categorical one then enter together.
    l1_ratio : float, default 0
        The sparse-group lasso: l1_ratio ‖b‖₁ plus (1 - l1_ratio) times the sum above.
    weights : array-like or dict, optional
        A factor for each group, by label, or in the order of the sorted labels and then of the
        columns left out. 0 leaves a group unpenalized.
    """

    groups: Any = None
    l1_ratio: float = 0.0
    _: KW_ONLY
    weights: Any = None

    def __post_init__(self) -> None:
        check_groups(self.groups)
        check_weights(self.weights)
        if not (isinstance(self.l1_ratio, Real) and 0 <= float(self.l1_ratio) <= 1):
            raise ValueError(f"l1_ratio must be between 0 and 1, not {self.l1_ratio!r}.")

    @property
    def kind(self) -> str:
        return "group"

    @property
    def ignores_scale(self) -> bool:
        return True

    def regularizer(self, layout: Layout, scale: Array) -> Regularizer:
        from hoerl.penalties.grouped import Grouped

        group, weights = weighted_groups(self.groups, self.weights, layout)
        if layout.by_norm and self.l1_ratio:
            raise ValueError("l1_ratio does not apply to groups of a kernel's terms; leave it out.")
        if self.l1_ratio == 1:
            return Lasso(weights=weights[group]).regularizer(layout, scale)
        strength = (1 - self.l1_ratio) * weights * root_sizes(group, layout)
        return Grouped(group, strength, self.l1_ratio * weights[group], np.zeros(len(group)))


def root_sizes(group: Array, layout: Layout) -> Array:
    """Return the square root of the size of each group, in which a kernel's term counts once."""
    return np.sqrt(np.bincount(group, 1 / np.bincount(layout.units)[layout.units]))


def check_groups(groups: Any) -> None:
    """Refuse anything but one label for each column."""
    if groups is None:
        return
    labels = np.array(list(groups.values()) if isinstance(groups, Mapping) else groups, object)
    if labels.ndim != 1 or not all(isinstance(x, str | Real) and x == x for x in labels):
        raise ValueError(
            "groups must hold one label, a number or a word, for each column: [0, 0, 1] or "
            "{'age': 'a', 'age2': 'a'}. Groups cannot overlap, and no label may be missing."
        )


def weighted_groups(groups: Any, weights: Any, layout: Layout) -> tuple[Array, Array]:
    """Return the group of each feature, counted from 0, and the weight of each group."""
    if groups is None:
        by_column = layout.per_feature(weights, "weights", 1.0)
        _, first, group = np.unique(layout.source, return_index=True, return_inverse=True)
        if (by_column != by_column[first][group]).any():
            raise ValueError("weights must be the same for all the levels of one column.")
        return group, by_column[first]
    names, group = _labelled(groups, layout)
    if isinstance(weights, Mapping):
        by_name = {str(name): weight for name, weight in weights.items()}
        for name in by_name.keys() - set(names):
            raise unknown("group", name, names)
        weights = [by_name.get(name, 1.0) for name in names]
    weights = np.asarray(1.0 if weights is None else weights, dtype=np.float64)
    if weights.shape not in ((), (len(names),)):
        raise ValueError(f"weights has {weights.size} values, but there are {len(names)} groups.")
    return group, np.broadcast_to(weights, len(names))


def _labelled(groups: Any, layout: Layout) -> tuple[list[str], Array]:
    """Return the names of the groups, and the position among them of each feature's."""
    columns = int(layout.source.max(initial=-1)) + 1
    if isinstance(groups, Mapping):
        names = list(layout.labels or [f"x{position}" for position in range(columns)])
        given = {position_of(str(name), names): label for name, label in groups.items()}
        labels, found = _sorted(list(given.values()))
        alone, group = np.setdiff1d(np.arange(columns), list(given)), np.empty(columns, np.intp)
        group[list(given)], group[alone] = found, len(labels) + np.arange(len(alone))
        return labels + [names[position] for position in alone], group[layout.source]
    labels, group = _sorted(groups)
    if len(group) not in (columns, layout.units.max() + 1):
        raise ValueError(f"groups has {len(group)} labels, but {layout.describe()}.")
    return labels, group[layout.source] if len(group) == columns else group


def _sorted(groups: Any) -> tuple[list[str], Array]:
    """Return the sorted labels as text, and the position of each among them."""
    labels = np.asarray(groups)
    labels, group = np.unique(labels.tolist() if labels.dtype == object else labels, False, True)
    return labels.astype(str).tolist(), group
