"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("CATENGINE_SHARED", Path(__file__).parents[2] / "shared"))


def seconds(work, repeats=5):
    """The best of several runs, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def command(*arguments):
    """The seconds and the peak GiB of one `catengine` command (Linux)."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "catengine", *map(str, arguments)], **quiet)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"catengine {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def row(what, ours, peer="", ratio=None):
    print(f"| {what} | {ours} | {peer} | {'' if ratio is None else f'{ratio:.3g}×'} |", flush=True)


def command_row(what, *arguments):
    took, memory = command(*arguments)
    row(what, f"{took:.1f} s, {memory:.2f} GiB")
