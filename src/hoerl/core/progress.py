"""A progress bar that appears once work has taken two seconds.

Code announces work with ``expect`` and reports it with ``advance``, from any thread.
"""

import contextvars
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hoerl.core.parallel import checkpoint

DELAY = 2.0


class _Bar:
    def __init__(self, label: str) -> None:
        self.label = label
        self.total = self.done = 0.0
        self.finished = threading.Event()

    def show(self, delay: float) -> None:
        if delay and self.finished.wait(delay):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

        console = Console(stderr=True)
        columns: Any = (self.label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        transient = console.is_terminal or console.is_jupyter
        with Progress(*columns, console=console, transient=transient, redirect_stdout=False) as bar:
            task = bar.add_task(self.label, total=None)
            while not self.finished.wait(0.1):
                bar.update(task, total=self.total or None, completed=self.done)
            bar.update(task, total=self.total or 1, completed=self.total or 1)


_bar: contextvars.ContextVar[_Bar | None] = contextvars.ContextVar("bar", default=None)


@contextmanager
def showing(progress: bool | str, label: str = "Fitting") -> Iterator[None]:
    """Show the enclosed work: always, never, or (``"auto"``) when it is slow and watched."""
    if progress not in (True, False, "auto"):
        raise ValueError(f"progress must be True, False or 'auto', not {progress!r}.")
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _bar.get() is not None or not (watched if progress == "auto" else progress):
        yield
        return
    bar = _Bar(label)
    painter = threading.Thread(target=bar.show, args=(DELAY if progress == "auto" else 0,))
    token = _bar.set(bar)
    painter.start()
    try:
        yield
    finally:
        bar.finished.set()
        painter.join()
        _bar.reset(token)


def expect(steps: float) -> None:
    """Announce more work."""
    if (bar := _bar.get()) is not None:
        bar.total += steps


def advance(steps: float = 1) -> None:
    """Report finished work. This is also where a worker thread notices Ctrl-C."""
    checkpoint()
    if (bar := _bar.get()) is not None:
        bar.done += steps
