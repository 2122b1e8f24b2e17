"""Works through images or matrices on several cores, with only a few in memory at a time."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from adpipe._utils.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_READERS = 8
_this_thread = threading.local()


def in_order(pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> Iterator[Result]:
    """``map``. Unlike an executor's own, it runs only a little ahead of its consumer, and cancels nothing."""
    ahead: deque[Future[Result]] = deque()
    for item in items:
        ahead.append(pool.submit(work, item))
        if len(ahead) >= at_once:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """``map`` in order. The threads stop with its consumer."""
    threads = threads or min(usable_cores(), _MAX_READERS)
    pool = ThreadPoolExecutor(threads)
    try:
        yield from in_order(pool, work, items, 2 * threads + 1)
    finally:
        pool.shutdown(cancel_futures=True)


def one_blas_thread() -> AbstractContextManager[object]:
    """On one scan's matrices, further threads only spin. The limit is process-wide, so only the main one sets it."""
    return _blas().limit(limits=1) if threading.current_thread() is threading.main_thread() else nullcontext()


@cache
def _blas() -> Any:
    """Looking through the loaded libraries takes as long as mapping thirty scans."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def all_at_once(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A thread an item. ``work`` must call ``stop_if_abandoned`` often, so that an error or Ctrl-C ends them all."""
    abandoned = threading.Event()
    with ThreadPoolExecutor(len(items), initializer=setattr, initargs=(_this_thread, "abandoned", abandoned)) as pool:
        try:
            return [future.result() for future in as_completed([pool.submit(work, item) for item in items])]
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError
