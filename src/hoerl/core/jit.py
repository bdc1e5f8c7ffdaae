"""Compilation of inner loops.

Only arrays and numbers cross into a compiled loop: any other argument defeats the disk cache.
A cached loop does not notice a change to one in another file, so loops that call each other share
a file.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorize; infinities and NaN keep their meaning.
_OPTIONS: Any = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def jit(function: F) -> F:
    """Compile a serial loop that releases the GIL, cached on disk where that is possible."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # nowhere to write the cache
        return cast(F, numba.njit(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """Compile a step into the loops that call it. Called from Python, it is not compiled."""
    bare: Any = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    register_jitable(**bare, **_OPTIONS)(function)
    return function


class _Announcer(event.Listener):
    """Explain the pause of the first compilation in a process."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("hoerl.") and not self.announced:
            self.announced = True
            print("hoerl: compiling for this model, once per installation...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _Announcer())
