"""Writes docs/benchmarks.md and its chart from the stored results."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.job import Job
from benchmarks.result import Result
from benchmarks.runner import REPEAT_SECONDS, REPEATS
from benchmarks.targets import Reading

DOCS = Path(__file__).resolve().parent.parent / "docs"

Row = tuple[Job, Result]

METHOD = f"""\
## Method

- Each contender runs in its own process, on the same data, grid of `lam` and folds, and may use
  every core. Early exit along a path is off.
- The clock covers the public call from raw arrays, with checks and scaling. Imports, loading and
  compilation are left to a warm-up on tiny data, except in the start-up rows.
- A time is the best of up to {REPEATS} calls, repeated while they total under {REPEAT_SECONDS} s.
  `>` marks a contender stopped at the time limit. Times drift, so compare ratios.
- hoerl runs at its defaults, and so do the peers. Where a setting follows a peer's name, it was
  tightened in steps towards a gap of 1e-6, and the ratio is to the tightened run.
- `gap` is the duality gap over the loss of the intercept-only model, the largest along a path. It
  is recomputed from each contender's coefficients by code that shares nothing with hoerl.
- `peak MB` is the resident memory of a contender's largest process (for R, its main process).
  `added MB` is the growth since the warm-up, the data included.
"""


def duration(reading: Reading) -> str:
    if reading.error:
        return f"failed ({reading.error})"
    return f"{'> ' * reading.stopped}{_number(reading.figures['seconds'])} s"


def label(reading: Reading) -> str:
    return f"{reading.name} ({reading.setting})" if reading.setting else reading.name


def other_figures(reading: Reading) -> str:
    figures = reading.figures.items()
    return ", ".join(f"{name} {_number(value)}" for name, value in figures if name != "seconds")


def ratio(result: Result) -> str:
    if result.ratio is None or result.fastest_peer is None:
        return ""
    return f"{'> ' * result.fastest_peer.stopped}{_number(result.ratio)}x"


def verdict(job: Job, result: Result) -> str:
    outcomes = {target.text: target.met(result.hoerl, result.peers) for target in job.targets}
    if missed := [text for text, met in outcomes.items() if met is False]:
        return "missed: " + "; ".join(missed)
    return "no peer to compare with" if None in outcomes.values() else "met"


def write(areas: dict[str, list[Job]]) -> None:
    found = {
        area: [(job, result) for job in jobs if (result := Result.load(job.name))]
        for area, jobs in areas.items()
    }
    rows = [row for area in found.values() for row in area]
    met = sum(verdict(*row) == "met" for row in rows)
    parts = [
        "# Benchmarks",
        "`python -m benchmarks` measures these jobs and writes this page. "
        f"{met} of the {len(rows)} measured jobs meet all their targets. "
        "The ratio is the fastest peer's time over hoerl's.",
    ]
    DOCS.mkdir(exist_ok=True)
    if compared := [(job, result) for job, result in rows if result.ratio]:
        _chart(compared, DOCS / "benchmarks.svg")
        parts.append("![The ratio to the fastest peer, by job](benchmarks.svg)")
    for area, own in found.items():
        if own:
            parts += [f"## {area.replace('_', ' ').capitalize()}", _summary(own)]
    measured = {job.name for job, _ in rows}
    if missing := [job for jobs in areas.values() for job in jobs if job.name not in measured]:
        parts += ["## Not measured", "\n".join(f"- `{j.name}`: {j.title}" for j in missing)]
    parts.append(METHOD.rstrip())
    if rows:
        parts += ["## Hardware and versions", _setting(rows), "## Every reading", _readings(rows)]
    (DOCS / "benchmarks.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def _summary(rows: Sequence[Row]) -> str:
    def cells(job: Job, result: Result) -> list[str]:
        peer, outcome = result.fastest_peer, verdict(job, result)
        return [
            job.title,
            duration(result.hoerl),
            f"{label(peer)}: {duration(peer)}" if peer else "",
            ratio(result) + ("" if result.side_by_side else " (not side by side)"),
            "; ".join(target.text for target in job.targets),
            outcome if outcome == "met" else f"**{outcome}**",
        ]

    header = ["Job", "hoerl", "Fastest peer", "Ratio", "Target", "Result"]
    return _table(header, (cells(*row) for row in rows))


def _readings(rows: Sequence[Row]) -> str:
    lines = [
        [f"`{job.name}`" * (one is result.hoerl), label(one), duration(one), other_figures(one)]
        for job, result in rows
        for one in (result.hoerl, *result.peers)
    ]
    return _table(["Job", "Contender", "Time", "Memory and quality"], lines)


def _setting(rows: Sequence[Row]) -> str:
    machines = sorted({f"- {result.machine}; measured on {result.date}." for _, result in rows})
    versions = sorted({" ".join(pair) for _, result in rows for pair in result.versions.items()})
    return "\n".join([*machines, f"- Installed: {', '.join(versions)}."])


def _chart(rows: Sequence[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.2 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for met, colour, legend in [(True, "#2b6cb0", "targets met"), (False, "#dd6b20", "not met")]:
        own = {i: r for i, (job, r) in enumerate(rows) if (verdict(job, r) == "met") is met}
        if own:
            widths = [result.ratio - 1 for result in own.values()]
            bars = axes.barh(list(own), widths, left=1, color=colour, label=legend)
            axes.bar_label(bars, [ratio(result) for result in own.values()], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [job.name for job, _ in rows], fontsize=8)
    axes.set(xscale="log", xlabel="fastest peer's time / hoerl's", ylim=(len(rows) - 0.4, -0.6))
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    # Text stays text and ids are fixed, so that the file is small and changes only with the data.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hoerl"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
