"""``hoerl subset``, ``hoerl dantzig`` and ``hoerl trend``."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from hoerl.cli.options import (
    Features,
    File,
    FitIntercept,
    Lam,
    Output,
    Refit,
    Standardize,
    Target,
    Tuning,
    given,
    numbers,
    option,
    switch,
)

if TYPE_CHECKING:
    from hoerl.estimators.selectors import BestSubset
    from hoerl.io.dataset import Dataset


@dataclass
class Search:
    """The options of ``BestSubset`` that other estimators lack."""

    size: Annotated[
        str | None, option("K", "auto (default), a number of columns, or several to try: 2,4,8.")
    ] = None
    method: Annotated[
        str | None, option("NAME", "auto (default), exhaustive, forward, backward or swap.")
    ] = None
    max_size: Annotated[int | None, option("K", "The largest size to try.")] = None
    force: Annotated[
        list[str] | None, option("COLUMNS", "Keep these in every model, with commas between.")
    ] = None
    time_limit: Annotated[
        float | None, option("SECONDS", "For the exact search. Default: 60 for exhaustive.")
    ] = None
    fit_intercept: FitIntercept = None


def subset(
    target: Target, search: Search, tuning: Tuning, features: Features, output: Output, file: File
) -> None:
    """Find the best least-squares model of each size, and choose one.

    \b
    hoerl subset crime.csv --target rate --tuning bic
    hoerl subset crime.csv --target rate --size 5 --force income
    """
    import hoerl
    from hoerl.cli.training import train

    options = given(
        **vars(search)
        | {"size": _sizes(search.size), "fit_intercept": switch(search.fit_intercept)}
    )

    def build(dataset: "Dataset") -> "BestSubset":
        names = dataset.table.columns.names
        words = ([text] if text in names else text.split(",") for text in search.force or [])
        force = [name if name in names else name.strip() for word in words for name in word]
        return hoerl.BestSubset(**options).set_params(force=force or None)

    train(build, file, features, target, tuning, output)


def _sizes(text: str | None) -> int | list[int] | str | None:
    if text is None or text == "auto":
        return text
    if not re.fullmatch(r"\d{1,9}(, ?\d{1,9})*", text):
        raise ValueError(f"--size takes auto, a whole number or a list like 2,4,8, not {text!r}.")
    return [int(part) for part in text.split(",")] if "," in text else int(text)


def dantzig(
    *,
    target: Target,
    lam: Lam = None,
    refit: Refit = None,
    standardize: Standardize = None,
    fit_intercept: FitIntercept = None,
    tuning: Tuning,
    features: Features,
    output: Output,
    file: File,
) -> None:
    """Select columns with the Dantzig selector.

    \b
    hoerl dantzig spectra.csv --target fat --refit
    """
    import hoerl
    from hoerl.cli.training import train

    switches = {"refit": refit, "standardize": standardize, "fit_intercept": fit_intercept}
    options = given(lam=numbers(lam, "--lam"), **{k: switch(v) for k, v in switches.items()})
    train(lambda _: hoerl.DantzigSelector(**options), file, features, target, tuning, output)


def trend(
    *,
    target: Target,
    x: Annotated[
        str | None, option("COLUMN", "Numbers or dates. Default: the only other column.", "--x")
    ] = None,
    order: Annotated[
        int | None, option("0|1|2|3", "Steps, lines (default), quadratics or cubics.")
    ] = None,
    lam: Lam = None,
    tuning: Tuning,
    features: Features,
    output: Output,
    file: File,
) -> None:
    """Fit a trend along one column, and find its knots or change points.

    \b
    hoerl trend nile.csv --target flow --x year --order 0
    """
    import hoerl
    from hoerl.cli.training import train

    if x is not None:
        if features.features:
            raise ValueError("Give --x or --features, not both: a trend has one column.")
        features = replace(features, features=[x])
    options = given(order=order, lam=numbers(lam, "--lam"))

    def build(dataset: "Dataset") -> "hoerl.TrendFilter":
        if (count := dataset.table.columns.count) > 1:
            raise ValueError(f"A trend runs along one column, not {count}. Name it with `--x`.")
        return hoerl.TrendFilter(**options)

    train(build, file, features, target, tuning, output)
