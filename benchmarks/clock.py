"""The stopwatch that a Python contender puts around its public call."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

laps: list[dict[str, float]] = []


def megabytes(field: str) -> float:
    """`VmRSS` is this process's resident memory now, `VmHWM` its peak."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def timed() -> Iterator[None]:
    """Time the enclosed call, and note the peak memory so far of this process or a child."""
    Path("started").touch()  # tells how long a call had run if it is stopped
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    laps.append({"seconds": seconds, "peak": max(megabytes("VmHWM"), children)})
