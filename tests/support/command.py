"""Running the command line, and a small table for it to read."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta

import numpy as np

from hoerl.cli import main


def run(*words):
    """Return the exit status, standard output and standard error of a command."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(list(map(str, words)))
    return status, out.getvalue(), err.getvalue()


def output(*words):
    status, out, err = run(*words)
    assert status == 0, err
    return out


def facts(*words):
    return json.loads(output(*words, "--json"))


def refusal(*words):
    """Return the one line with which a command refuses to run."""
    status, out, err = run(*words)
    assert (status, out) == (2, "")
    assert err.count("\n") == 1
    assert err.startswith("hoerl: error: ")
    return err


def homes(count=40):
    """Return a header and rows of text, with a column of every kind."""
    rng = np.random.default_rng(0)
    rows = [["id", "sold on", "city", "area", "rooms", "change", "price"]]
    for row in range(count):
        day, city, rooms = rng.integers(700), rng.integers(3), rng.integers(1, 7)
        area, change = rng.uniform(40, 1900), rng.uniform(-1, 1)
        price = 50 * city + area / 4 + day / 10 + 20 * change + 5 * rng.normal()
        sold = date(2023, 1, 1) + timedelta(int(day))
        cells = [f"A{row}", sold, ("Zürich", "New York", "Oslo")[city], f"{area:.1f}", rooms]
        rows.append([*map(str, cells), f"{change:.3f}", f"{price:.2f}"])
    return rows


def as_text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def written(path, rows):
    path.write_text(as_text(rows), encoding="utf-8")
    return path


def edited(rows, line, column, cell):
    """Return rows with one cell changed. The header is line 1."""
    rows = [list(row) for row in rows]
    rows[line - 1][rows[0].index(column)] = cell
    return rows


def mapped(rows, column, change):
    """Return rows with a function applied to each cell of a column."""
    place = rows[0].index(column)
    return [rows[0], *([*r[:place], change(r[place]), *r[place + 1 :]] for r in rows[1:])]
