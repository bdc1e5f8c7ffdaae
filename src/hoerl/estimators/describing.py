"""The methods by which every fitted estimator describes itself."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoerl.report.layout import Summary


class Describing:
    """Summaries, plots and reports. What draws them is imported on first use."""

    def summary(self, everything: bool = False) -> "Summary":
        """Return the data, tuning, certificate and coefficients, to print or show in a notebook.

        Parameters
        ----------
        everything : bool, default False
            List every column and coefficient, however many there are.
        """
        from hoerl.report.summary import summarize

        return summarize(self, everything)

    def plot(
        self,
        kind: str | None = None,
        X: Any = None,
        y: Any = None,
        *,
        of: str | None = None,
        offset: Any = None,
        ax: Any = None,
    ) -> Any:
        """Draw the model with Matplotlib, and return the axes.

        Parameters
        ----------
        kind : str, optional
            "coefficients", "path", "tuning", "effect", "trend", "density", "residuals",
            "calibration" or "margins". By default, the fitted function.
        X, y, offset : optional
            Rows to show or to check against. By default, checks use those that tuning held out.
        of : str, optional
            The term, column or response, where there are several. By default, the first.
        ax : matplotlib.axes.Axes, optional
        """
        from hoerl.report import plots

        return plots.plot(self, kind, plots.Given(X, y, offset), of, ax)

    def report(
        self, path: str | os.PathLike[str], X: Any = None, y: Any = None, *, offset: Any = None
    ) -> None:
        """Write the summary and every plot as one self-contained HTML page.

        Parameters
        ----------
        path : str or path
        X, y, offset : optional
            The training rows, which add the plots that need data.
        """
        from hoerl.report import page, plots

        page.write_report(self, path, plots.Given(X, y, offset))
