"""Timing, and the rows of the one table."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from divsvc.threads import cores
from tests.support import ROOT

FOLDER = Path(os.environ.get("DIVSVC_BENCH_DIR", ROOT / "build" / "bench"))
MOVIELENS = os.environ.get("DIVSVC_MOVIELENS")


class Row(NamedTuple):
    job: str
    ours: str
    against: str
    theirs: str
    result: str
    target: str
    met: bool | None

    def __str__(self):
        return "| " + " | ".join([*self[:-1], {True: "yes", False: "**no**", None: ""}[self.met]]) + " |"


HEADER = "| Job | divsvc | Against | Theirs | Result | Target | Met |\n|---|--:|---|--:|--:|--:|---|"


def heading(text):
    return Row(f"**{text}**", "", "", "", "", "", None)


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def faster_or_slower(ours, theirs):
    return f"{times(theirs / ours)} faster" if ours <= theirs else f"{times(ours / theirs)} slower"


def faster(job, ours, peer, theirs, target=2, on_one_core=None):
    """Against a peer. Where divsvc uses every core and the peer one, `on_one_core` is divsvc's time on one."""
    result = faster_or_slower(ours, theirs)
    if on_one_core is not None and cores() > 1:
        result += f" on {cores()} cores against 1; {faster_or_slower(on_one_core, theirs)} on 1"
    if target is None:
        return Row(job, duration(ours), peer, duration(theirs), result, "", None)
    return Row(job, duration(ours), peer, duration(theirs), result, f"≥ {target}x", bool(theirs / ours >= target))


def within(job, ours, other, theirs, target=3):
    """Against a floor, or another job that gives the scale."""
    ratio = ours / theirs
    result = f"{times(ratio)} its time"
    return Row(job, duration(ours), other, duration(theirs), result, f"≤ {target}x", bool(ratio <= target))


def once(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def race(*calls, seconds=0.4):
    """Each call's best time. They take turns for about `seconds`, and at least twice, as the first warms up."""
    best = [float("inf")] * len(calls)
    started = time.perf_counter()
    rounds = 0
    while rounds < 2 or (time.perf_counter() - started < seconds and rounds < 50) or (rounds < 4 and sum(best) < 1):
        best = [min(old, once(call)) for old, call in zip(best, calls, strict=True)]
        rounds += 1
    return best


def apart(function, *arguments):
    """Run a function of `jobs` in a new process: its wall time with start-up, its peak GB, and what it returns."""
    code = f"""
import json, sys
from tests.benchmarks import jobs
result = jobs.{function}(*sys.argv[1:])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([peak * 1024 / 1e9, result]))
"""
    started = time.perf_counter()
    printed = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    return time.perf_counter() - started, *json.loads(printed.stdout)


def remove(path):
    Path(path).unlink(missing_ok=True)
    return path
