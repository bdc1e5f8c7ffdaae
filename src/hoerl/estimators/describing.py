"""The methods by which every fitted estimator describes itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hoerl.report.summary import Summary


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
