"""Pictures of a fitted model, on Matplotlib axes."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from hoerl.core.errors import check_choice, position_of

try:
    from hoerl.report.plots import checks, functions, paths
    from hoerl.report.plots.picture import Given, Picture
except ModuleNotFoundError as error:
    if not str(error.name).startswith("matplotlib"):
        raise
    raise ImportError("Plots and reports need Matplotlib: pip install matplotlib") from None

_NEEDS = {
    "coefficients": "a linear model with a coefficient other than 0",
    "path": "a linear model fitted at several values of lam",
    "tuning": "a model tuned over several values of lam",
    "effect": "a spline model, or a kernel model and X",
    "trend": "a TrendFilter",
    "density": "a DensityEstimator",
    "residuals": "a regression model, and X and y unless it was just tuned on held-out rows",
    "calibration": "X and y unless the model was just tuned on held-out rows, and probabilities "
    "or predictions of y",
    "margins": "a classifier without probabilities, and X and y unless it was just tuned",
}


def pictures(model: Any, given: Given, prefer_held_out: bool = False) -> list[Picture]:
    """Return every picture that a model allows, not yet drawn."""
    return [
        *functions.pictures(model, given),
        *paths.pictures(model),
        *checks.pictures(model, given, prefer_held_out),
    ]


def plot(model: Any, kind: str | None, given: Given, of: str | None, ax: Any) -> Any:
    """Draw one picture, and return its axes."""
    check_is_fitted(model)
    if kind is not None:
        check_choice("plot", kind, _NEEDS)
    possible = pictures(model, given)
    found = [picture for picture in possible if kind in (None, picture.kind)]
    if not found:
        kinds = ", ".join(dict.fromkeys(picture.kind for picture in possible))
        needs = f"The plot {kind!r} needs {_NEEDS[kind]}." if kind else "Give X and y."
        raise ValueError(f"{needs} This model has: {kinds or 'none without them'}.")
    if of is not None:
        found = [picture for picture in found if picture.subject]
        if not found:
            raise ValueError("of= names a term or column, and this plot has none to choose from.")
    picture = found[0 if of is None else position_of(of, [one.subject for one in found])]
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    picture.draw_on(ax)
    return ax
