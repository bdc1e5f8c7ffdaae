"""Runs one Python contender, in the folder that `runner` prepared. `worker.R` is its twin."""

import inspect
import json
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import clock, exchange


def bind(function: Callable[..., Any], folder: str, options: dict[str, Any]) -> Callable[[], Any]:
    """Load only the data that the function names, so that the rest does not count as its memory."""
    arguments = exchange.read(Path(folder), inspect.signature(function).parameters) | options
    return lambda: function(**arguments)


def compiles(call: Callable[[], Any]) -> tuple[Any, bool]:
    """The call's output, and whether Numba compiled a loop that the warm-up had not reached."""
    if "numba" not in sys.modules:
        return call(), False
    from numba.core.event import install_recorder

    with install_recorder("numba:compile") as recorder:
        return call(), bool(recorder.buffer)


def main() -> None:
    task = json.loads(Path("task.json").read_text())
    function = pickle.loads(Path("code").read_bytes())
    bind(function, task["warm_up"], task["options"])()
    clock.laps.clear()
    resident = clock.megabytes("VmRSS")

    call = bind(function, task["data"], task["options"])
    output, compiled = compiles(call)
    exchange.write(Path("output"), output or {})
    (first,) = clock.laps
    if compiled:
        clock.laps.clear()
        call()
    while len(clock.laps) < task["repeats"] and sum(seconds()) < task["repeat_seconds"]:
        call()
    figures = {"seconds": min(seconds()), "peak MB": first["peak"]}
    figures["added MB"] = first["peak"] - resident
    Path("figures.json").write_text(json.dumps(figures))


def seconds() -> list[float]:
    return [lap["seconds"] for lap in clock.laps]


if __name__ == "__main__":
    main()
