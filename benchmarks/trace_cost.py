#!/usr/bin/python3
"""Prints what `mprun --trace` adds to a rank's time, for each event that it records.

An event is the start or the end of a call, a send, or a receive. The time includes handing events
to mprun, and with a rank on every core also mprun's own work during the job.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]


def nanoseconds(build: Path, ranks: int, messages: int, *flags: str) -> float:
    mprun, program = build / "launcher/mprun", build / "benchmarks/trace_cost"
    command = [str(word) for word in (mprun, *flags, "-n", ranks, program, messages)]
    return max(map(float, subprocess.check_output(command).split()))


def events_in(trace: Path) -> int:
    with trace.open() as lines:
        return sum(line.startswith(('{"ph":"B"', '{"ph":"E"', '{"ph":"X"')) for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--messages", type=int, default=200_000, help="of all ranks, in one run")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.json"
        for ranks in options.ranks:
            job = (options.build, ranks, options.messages // ranks)
            added = [
                nanoseconds(*job, "--trace", str(trace)) - nanoseconds(*job)
                for _ in range(options.rounds)
            ]
            events = events_in(trace) // ranks
            print(f"-n {ranks}: {median(added) / events:.1f} ns an event, {events} events a rank")


if __name__ == "__main__":
    main()
