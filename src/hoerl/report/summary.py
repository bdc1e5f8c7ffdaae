"""What a summary says of each kind of model."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hoerl.report.facts import PARTS, chosen_point, facts
from hoerl.report.layout import Listing, Summary

MOST_NAMES, MOST_ROWS = 12, 25
_HELD_OUT = {"cv": "cross-validation", "loo": "leave-one-out"}
_ROLES = ("target", "classes", "event", "strata", "weights", "offset", "folds")

Facts = dict[str, Any]
Lines = list[tuple[str, str]]


def summarize(model: Any, everything: bool = False) -> Summary:
    """Describe a fitted model. Long lists are cut short unless ``everything`` is asked for."""
    check_is_fitted(model)
    found = facts(model)
    names, rows = (None, None) if everything else (MOST_NAMES, MOST_ROWS)
    parts = [f"{name} {found[name]}" for name in (*PARTS, "order", "bound") if name in found]
    parts += {True: ["refitted"], "relax": ["relaxed"]}.get(found.get("refit", False), [])
    title = ": ".join(filter(None, [found["model"], ", ".join(parts)]))
    tables = [
        _terms(found, rows),
        _coefficients(found, getattr(model.fit_, "spread", None), rows),
        _knots(found, rows),
        _sizes(model, rows) if "size" in found else None,
    ]
    return Summary(title, _data_lines(found, names), _fit_lines(found), list(filter(None, tables)))


def number(value: Any, digits: int = 4) -> str:
    """Write a number to so many digits, but a large one in full."""
    if isinstance(value, list):
        return ", ".join(number(item, digits) for item in value)
    if value is None:
        return "-"
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e7 else f"{value:.{digits}g}"


def tuning_name(method: str) -> str:
    """Name a method of tuning in words."""
    return (_HELD_OUT | {"pivotal": "the pivotal rule"}).get(method, method.upper())


def _listed(items: Iterable[object], most: int | None) -> str:
    texts = list(map(str, items))
    more = f", ... ({len(texts):,} in all)" if most is not None and len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def _data_lines(found: Facts, most: int | None) -> Lines:
    def named(kind: str) -> list[str]:
        return [name for name, its_kind in found["columns"].items() if its_kind == kind]

    dropped, orders = found.get("rows_dropped"), found.get("date_orders", {})
    rows = f"{found['rows']:,} used"
    rows += f", {dropped:,} dropped for missing values" if dropped else ""
    lists = {role.capitalize(): found.get(role, []) for role in _ROLES} | {
        "Numbers": named("number"),
        "Dates, as days": [f"{n} ({orders[n]})" if n in orders else n for n in named("date")],
        "Categories": [f"{n} ({len(levels)} levels)" for n, levels in found["levels"].items()],
        "Left out": [f"{name} ({why})" for name, why in found.get("left_out", {}).items()],
        "Imputed": [f"{name} ({count:,})" for name, count in found.get("imputed", {}).items()],
    }
    listed = [(label, _listed(items, most)) for label, items in lists.items() if items]
    return [("Rows", rows), *listed, *(("Note", note) for note in found.get("notes", []))]


def _fit_lines(found: Facts) -> Lines:
    method = found.get("tuning")
    how = f", chosen by {tuning_name(method)}" if method else ""
    if "score" in found and found["lam"] != found["lam_min"]:
        how += f" (one standard error from the best, {number(found['lam_min'])})"
    lines = [("Size", f"{found['size']}{how}")] if "size" in found else []
    if found["lam"] is not None:
        lines.append(("lam", number(found["lam"]) + how))
    more = {"blend": "Penalized share", "noise_level": "Noise level"}
    lines += [(label, number(found[name])) for name, label in more.items() if name in found]
    if "score" in found:
        error = "" if found["score_se"] is None else f" +/- {number(found['score_se'], 3)}"
        label = "Held-out error" if method in _HELD_OUT else "Criterion"
        label = "Held-out score" if "_" in found["scoring"] or found["scoring"] == "r2" else label
        lines.append((label, f"{number(found['score'])}{error} ({found['scoring']})"))
    lines += _kernel_lines(found) + _density_lines(found)
    if found["df"] is not None:
        lines.append(("Degrees of freedom", number(found["df"])))
    return [*lines, ("Gap", f"{number(found['gap'], 2)} (solver: {found['solver']})")]


def _kernel_lines(found: Facts) -> Lines:
    if "fitted_kernel" not in found:
        return []
    size = f"{found['support_rows']:,} training rows, exactly"
    if found["rank"] is not None:
        size = f"{found['rank']:,} landmarks, which miss {found['trace_left_out']:.2g} of the trace"
    kernel = re.sub(r"\d+\.\d{5,}", lambda long: number(float(long[0])), found["fitted_kernel"])
    return [("Fitted kernel", kernel), ("Built on", size)]


def _density_lines(found: Facts) -> Lines:
    ends = zip(found.get("density_columns", []), found.get("domain", []), strict=True)
    bounded = [
        name
        + "".join(
            f" {w} {number(end, 8)}" for w, end in (("from", low), ("to", high)) if end is not None
        )
        for name, (low, high) in ends
        if (low, high) != (None, None)
    ]
    lists = {"Domain": bounded, "On an asinh scale": found.get("warped", [])}
    return [(label, _listed(items, None)) for label, items in lists.items() if items]


def _shortened(header: list[str], rows: list[list[str]], most: int | None) -> Listing:
    hidden = len(rows) - len(rows[:most])
    return Listing(header, rows[:most], [_more(hidden)] if hidden else [])


def _more(count: int, what: str = "more") -> str:
    return f"... and {count:,} {what}; --all or everything=True lists them."


def _terms(found: Facts, most: int | None) -> Listing | None:
    if not found.get("terms"):
        return None
    rows = [
        [term["term"], number(term["df"], 3), number(term["lam"], 3), str(term["size"])]
        for term in found["terms"]
    ]
    return _shortened(["Term", "df", "lam", "Basis size"], rows, most)


def _coefficients(found: Facts, spread: Any, most: int | None) -> Listing | None:
    coef, shares = found["coef"], found.get("selection_frequency")
    if not coef:
        return None
    names, values = list(coef), np.array(list(coef.values()), float).reshape(len(coef), -1)
    used = np.flatnonzero(values.any(axis=1))
    size = np.linalg.norm(values, axis=1) * (1 if spread is None else spread)
    is_cut = most is not None and len(used) > most
    shown = used[np.argsort(-size[used], kind="stable")[:most]] if is_cut else used

    def row(name: str, numbers: Any, share: float | None) -> list[str]:
        cells = [name, *(number(one, 6) for one in np.atleast_1d(numbers))]
        return [*cells, "" if share is None else f"{share:.0%}"] if shares else cells

    heading = f"Coefficient for {found['classes'][-1]}" if "classes" in found else "Coefficient"
    header = ["", *found.get("outputs", [heading]), *["Chosen in folds"] * bool(shares)]
    rows = [row("(intercept)", found["intercept"], None)] if np.any(found["intercept"]) else []
    rows += [row(names[j], values[j], shares and shares[names[j]]) for j in shown]
    remarks = [_more(len(used) - len(shown), "of smaller effect")] if is_cut else []
    if len(used) < len(names):
        zero = [names[j] for j in np.flatnonzero(~values.any(axis=1))]
        if shares:  # those that some folds chose come first, with how many did
            zero.sort(key=lambda name: -shares[name])
            zero = [f"{name} ({shares[name]:.0%})" if shares[name] else name for name in zero]
        remarks.append(f"At zero: {_listed(zero, most and MOST_NAMES)}")
    return Listing(header, rows, remarks)


def _knots(found: Facts, most: int | None) -> Listing | None:
    if not found.get("knots"):
        return None
    ((column, kind),) = found["columns"].items()

    def place(knot: float) -> str:
        if kind != "date":
            return number(knot, 8)
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(knot * 86_400))
        return str(moment).removesuffix(" 00:00:00")

    rows = [
        [place(x), number(jump)] for x, jump in zip(found["knots"], found["jumps"], strict=True)
    ]
    changed = ("level", "slope", "2nd derivative", "3rd derivative")[found["order"]]
    return _shortened([f"Knot in {column}", f"Change in {changed}"], rows, most)


def _sizes(model: Any, most: int | None) -> Listing | None:
    path, names = model.fit_.path, np.array(model.columns_.names, dtype=object)
    if path.score is None:
        return None
    chosen = chosen_point(model.fit_)
    near = range(len(path.lam)) if most is None else range(max(chosen - 3, 0), chosen + 4)
    rows = []
    for k in (k for k in near if k < len(path.lam)):
        before = path.support[k - 1] if k else np.zeros(len(names), bool)
        changes = [f"+{name}" for name in names[path.support[k] & ~before]]
        changes += [f"-{name}" for name in names[before & ~path.support[k]]]
        size = f"{path.size[k]}{' (chosen)' * (k == chosen)}"
        best = "proven" if path.proven[k] else "heuristic"
        rows.append([size, number(path.score[k]), best, _listed(changes, most and 4)])
    return Listing(["Size", path.scoring, "Best of its size", "Change"], rows)
