"""A fitted model as plain facts, and those facts as text."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hoerl.core.text import printable

MOST_NAMES, MOST_COEFFICIENTS = 12, 50
_PARTS = ("loss", "penalty", "kernel")
_HELD_OUT = {"cv": "cross-validation", "loo": "leave-one-out"}


def facts(model: Any) -> dict[str, Any]:
    """Return what there is to say of a fitted model, as values that JSON can hold."""
    options = model.get_params(deep=False)
    found: dict[str, Any] = {"model": type(model).__name__}
    found |= {name: str(options[name]) for name in _PARTS if options.get(name) is not None}
    found |= _data_facts(model)
    for name in ("classes", "lam", "df", "objective", "gap", "solver", "term_weights"):
        if hasattr(model, f"{name}_"):
            found[name] = getattr(model, f"{name}_")
    found |= _tuning_facts(model) | _coefficient_facts(model)
    return _plain(found)


def output_names(model: Any, count: int) -> list[str]:
    """Name the ``count`` functions of a model: by class, by target or by quantile."""
    origin = getattr(model, "origin_", None)
    for names in (
        getattr(model, "classes_", None),
        getattr(model.fit_.loss, "tau", None) if hasattr(model.fit_, "loss") else None,
        origin and origin.roles.get("target"),
    ):
        if np.ndim(names) == 1 and len(names) == count:
            return [str(name) for name in names]
    return [f"y{output}" for output in range(count)]


def _data_facts(model: Any) -> dict[str, Any]:
    columns, origin = model.columns_, getattr(model, "origin_", None)
    kinds = dict.fromkeys(columns.dates, "date") | dict.fromkeys(columns.levels, "category")
    found = {
        "columns": {name: kinds.get(j, "number") for j, name in enumerate(columns.names)},
        "levels": {columns.names[j]: levels for j, levels in columns.levels.items()},
    }
    if origin is None:
        return {"rows": model.fit_.rows} | found
    read = {name: getattr(origin, name) for name in ("left_out", "imputed", "date_orders", "notes")}
    return {"rows": model.fit_.rows, "rows_dropped": origin.dropped} | origin.roles | found | read


def _tuning_facts(model: Any) -> dict[str, Any]:
    path = getattr(model, "path_", None)
    if path is None or path.score is None or np.ndim(model.lam_):
        return {}
    chosen = int(np.abs(path.lam - model.lam_).argmin())
    found = {name: getattr(path, name) for name in ("tuning", "scoring", "lam_min", "lam_1se")}
    return found | {"score": path.score[chosen], "score_se": path.score_se[chosen]}


def _coefficient_facts(model: Any) -> dict[str, Any]:
    if not hasattr(model, "intercept_"):
        return {"intercept": None, "coef": {}}
    intercepts = np.atleast_1d(model.intercept_)
    names = getattr(model, "coef_names_", [])
    rows = np.atleast_2d(model.coef_) if len(names) else np.empty((len(intercepts), 0))
    if len(intercepts) == 1:
        return {"intercept": intercepts[0], "coef": dict(zip(names, rows[0], strict=True))}
    return {
        "outputs": output_names(model, len(intercepts)),
        "intercept": intercepts,
        "coef": dict(zip(names, rows.T, strict=True)),
    }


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


def text(model: Any, everything: bool = False) -> str:
    """Describe a fitted model. Long lists are cut short unless ``everything`` is asked for."""
    found = facts(model)
    parts = ", ".join(f"{name} {found[name]}" for name in _PARTS if name in found)
    lines = [f"{found['model']}: {parts}" if parts else found["model"], ""]
    labelled = [
        *_data_lines(found, None if everything else MOST_NAMES),
        ("", ""),
        *_fit_lines(found),
    ]
    width = max(len(label) for label, _ in labelled)
    lines += [f"{label:{width}}  {value}".rstrip() for label, value in labelled]
    lines += _coefficient_lines(found, None if everything else MOST_COEFFICIENTS)
    return "\n".join(map(printable, lines))


def _listed(items: Iterable[object], most: int | None) -> str:
    texts = list(map(str, items))
    more = f", ... ({len(texts):,} in all)" if most is not None and len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def _data_lines(found: dict[str, Any], most: int | None) -> list[tuple[str, str]]:
    def named(kind: str) -> list[str]:
        return [name for name, its_kind in found["columns"].items() if its_kind == kind]

    dropped, orders = found.get("rows_dropped"), found.get("date_orders", {})
    rows = f"{found['rows']:,} used" + (
        f", {dropped:,} dropped for missing values" if dropped else ""
    )
    roles = ("target", "classes", "event", "strata", "weights", "offset", "folds")
    lists = {role.capitalize(): found.get(role, []) for role in roles} | {
        "Numbers": named("number"),
        "Dates, as days": [f"{n} ({orders[n]})" if n in orders else n for n in named("date")],
        "Categories": [
            f"{name} ({len(levels)} levels)" for name, levels in found["levels"].items()
        ],
        "Left out": [f"{name} ({why})" for name, why in found.get("left_out", {}).items()],
        "Imputed": [f"{name} ({count:,})" for name, count in found.get("imputed", {}).items()],
    }
    listed = [(label, _listed(items, most)) for label, items in lists.items() if items]
    return [("Rows", rows), *listed, *(("Note", note) for note in found.get("notes", []))]


def _number(value: Any, digits: int = 4) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_number(item, digits)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(_number(item, digits) for item in value)
    return "none" if value is None else f"{value:.{digits}g}"


def _fit_lines(found: dict[str, Any]) -> list[tuple[str, str]]:
    lines, method = [], found.get("tuning")
    if found.get("lam") is not None:
        how = f", chosen by {_HELD_OUT.get(method, method.upper())}" if method else ""
        if method and found["lam"] != found["lam_min"]:
            how += f" (one standard error from the best, {_number(found['lam_min'])})"
        lines.append(("lam", _number(found["lam"]) + how))
    if method:
        error = "" if found["score_se"] is None else f" +/- {_number(found['score_se'], 3)}"
        label = f"Held-out {found['scoring']}" if method in _HELD_OUT else found["scoring"]
        lines.append((label, _number(found["score"]) + error))
    labels = {"term_weights": "Term weights", "df": "Degrees of freedom"}
    lines += [(label, _number(found[name])) for name, label in labels.items() if name in found]
    if "gap" in found:
        lines.append(("Gap", f"{_number(found['gap'], 2)}, by {found.get('solver')}"))
    return lines


def _coefficient_lines(found: dict[str, Any], most: int | None) -> list[str]:
    coef = found["coef"]
    if not coef:
        return []
    zero = [name for name, value in coef.items() if not np.any(value)]
    used = [name for name, value in coef.items() if np.any(value)]
    entries = [("(intercept)", found["intercept"]), *((name, coef[name]) for name in used[:most])]
    heading = f"Coefficient for {found['classes'][-1]}" if "classes" in found else "Coefficient"
    rows = [["", *found.get("outputs", [heading])]]
    rows += [[name, *(_number(one, 6) for one in np.atleast_1d(value))] for name, value in entries]
    lines = ["", *_aligned([list(map(printable, row)) for row in rows])]
    if most is not None and len(used) > most:
        lines.append(f"... and {len(used) - most:,} more; --all lists them.")
    if zero:
        lines += ["", f"At zero: {_listed(zero, most and MOST_NAMES)}"]
    return lines


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
