"""Worker processes that end with their parent. Unlike multiprocessing's, loky's do not run the user's script again."""

import ctypes
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from adpipe._utils.errors import AdpipeError
from adpipe._utils.machine import thread_limits, usable_cores
from adpipe._utils.threads import in_order

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting a worker takes as long as reading about this many scans.
SCANS_PER_WORKER = 200
_MAX_WORKERS = 8
_SCANS_AT_ONCE = 25
# From glibc's malloc.h
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_fresh_processes: set[int] = set()


def end_with_parent(parent: int, clean_up: Callable[[], None] = lambda: None) -> None:
    """An orphan would go on writing into a folder whose work is being resumed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        clean_up()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def mark_as_fresh() -> None:
    """For a fork that has imported torch and the like, but has run none of it."""
    _fresh_processes.add(os.getpid())


def can_fork() -> bool:
    """A fork starts at once, with its parent's imports. It may hang if threads, OpenMP or CUDA have been started."""
    is_fresh = threading.active_count() == 1 and not {"torch", "sklearn"} & sys.modules.keys()
    is_fresh |= os.getpid() in _fresh_processes
    # A worker of the user's own pool may have no children.
    return sys.platform == "linux" and is_fresh and not multiprocessing.current_process().daemon


def process_pool(n_workers: int, n_threads: int = 1, modules: Iterable[str] = ()) -> Any:
    """``modules`` are what the work will import. Forked workers share one import of them."""
    from joblib.externals.loky import ProcessPoolExecutor

    # loky replaces a worker that has grown by 300 MB, as one does that meets a larger model. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    context = None
    if can_fork():
        context = multiprocessing.get_context("fork")
        for module in modules:
            importlib.import_module(module)
    return ProcessPoolExecutor(
        n_workers,
        context=context,
        initializer=_start_worker,
        initargs=(os.getpid(), n_threads),
        env=thread_limits(n_threads),
    )


def _start_worker(parent: int, n_threads: int) -> None:
    from threadpoolctl import threadpool_limits
    from tqdm import tqdm

    # loky collects garbage after a worker's first job, and a fork would copy every page that this looks at.
    gc.freeze()
    # A fork's libraries have read the environment already.
    os.environ.update(thread_limits(n_threads))
    threadpool_limits(n_threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(n_threads)
    if sys.platform == "linux":
        # Otherwise glibc hands each step's arrays back to the kernel, and the next step faults them in again.
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**29)
    # tqdm's own lock is a semaphore, which a killed worker would leak with a warning.
    tqdm.set_lock(threading.RLock())
    # Ctrl-C reaches the whole process group, and is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(parent)


def for_each_scan(work: Callable[[Item], Result], scans: Sequence[Item]) -> Iterator[Result]:
    """``map`` in order, over several processes if there are enough scans. For short work that holds the GIL."""
    from threadpoolctl import threadpool_limits

    n_workers = min(usable_cores(), len(scans) // SCANS_PER_WORKER, _MAX_WORKERS)
    if n_workers < 2:
        # On one scan's matrices, further BLAS threads only spin.
        with threadpool_limits(1):
            yield from map(work, scans)
        return
    pool = process_pool(n_workers)
    try:
        chunks = (scans[start : start + _SCANS_AT_ONCE] for start in range(0, len(scans), _SCANS_AT_ONCE))
        # loky fails to kill its workers if more is waiting than its queue holds, or if any of it was cancelled.
        yield from chain.from_iterable(in_order(pool, partial(_each, work), chunks, 2 * n_workers))
    except BrokenExecutor:
        raise AdpipeError("A worker process was killed, perhaps for lack of memory. Run the command again.") from None
    finally:
        pool.shutdown(kill_workers=True)


def _each(work: Callable[[Item], Result], scans: Sequence[Item]) -> list[Result]:
    return [work(scan) for scan in scans]
