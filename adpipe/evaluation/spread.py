"""Runs independent jobs, such as folds, side by side: a process for each GPU, or for each share of the CPU's cores.

A small network keeps separate cores busier than it can keep threads.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from adpipe._utils.errors import AdpipeError
from adpipe._utils.machine import usable_cores
from adpipe._utils.processes import can_fork, process_pool
from adpipe._utils.progress import BAR_LINE

Job = TypeVar("Job")
Result = TypeVar("Result")
# Each worker holds a copy of the data, and perhaps torch.
_MAX_CPU_WORKERS = 8
_inherited: "WeakValueDictionary[int, _Inherited[Any]]" = WeakValueDictionary()


class _Inherited(Generic[Job]):
    """Unpickles as the job itself in a later fork, which has it already. A job's data can be hundreds of megabytes."""

    def __init__(self, job: Job) -> None:
        self.job, _inherited[id(self)] = job, self

    def __reduce__(self) -> tuple[Callable[[int], Any], tuple[int]]:
        return _inherited_job, (id(self),)


def _inherited_job(key: int) -> Any:
    return _inherited[key].job


def spread(
    function: Callable[[Job, str], Result],
    jobs: Sequence[Job],
    devices: Sequence[str],
    n_workers: int | None = None,
    modules: Iterable[str] = (),
) -> Iterator[Result]:
    """``function(job, device)`` for each job, in the order that they finish.

    One worker means this process. ``modules`` are what the jobs will import.
    """
    n_threads = usable_threads()
    default = _cpu_workers(n_threads, len(jobs)) if devices[0] == "cpu" else len(devices)
    n_workers = min(n_workers or default, len(jobs))
    if n_workers <= 1:
        yield from (function(job, devices[0]) for job in jobs)
        return
    share = max(n_threads // n_workers, 1)
    sent: list[Job | _Inherited[Job]] = list(jobs)
    if devices[0] == "cpu":
        if can_fork():
            sent = [_Inherited(job) for job in jobs]
        pools = [process_pool(n_workers, share, modules)]
    else:
        # A process that has used a GPU keeps memory on it, so each stays with one.
        pools = [process_pool(1, share) for _ in range(n_workers)]
    waiting, idle = sent[::-1], list(range(n_workers))
    running: dict[Future[Result], int] = {}
    try:
        while waiting or running:
            while waiting and idle:
                number = idle.pop()
                pool, device = pools[number % len(pools)], devices[number % len(devices)]
                running[pool.submit(_on_line, number, function, waiting.pop(), device)] = number
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                idle.append(running.pop(future))
                yield future.result()
    except BrokenExecutor:
        raise AdpipeError(
            "A training process was killed, perhaps for lack of memory. Run the same command with --jobs 1 to resume."
        ) from None
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def usable_threads() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(limit)) if limit.isdecimal() and int(limit) else usable_cores()


def _cpu_workers(n_cores: int, n_jobs: int) -> int:
    """Jobs that would be left over for a last round, with cores idle, share the first round instead."""
    return min(n_cores + n_jobs % n_cores, _MAX_CPU_WORKERS)


def _on_line(line: int, function: Callable[[Job, str], Result], job: Job, device: str) -> Result:
    os.environ[BAR_LINE] = str(line)
    return function(job, device)
