"""Compilation of inner loops.

Only arrays and numbers cross into a compiled loop: any other argument defeats the disk cache.
A cached loop does not notice a change to one in another file, so loops that call each other share
a file.
"""

import gc
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorize; infinities and NaN keep their meaning.
_OPTIONS: Any = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def jit(function: F) -> F:
    """Compile a serial loop that releases the GIL, cached on disk where that is possible."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(F, numba.njit(**_OPTIONS)(function))


def subroutine(function: F, **options: bool) -> F:
    """Compile a step for the loops that call it. Called from Python, it is not compiled."""
    register_jitable(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    return function


def inlined(function: F) -> F:
    """Compile a `subroutine` into its callers, which saves the calls and takes longer."""
    return subroutine(function, forceinline=True)


class _Announcer(event.Listener):
    """Explain the pause of the first compilation in a process."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if _is_ours(started) and not self.announced:
            self.announced = True
            print("hoerl: compiling for this model, once per installation...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing to add."""


class _Uncollected(event.Listener):
    """Hold off garbage collection, which would take a tenth of the time, while a loop compiles."""

    paused_for: Any = None

    def on_start(self, started: event.Event) -> None:
        if _is_ours(started) and gc.isenabled():
            self.paused_for = started.data
            gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if ended.data is self.paused_for:
            self.paused_for = None
            gc.enable()


def _is_ours(compilation: event.Event) -> bool:
    return (compilation.data["dispatcher"].py_func.__module__ or "").startswith("hoerl.")


event.register("numba:compile", _Announcer())
event.register("numba:compile", _Uncollected())
