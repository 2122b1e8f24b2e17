"""Long-lived worker processes and their scratch folder. One that dies or hangs costs only its own task."""

import gc
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pebble
import psutil
from filelock import Timeout

from adpipe import files

_SCRATCH_PREFIX = "adpipe-scratch-"


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [-(-int(quota) // int(period)) for quota, period in _group_limits("cpu.max")]
    return min([cores, *quotas])


def usable_memory_bytes() -> int:
    return min([psutil.virtual_memory().available, *(int(limit) for (limit,) in _group_limits("memory.max"))])


def _group_limits(name: str) -> Iterator[list[str]]:
    """Limits that Docker or Slurm set, on this process's control group or one above it."""
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for group in (own, *own.parents):
            path = Path("/sys/fs/cgroup") / group / name
            if path.exists() and (fields := path.read_text().split())[0] != "max":
                yield fields


@contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Path]:
    """A fresh folder. Those that killed runs left behind are removed first; a live run holds the lock on its own."""
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{_SCRATCH_PREFIX}{os.uname().nodename}-"
    for marker in parent.glob(f"{prefix}*/started"):
        with suppress(Timeout, OSError), files.lock(marker.with_name("lock"), timeout_s=0):
            shutil.rmtree(marker.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        with files.lock(folder / "lock"):
            (folder / "started").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _start_worker(parent_pid: int, scratch: Path) -> None:
    from threadpoolctl import threadpool_limits

    # One thread each: scans scale better than their parts do, and sums keep their order.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threadpool_limits(1)
    # Imports and header reading make many objects and no cycles; the default would sweep them over and over.
    gc.set_threshold(200_000)
    tempfile.tempdir = os.environ["TMPDIR"] = str(scratch)

    def leave_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        for child in psutil.Process().children():
            child.kill()
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


class Workers:
    def __init__(self, count: int, scratch: Path) -> None:
        self.count, self.scratch = count, scratch
        self._pool: pebble.ProcessPool | None = None

    def submit(self, function: Callable[..., Any], *arguments: object, timeout_s: float | None = None) -> Future[Any]:
        if self._pool is None or not self._pool.active:
            self.close()
            # Forking spares users' scripts the `if __name__ == "__main__"` guard; macOS cannot fork safely.
            context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
            self._pool = pebble.ProcessPool(self.count, 0, _start_worker, [os.getpid(), self.scratch], context)
        return self._pool.schedule(function, list(arguments), timeout=timeout_s)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.stop()
            self._pool.join()
            self._pool = None
