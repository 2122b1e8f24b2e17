"""Wall time and peak memory of whole processes."""

import os
import pkgutil
import subprocess
import sys
import time
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    peak_gb: float


def run_together(commands: list[list[object]], environment: dict[str, str] | None = None) -> Timing:
    """Until the last one ends. The peak is that of the largest single process, workers included."""
    start = time.perf_counter()
    running = [
        subprocess.Popen(list(map(str, command)), env=os.environ | (environment or {}), stdout=subprocess.DEVNULL)
        for command in commands
    ]
    ended = [os.wait4(process.pid, 0) for process in running]
    seconds = time.perf_counter() - start
    if any(status for _, status, _ in ended):
        raise SystemExit(f"A command failed: {commands}")
    return Timing(seconds, max(usage.ru_maxrss for _, _, usage in ended) * 1024 / 1e9)


def time_python(title: str, *arguments: object) -> None:
    seconds, peak_gb = run_together([[sys.executable, *arguments]])
    print(f"== {title:<44}{seconds:8.1f} s{peak_gb:6.1f} GB", flush=True)


def time_call(name: str, *arguments: object, **options: object) -> None:
    """``module:function``, as in a notebook, where the imports are already paid for."""
    function = pkgutil.resolve_name(name)
    title, start = name.partition(":")[2], time.perf_counter()
    function(*arguments, **options)
    print(f"== {f'  {title}() in Python':<44}{time.perf_counter() - start:8.1f} s", flush=True)
