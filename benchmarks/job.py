"""What a benchmark is declared with."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.targets import Target

CORES = len(os.sched_getaffinity(0))

Values = dict[str, Any]  # arrays, sparse matrices, numbers, text and paths, by name


@dataclass(frozen=True)
class Scale:
    """Given to a job's `data`, which is made twice: tiny for the warm-up, then in full."""

    tiny: bool
    folder: Path  # for jobs whose input is a file

    def __call__(self, full: int, tiny: int) -> int:
        return tiny if self.tiny else full


@dataclass(frozen=True)
class Contender:
    """One way to do a job.

    `code` is a module-level Python function or a snippet of R. It receives the job's data and its
    own `options` by name, wraps the public call in `timed`, and returns what the job's `quality`
    needs. `tighten` lists stricter options, tried in turn until the gap is as small as hoerl's.
    """

    name: str
    code: Callable[..., Values | None] | str
    environment: str
    options: Mapping[str, Any] = field(default_factory=dict)
    tighten: Sequence[Mapping[str, Any]] = ()


def hoerl_call(function: Callable[..., Values | None], **options: Any) -> Contender:
    """hoerl's entry, run in the environment that runs the benchmarks."""
    return Contender("hoerl", function, "hoerl", options)


def python_peer(
    name: str,
    function: Callable[..., Values | None],
    *,
    environment: str = "python",
    tighten: Sequence[Mapping[str, Any]] = (),
    **options: Any,
) -> Contender:
    return Contender(name, function, environment, options, tighten)


def r_peer(
    name: str, snippet: str, *, tighten: Sequence[Mapping[str, Any]] = (), **options: Any
) -> Contender:
    return Contender(name, snippet, "r", options, tighten)


def tolerances(option: str, digits: int) -> list[dict[str, float]]:
    """Steps for `tighten`: the option at 10^-digits, then a tenth of that each time."""
    return [{option: float(f"1e-{power}")} for power in range(digits, 21)]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A row of the table. `quality` maps the data and one contender's output to named figures."""

    name: str
    title: str
    data: Callable[[Scale], Values] = lambda scale: {}
    hoerl: Contender
    peers: Sequence[Contender] = ()
    quality: Callable[[Values, Values], dict[str, float]] = lambda data, output: {}
    targets: Sequence[Target]
    limit: float = 180  # seconds for each contender
