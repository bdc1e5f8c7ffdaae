"""What is kept of a job's last run: one JSON file in `results/`."""

import datetime
import json
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from benchmarks.job import CORES
from benchmarks.targets import Reading, rivals

FOLDER = Path(__file__).resolve().parent / "results"


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    processor = names[0] if names else platform.machine()
    return f"{processor}, {CORES} cores, {memory:.0f} GiB, Python {platform.python_version()}"


@dataclass
class Result:
    hoerl: Reading
    peers: list[Reading]
    versions: dict[str, str]
    side_by_side: bool = True
    machine: str = field(default_factory=_machine)
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())

    @property
    def fastest_peer(self) -> Reading | None:
        return next(iter(rivals(self.peers)), None)

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over hoerl's."""
        if self.fastest_peer is None or self.hoerl.error or self.hoerl.stopped:
            return None
        return self.fastest_peer.figures["seconds"] / self.hoerl.figures["seconds"]

    def save(self, name: str) -> None:
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{name}.json").write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, name: str) -> "Result | None":
        path = FOLDER / f"{name}.json"
        if not path.exists():
            return None
        fields = json.loads(path.read_text())
        hoerl, peers = Reading(**fields.pop("hoerl")), fields.pop("peers")
        return cls(hoerl, [Reading(**peer) for peer in peers], **fields)
