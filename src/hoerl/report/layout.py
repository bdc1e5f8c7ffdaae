"""Labelled lines and tables, as text and as HTML. Users' text stays text in both."""

import html
import textwrap
from dataclasses import dataclass, field

from rich.cells import cell_len

from hoerl.core.text import printable

_WIDTH = 100


def escaped(text: object) -> str:
    """Return text for use in HTML, between tags or in an attribute."""
    return html.escape(printable(text))


@dataclass
class Listing:
    """A table whose first column names each row, with remarks under it."""

    header: list[str]
    rows: list[list[str]]
    remarks: list[str] = field(default_factory=list)

    def text(self) -> str:
        rows = [list(map(printable, row)) for row in [self.header, *self.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
            cells = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
            lines.append("  ".join([row[0] + gaps[0], *cells]).rstrip())
        return "\n".join(lines + [_wrapped("", remark) for remark in self.remarks])

    def html(self) -> str:
        body = "".join(_row(row, "td") for row in self.rows)
        remarks = "".join(f"<p>{escaped(remark)}</p>" for remark in self.remarks)
        return (
            f"<table><thead>{_row(self.header, 'th')}</thead><tbody>{body}</tbody></table>{remarks}"
        )


@dataclass(repr=False)
class Summary:
    """A model in words and tables. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
    data, fit : list of (str, str)
        Labelled lines on the rows and columns, and on tuning and the certificate.
    tables : list of Listing
    """

    title: str
    data: list[tuple[str, str]]
    fit: list[tuple[str, str]]
    tables: list[Listing]

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self.data + self.fit) + 2
        blocks = [
            "\n".join(_wrapped(label.ljust(width), value) for label, value in lines)
            for lines in (self.data, self.fit)
        ]
        return "\n\n".join([printable(self.title), *blocks, *(one.text() for one in self.tables)])

    def _repr_html_(self) -> str:
        parts = [f"<h4>{escaped(self.title)}</h4>", labelled_html(self.data + self.fit)]
        parts += [table.html() for table in self.tables]
        # The classes keep a notebook from reading names such as "$ in, $ out" as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def labelled_html(lines: list[tuple[str, str]]) -> str:
    """Return labelled lines as a table."""
    left = 'style="text-align:left"'
    rows = (f"<tr><th {left}>{escaped(k)}</th><td {left}>{escaped(v)}</td></tr>" for k, v in lines)
    return f"<table>{''.join(rows)}</table>"


def _row(cells: list[str], tag: str) -> str:
    first, *rest = map(escaped, cells)
    numbers = "".join(f"<{tag}>{cell}</{tag}>" for cell in rest)
    return f'<tr><{tag} style="text-align:left">{first}</{tag}>{numbers}</tr>'


def _wrapped(label: str, value: str) -> str:
    return textwrap.fill(
        printable(value),
        _WIDTH,
        initial_indent=printable(label),
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
