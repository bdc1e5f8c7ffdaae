"""The report: one HTML page that needs no other file, no network and no script."""

import base64
import io
import os
import warnings
from collections import Counter
from importlib import resources
from typing import Any

import hoerl
from hoerl.io.atomic import replacing
from hoerl.report import plots
from hoerl.report.layout import escaped, labelled_html
from hoerl.report.summary import summarize

MOST_OF_A_KIND = 12
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(model: Any, path: str | os.PathLike[str], given: plots.Given) -> None:
    """Write the page, whole or not at all."""
    page = _page(model, given)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def _page(model: Any, given: plots.Given) -> str:
    summary, origin = summarize(model), getattr(model, "origin_", None)
    tables = "".join(f"<div>{table.html()}</div>" for table in summary.tables)
    command = origin.command if origin else _python(model)
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escaped(summary.title)}</title>
<style>{style}</style>
</head>
<body>
<h1>{escaped(summary.title)}</h1>
<div class="grid">
<section><h2>Data</h2>{labelled_html(summary.data)}</section>
<section><h2>Fit</h2>{labelled_html(summary.fit)}</section>
</div>
{_figures(model, given)}
{f'<h2>Estimates</h2><div class="grid estimates">{tables}</div>' if tables else ""}
<h2>To reproduce</h2>
<pre>{escaped(command)}</pre>
<footer>hoerl {hoerl.__version__}. The gap bounds how far the fit is from the optimum, as a share
of the loss without features.</footer>
</body>
</html>
"""


def _python(model: Any) -> str:
    call = " ".join(model.__repr__(N_CHAR_MAX=10**4).split())
    return f"hoerl.{call}.fit({'X' if hasattr(model, 'score_samples') else 'X, y'})"


def _figures(model: Any, given: plots.Given) -> str:
    counts: Counter[str] = Counter()
    figures = []
    for picture in plots.pictures(model, given, prefer_held_out=True):
        counts[picture.kind] += 1
        if counts[picture.kind] <= MOST_OF_A_KIND:
            figures.append(
                f'<figure><img alt="{escaped(picture.title)}" src="{_image(picture)}">'
                f"<figcaption>{escaped(picture.caption)}</figcaption></figure>"
            )
    left_out = (
        f"<p>{MOST_OF_A_KIND} of {count:,} {kind} plots are shown.</p>"
        for kind, count in counts.items()
        if count > MOST_OF_A_KIND
    )
    body = "\n".join(figures)
    return f'<h2>Plots</h2><div class="grid">{body}</div>{"".join(left_out)}' if figures else ""


def _image(picture: plots.Picture) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    settings = {"svg.fonttype": "none", "svg.hashsalt": "hoerl", "font.size": 9}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser sets the text
        figure, drawing = Figure((5.4, 3.5), layout="constrained"), io.BytesIO()
        picture.draw_on(figure.subplots())
        figure.savefig(drawing, format="svg", dpi=160, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
