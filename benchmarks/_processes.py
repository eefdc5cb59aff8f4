"""Time, peak memory and resource caps for work in a fresh process. Linux only."""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from _protocols import cpu_seconds

_MOST_RUNS, _ENOUGH_SECONDS = 5, 4
#: Loaded once for all processes, and before any clock starts. torch's optimisers would load the last late.
_IMPORTS = ["_protocols", "sklearn.compose", "_scale_limits", "torch._dynamo"]


class Cost(NamedTuple):
    result: Any
    seconds: float
    extra_bytes: int


def in_fresh_process(function, *arguments):
    """``function(*arguments)``, in a process that has done nothing but import."""
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # the server does not inherit sys.path
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def measure(work):
    """The CPU time of ``work()``, the best of a few if it is quick, and how far it raises resident memory."""
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
    before = _memory("VmRSS")
    result, seconds = cpu_seconds(work)
    extra, times = _memory("VmHWM") - before, [seconds]
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(cpu_seconds(work)[1])
    return Cost(result, min(times), extra)


def cap(more_bytes, more_seconds):
    """From here on, this process cannot allocate more than that, and is ended if it computes for longer."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    limits = {
        resource.RLIMIT_DATA: _memory("VmData") + more_bytes,
        resource.RLIMIT_CPU: int(usage.ru_utime + usage.ru_stime) + more_seconds,
    }
    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))


def _memory(field):
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024
