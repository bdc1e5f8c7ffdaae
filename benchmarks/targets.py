"""Readings, and the targets that they are held to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

GAP = 1e-6  # hoerl's default tolerance


@dataclass
class Reading:
    """One contender's figures: `seconds`, `peak MB`, `added MB` and the job's quality."""

    name: str
    figures: dict[str, float] = field(default_factory=dict)
    setting: str = ""
    stopped: bool = False  # at the time limit, so `seconds` is a lower bound
    superseded: bool = False  # by a tightened run: shown, but not compared with
    error: str = ""


def rivals(peers: Sequence[Reading], named: str = "") -> list[Reading]:
    """The readings to compare with, fastest first."""
    valid = [p for p in peers if named in p.name and not (p.superseded or p.error)]
    return sorted(valid, key=lambda peer: peer.figures["seconds"])


@dataclass(frozen=True)
class Target:
    """An upper bound on one of hoerl's figures, or None where no peer supplies one."""

    text: str
    figure: str
    bound: Callable[[Sequence[Reading]], float | None]

    def met(self, hoerl: Reading, peers: Sequence[Reading]) -> bool | None:
        if hoerl.stopped or self.figure not in hoerl.figures:
            return False
        bound = self.bound(peers)
        return None if bound is None else hoerl.figures[self.figure] <= bound


def _relative(text: str, figure: str, rule: Callable[[float], float], named: str = "") -> Target:
    """Bound a figure by a rule applied to the best, that is the lowest, among the peers."""

    def bound(peers: Sequence[Reading]) -> float | None:
        values = [p.figures[figure] for p in rivals(peers, named) if figure in p.figures]
        return rule(min(values)) if values else None

    return Target(text, figure, bound)


def faster(times: float, than: str = "") -> Target:
    """Against the fastest peer, or the fastest whose name contains `than`."""
    return _relative(f"{times:g}x {than}".strip(), "seconds", lambda best: best / times, than)


def adds_at_most(seconds: float) -> Target:
    return _relative(f"adds at most {seconds:g} s", "seconds", lambda best: best + seconds)


def no_worse(figure: str = "test error", slack: float = 0.01) -> Target:
    text = f"{figure} within {slack:.0%} of the best"
    return _relative(text, figure, lambda best: best + slack * abs(best))


def at_most(figure: str, limit: float) -> Target:
    return Target(f"{figure} ≤ {limit:g}", figure, lambda peers: limit)


CERTIFIED = at_most("gap", GAP)
