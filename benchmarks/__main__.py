"""Time hoerl beside its peers, store the results and write docs/benchmarks.md."""

import argparse
import sys
from fnmatch import fnmatch

from benchmarks import environments, jobs, page, runner
from benchmarks.job import Job
from benchmarks.result import Result
from benchmarks.targets import Reading


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help="a name, a pattern or an area; by default, all")
    add("--only", choices=["hoerl", "peers"], help="time one side; take the other from the results")
    add("--no-record", action="store_true", help="print the results and write nothing")
    add("--tiny", action="store_true", help="check the code on tiny data; implies --no-record")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="list the jobs and stop")
    instead("--install", action="store_true", help="install every peer and stop")
    instead("--page", action="store_true", help="write the page from the stored results and stop")
    return parser


def select(areas: dict[str, list[Job]], patterns: list[str]) -> list[Job]:
    chosen = {}
    for pattern in patterns or ["*"]:
        named = [job for own in areas.values() for job in own if fnmatch(job.name, pattern)]
        if not (matches := named + areas.get(pattern, [])):
            parser().error(f"no job or area matches {pattern!r}; see --list")
        chosen |= {job.name: job for job in matches}
    return list(chosen.values())


def run(job: Job, only: str | None, tiny: bool) -> tuple[Result, list[Reading]]:
    """The job's result, completed from the stored one if `only` is set, and the new readings."""
    sides = {"hoerl": [job.hoerl], "peers": list(job.peers)}
    contenders = sides[only] if only else [job.hoerl, *job.peers]
    stored = Result.load(job.name) if only and not tiny else None
    kept = stored or Result(Reading("hoerl", error="not run"), [], {})
    versions = dict(kept.versions) if only else {}
    for environment in sorted({contender.environment for contender in contenders}):
        if environment != "hoerl":
            environments.install(environment)
        versions |= environments.versions(environment)
    readings = []
    for reading in runner.measure(job, contenders, tiny):
        line = f"  {page.label(reading):34} {page.duration(reading):>10}"
        print(line, page.other_figures(reading), sep="   ", flush=True)
        readings.append(reading)
    hoerl = kept.hoerl if only == "peers" else readings[0]
    peers = kept.peers if only == "hoerl" else [r for r in readings if r is not hoerl]
    return Result(hoerl, peers, versions, side_by_side=not (only and job.peers)), readings


def main() -> int:
    options = parser().parse_args()
    areas = jobs.by_area()
    chosen = select(areas, options.jobs)
    failed = False
    if options.list:
        print("\n".join(f"{job.name:30} {job.title}" for job in chosen))
    elif options.install:
        for environment in environments.PACKAGES:
            environments.install(environment)
    elif options.page:
        page.write(areas)
    else:
        for job in chosen:
            print(f"{job.name}: {job.title}", flush=True)
            result, readings = run(job, options.only, options.tiny)
            failed |= any(reading.error for reading in readings)
            if not options.tiny:
                print("  =>", page.ratio(result), page.verdict(job, result), flush=True)
            if not (options.tiny or options.no_record):
                result.save(job.name)
                page.write(areas)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
