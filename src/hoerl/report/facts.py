"""A fitted model as plain values: what ``--json`` prints, and what summaries are made from."""

import math
from typing import Any

import numpy as np

PARTS = ("loss", "penalty", "kernel")
_OPTIONS = ("order", "refit", "bound")
_FITTED = (
    *("classes", "lam", "df", "objective", "gap", "solver", "blend", "terms", "term_weights"),
    *("rank", "size", "selected", "proven", "knots", "jumps"),
    *("density_columns", "domain", "noise_level"),
)


def facts(model: Any) -> dict[str, Any]:
    """Return what there is to say of a fitted model, as values that JSON can hold."""
    options, fitted = model.get_params(deep=False), model._attributes()
    found: dict[str, Any] = {"model": type(model).__name__}
    found |= {name: str(options[name]) for name in PARTS if options.get(name) is not None}
    found |= {k: options[k] for k in _OPTIONS if options.get(k) is not None}
    found |= _data_facts(model)
    if hasattr(model, "classes_"):
        found["classes"] = model.classes_
    found |= {name: fitted[name] for name in _FITTED if name in fitted}
    if "dual_coef" in fitted:
        found |= {"fitted_kernel": str(fitted["kernel"]), "support_rows": len(fitted["support"])}
        found["trace_left_out"] = fitted["left_out"]
    if "warps" in fitted:
        found["warped"] = list(fitted["warps"])
    found |= _tuning_facts(model.fit_) | _coefficient_facts(model, fitted)
    if "size" in found:  # the path of a subset search counts columns where others have lam
        found |= dict.fromkeys(found.keys() & {"lam", "lam_min", "lam_1se"})
    return _plain(found)


def chosen_point(fit: Any) -> int:
    """Return the position of a fit on its path."""
    return int(np.abs(fit.path.lam - fit.lam).argmin())


def target_name(model: Any) -> str:
    """Name y: by its column, if the model was fitted on a file."""
    origin = getattr(model, "origin_", None)
    names = origin.roles.get("target", []) if origin else []
    return names[0] if len(names) == 1 else "y"


def output_names(model: Any, count: int) -> list[str]:
    """Name the ``count`` functions of a model: by class, by quantile or by target."""
    origin = getattr(model, "origin_", None)
    names: Any
    for names in (
        getattr(model, "classes_", None),
        getattr(model.fit_.loss, "tau", None),
        origin and origin.roles.get("target"),
    ):
        if np.ndim(names) == 1 and len(names) == count:
            return [str(name) for name in names]
    return [f"y{output}" for output in range(count)]


def _data_facts(model: Any) -> dict[str, Any]:
    columns, origin = model.columns_, getattr(model, "origin_", None)
    names = columns.names
    found = {
        "columns": dict(zip(names, columns.kinds, strict=True)),
        "levels": {names[j]: levels for j, levels in columns.levels.items()},
    }
    if origin is None:
        return {"rows": model.fit_.rows} | found
    read = {name: getattr(origin, name) for name in ("left_out", "imputed", "date_orders", "notes")}
    return {"rows": model.fit_.rows, "rows_dropped": origin.dropped} | origin.roles | found | read


def _tuning_facts(fit: Any) -> dict[str, Any]:
    path = fit.path
    if path.score is None:
        return {"tuning": path.tuning} if path.tuning else {}
    chosen = chosen_point(fit)
    found = {name: getattr(path, name) for name in ("tuning", "scoring", "lam_min", "lam_1se")}
    return found | {"score": path.score[chosen], "score_se": path.score_se[chosen]}


def _coefficient_facts(model: Any, fitted: dict[str, Any]) -> dict[str, Any]:
    if "intercept" not in fitted:
        return {"intercept": None, "coef": {}}
    intercepts, names = np.atleast_1d(fitted["intercept"]), fitted.get("coef_names", [])
    rows = np.atleast_2d(fitted["coef"]) if len(names) else np.empty((len(intercepts), 0))
    if len(intercepts) == 1:
        found = {"intercept": intercepts[0], "coef": dict(zip(names, rows[0], strict=True))}
    else:
        found = {"outputs": output_names(model, len(intercepts)), "intercept": intercepts}
        found["coef"] = dict(zip(names, rows.T, strict=True))
    if "selection_frequency" in fitted:
        found["selection_frequency"] = dict(zip(names, fitted["selection_frequency"], strict=True))
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    return value
