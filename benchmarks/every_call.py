"""The CPU time and the peak memory of every public call, at four sizes, beside its nearest peer.

It writes the two tables of docs/benchmarks/every_call.rst. It needs Linux with glibc.
"""

import argparse
import ctypes
import gc
import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from _calls import SUITES
from _protocols import cpu_seconds, print_table
from threadpoolctl import threadpool_limits

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks"
SMALL, USUAL, LARGE, WIDE = SIZES = ["500 rows", "Usual", "Ten times", "768 columns"]
#: A quick call is repeated until either limit is reached, and its least time counts.
MAX_RUNS = 20
ENOUGH_SECONDS = 0.3
#: A peer that takes longer than this at the usual size is not run at ten times that.
MAX_PEER_SECONDS = 1.5
#: A new process starts with its parent's peak memory, so a small one starts it and reports its cost.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], capture_output=True, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of_function(work):
    """The least CPU time of ``work()``, and how far its first run raises the resident memory."""
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = _megabytes("VmRSS")
    times = [cpu_seconds(work)[1]]
    added = _megabytes("VmHWM") - before
    while len(times) < MAX_RUNS and sum(times) < ENOUGH_SECONDS:
        times.append(cpu_seconds(work)[1])
    return Cost(min(times), max(added, 0))


def cost_of_process(arguments):
    """The CPU time and the peak memory of Python with those arguments."""
    output = subprocess.check_output([sys.executable, "-c", LAUNCHER, *arguments])
    seconds, kilobytes = map(float, output.split())
    return Cost(seconds, kilobytes / 1024)


def _megabytes(field):
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024


def measure(work, *, warm_up):
    if not callable(work):
        return cost_of_process(work)
    if warm_up:  # so that no import is timed
        work()
    return cost_of_function(work)


def run_suite(suite):
    """Each call's name, its peer's, the size, and the costs of both. The peer's may be None."""
    slow_peers = set()
    shapes = {
        SMALL: (500, False),
        USUAL: (suite.usual_rows, False),
        LARGE: (10 * suite.usual_rows, False),
        WIDE: (suite.wide_rows, True),
    }
    for size, (n_rows, is_wide) in shapes.items():
        for call in suite.calls(n_rows, is_wide):
            ours = measure(call.ours, warm_up=size == SMALL)
            theirs = None
            if call.theirs is not None and not (size == LARGE and call.peer in slow_peers):
                theirs = measure(call.theirs, warm_up=size == SMALL)
                if size == USUAL and theirs.seconds > MAX_PEER_SECONDS:
                    slow_peers.add(call.peer)
            yield call.name, call.peer, size, ours, theirs


def format_time(ours, theirs):
    ratio = "" if theirs is None else f" ({_two_digits(ours.seconds / theirs.seconds)})"
    return _two_digits(ours.seconds) + ratio


def format_memory(ours, theirs):
    return " / ".join(f"{cost.megabytes:.0f}" for cost in (ours, theirs) if cost is not None)


def _two_digits(value):
    return f"{float(f'{value:.2g}'):f}".rstrip("0").rstrip(".")


def tabulated(results, format_costs):
    rows = {}
    for name, peer, size, ours, theirs in results:
        row = rows.setdefault(name, {"Call": name, "Peer": peer} | dict.fromkeys(SIZES, ""))
        row[size] = format_costs(ours, theirs)
    return list(rows.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"print only these, and write no file: any of {', '.join(SUITES)}"
    )
    names = parser.parse_args().names
    if unknown := set(names) - set(SUITES):
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")  # for the command
    gc.freeze()  # or some calls would pay for a sweep over the objects of every library that is loaded here
    results = []
    for name in names or SUITES:
        print(f"Running {name}", file=sys.stderr, flush=True)
        results += run_suite(SUITES[name])

    for title, file, format_costs in [
        ("CPU seconds, and their ratio to the peer's", "every_call_time.csv", format_time),
        ("Peak memory in MiB, ours / the peer's", "every_call_memory.csv", format_memory),
    ]:
        rows = tabulated(results, format_costs)
        print_table(title, rows)
        if not names:
            pd.DataFrame(rows).to_csv(DOCS / file, index=False)


if __name__ == "__main__":
    main()
