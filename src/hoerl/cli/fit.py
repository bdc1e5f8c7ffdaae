"""``hoerl fit``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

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
    from hoerl.io.dataset import Dataset


@dataclass
class Model:
    """The options of ``Regressor`` and ``Classifier`` that other estimators lack."""

    loss: Annotated[
        str | None,
        option(
            "LOSS",
            "squared, huber, 'quantile(tau=0.9)', poisson, gamma, sqrt, logistic, hinge, cox, ... "
            "Default: squared for a target of numbers, logistic for one of text.",
        ),
    ] = None
    penalty: Annotated[
        str | None,
        option(
            "PENALTY", "ridge (default), lasso, 'elastic_net(0.5)', group_lasso, scad, mcp, ..."
        ),
    ] = None
    kernel: Annotated[
        str | None,
        option("KERNEL", "gaussian, additive, 'spline(age) + factor(site)', ... Default: linear."),
    ] = None
    lam: Lam = None
    bound: Annotated[float | None, option("T", "Bound the penalty instead of giving lam.")] = None
    refit: Refit = None
    standardize: Standardize = None
    fit_intercept: FitIntercept = None
    solver: Annotated[
        str | None, option("NAME", "auto (default), cholesky, qr, svd, lars, ...")
    ] = None
    class_weight: Annotated[str | None, option("WEIGHTS", "balanced, or by class: yes=5,no=1.")] = (
        None
    )
    event: Annotated[
        str | None, option("COLUMN", "For cox, whose target is the time: 1 event, 0 censored.")
    ] = None
    strata: Annotated[
        str | None, option("COLUMN", "For cox: groups with their own baseline hazard.")
    ] = None


def fit(
    target: Target, model: Model, tuning: Tuning, features: Features, output: Output, file: File
) -> None:
    """Fit and tune a regression or classification model.

    \b
    hoerl fit diabetes.csv --target progression --penalty lasso
    hoerl fit loans.csv --target repaid --loss logistic --output loans.hoerl
    hoerl fit ozone.csv --target ozone --kernel 'spline(temp) + spline(wind)'
    """
    import hoerl
    from hoerl.cli.training import train

    options = _estimator_options(model)
    loss, kernel = _parts(options)
    survival = given(event=model.event, strata=model.strata)
    if survival and getattr(loss, "name", None) != "cox":
        raise ValueError(f"--{next(iter(survival))} needs `--loss cox`.")

    def build(dataset: "Dataset") -> Any:
        targets = dataset.roles["target"].values()
        _check_survival(loss, len(targets), model)
        has_classes = any(column.kind == "category" for column in targets)
        if has_classes if loss is None else loss.classifies:
            weights = _class_weight(model.class_weight, has_classes)
            return hoerl.Classifier(**options, class_weight=weights)
        if model.class_weight is not None:
            raise ValueError("--class-weight needs classes: give `--loss logistic` or the like.")
        if loss is None and all(set(column.values[:1000]) == {0, 1} for column in targets):
            dataset.origin.notes.append("To take 0 and 1 as classes, give `--loss logistic`.")
        return hoerl.Regressor(**options)

    roles = {role: [name] for role, name in survival.items()}
    train(build, file, features, target, tuning, output, kernel, roles)


def _estimator_options(model: Model) -> dict[str, Any]:
    return given(
        loss=model.loss or (None if model.event is None else "cox"),
        penalty=model.penalty,
        kernel=model.kernel,
        lam=numbers(model.lam, "--lam"),
        bound=model.bound,
        refit=switch(model.refit),
        standardize=switch(model.standardize),
        fit_intercept=switch(model.fit_intercept),
        solver=model.solver,
    )


def _parts(options: dict[str, Any]) -> tuple[Any, Any]:
    """Return the loss and kernel, if given. A misspelling is found before the file is read."""
    from hoerl.core.grammar import resolve
    from hoerl.kernels import Kernel
    from hoerl.losses import Loss
    from hoerl.penalties import Penalty

    families: dict[str, Any] = {"loss": Loss, "penalty": Penalty, "kernel": Kernel}
    parts = {
        name: resolve(options[name], base) for name, base in families.items() if name in options
    }
    return parts.get("loss"), parts.get("kernel")


def _check_survival(loss: Any, targets: int, model: Model) -> None:
    if getattr(loss, "name", None) == "cox" and targets + (model.event is not None) != 2:
        raise ValueError("The loss cox needs `--target TIME --event EVENT`.")


def _class_weight(text: str | None, are_text: bool) -> dict[Any, float] | str | None:
    if text is None or text == "balanced":
        return text
    weights: dict[Any, float] = {}
    for pair in text.split(","):
        name, _, weight = pair.rpartition("=")
        if not name or not weight.strip().replace(".", "", 1).isdecimal():
            raise ValueError(
                f"--class-weight takes balanced or pairs like yes=5,no=1, not {text!r}."
            )
        is_whole = not are_text and name.strip().removeprefix("-").isdecimal()
        weights[int(name) if is_whole else name.strip()] = float(weight)
    return weights
