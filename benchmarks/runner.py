"""Runs a job's contenders one after another, each in a process of its own."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import environments, exchange
from benchmarks.job import Contender, Job, Scale, Values
from benchmarks.targets import GAP, Reading

# The best of up to REPEATS calls counts; none is begun once REPEAT_SECONDS have been spent.
REPEATS = 9
REPEAT_SECONDS = 1.5


def measure(job: Job, contenders: Sequence[Contender], tiny: bool) -> Iterator[Reading]:
    with tempfile.TemporaryDirectory(prefix="hoerl-benchmark-") as scratch:
        folder = Path(scratch)
        _write_data(job, Scale(True, folder / "warm_up"))
        data = _write_data(job, Scale(tiny, folder / "data"))
        trial = _Trial(job, data, folder, repeats=1 if tiny else REPEATS)
        for contender in contenders:
            yield from trial.readings(contender)


def _write_data(job: Job, scale: Scale) -> Values:
    scale.folder.mkdir()
    data = job.data(scale)
    exchange.write(scale.folder, data)
    return data


@dataclass
class _Trial:
    job: Job
    data: Values
    folder: Path
    repeats: int

    def readings(self, contender: Contender) -> list[Reading]:
        """The contender at its defaults and, if it is to be tightened, where that ended."""
        default = last = self._run(contender, {})
        for setting in contender.tighten:
            if last.stopped or last.error or last.figures["gap"] <= GAP:
                break
            last = self._run(contender, setting)
        if last is default:
            return [default]
        default.superseded = not last.error
        return [default, last]

    def _run(self, contender: Contender, setting: Mapping[str, Any]) -> Reading:
        reading = Reading(contender.name, setting=", ".join(f"{k}={v}" for k, v in setting.items()))
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            place = Path(scratch)
            self._write_task(place, contender, setting)
            status = _work(contender.environment, place, self.job.limit)
            if status == 0:
                figures = json.loads((place / "figures.json").read_text())
                figures |= self.job.quality(self.data, exchange.read(place / "output"))
                reading.figures = {name: float(value) for name, value in figures.items()}
            elif status is None and (place / "started").exists():
                reading.stopped = True
                reading.figures = {"seconds": time.time() - (place / "started").stat().st_mtime}
            else:
                print((place / "log").read_text(errors="replace")[-3000:], file=sys.stderr)
                reading.error = "never started" if status is None else f"exit status {status}"
        return reading

    def _write_task(self, place: Path, contender: Contender, setting: Mapping[str, Any]) -> None:
        task = {
            "warm_up": str(self.folder / "warm_up"),
            "data": str(self.folder / "data"),
            "options": {**contender.options, **setting},
            "repeats": self.repeats,
            "repeat_seconds": REPEAT_SECONDS,
        }
        (place / "task.json").write_text(json.dumps(task))
        code = contender.code
        (place / "code").write_bytes(code.encode() if isinstance(code, str) else pickle.dumps(code))


def _work(environment: str, place: Path, limit: float) -> int | None:
    """The worker's exit status, or None if it was stopped at the limit."""
    paths = [str(environments.HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    with (place / "log").open("w") as log:
        worker = psutil.Popen(
            environments.worker_command(environment),
            cwd=place,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    try:
        return int(worker.wait(limit))
    except psutil.TimeoutExpired:
        for process in [*worker.children(recursive=True), worker]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()
        return None
