"""A stand-in peer for the benchmark harness, in a module that its workers import quickly."""

import time

from benchmarks.clock import timed


def echo(x, tol=1e-3, fault=None):
    with timed():
        if fault == "raise":
            raise RuntimeError("broken peer")
        if fault == "hang":
            time.sleep(600)
    return {"x": x + tol / 2}
