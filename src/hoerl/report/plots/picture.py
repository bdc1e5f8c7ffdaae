"""What the pictures share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from hoerl.core.arrays import Array
from hoerl.core.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart, and a dark grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#444444")
FAINT = "#b8bec6"
MOST_POINTS = 4000


@dataclass
class Given:
    """The rows that a user gives to a plot, if any."""

    X: Any = None
    y: Any = None
    offset: Any = None

    def __post_init__(self) -> None:
        if self.X is None and not (self.y is None and self.offset is None):
            raise ValueError("y and offset belong to the rows of X; give X too.")


@dataclass
class Picture:
    """A plot that can be drawn on demand. ``subject`` tells several of one kind apart."""

    kind: str
    title: str
    caption: str
    draw: Callable[[Axes], None]
    subject: str = ""

    def draw_on(self, ax: Axes) -> None:
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(label(self.title, 60), loc="left")
        self.draw(ax)


def label(text: object, most: int = 24) -> str:
    """Return a user's text as Matplotlib will show it literally, cut to ``most`` characters."""
    shown = printable(text)
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most - most // 2 - 1) :]}"
    return shown.replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[object], title: str = "") -> None:
    """Name some lines, beside the axes so that none is covered."""
    labels = [f" {label(name)}" for name in names]  # one that starts with _ would be hidden
    place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handletextpad": 0.3}
    ax.legend(handles, labels, title=label(title), frameon=False, fontsize="small", **place)


def name_axis(axis: Any, name: str, columns: Any) -> None:
    """Label an axis with a column's name, and show days as dates if it holds dates."""
    axis.set_label_text(label(name, 50))
    if name in (columns.names[position] for position in columns.dates):
        locator = AutoDateLocator(maxticks=8)
        axis.set_major_locator(locator)
        axis.set_major_formatter(ConciseDateFormatter(locator))


def thinned(count: int, most: int = MOST_POINTS) -> Array:
    """Return the positions of at most ``most`` of ``count`` rows, drawn at random."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def dots(ax: Axes, x: Array, y: Array, colour: str = COLOURS[0]) -> None:
    """Scatter points, the fainter the more there are."""
    alpha, size = np.clip(12 / np.sqrt(len(x)), 0.2, 0.8), np.clip(250 / np.sqrt(len(x)), 5, 20)
    ax.scatter(x, y, s=size, color=colour, alpha=alpha, linewidths=0, rasterized=True)
