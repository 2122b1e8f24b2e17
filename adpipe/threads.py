"""Works through images or matrices on several cores, with only a few in memory at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from adpipe.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_READERS = 8


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """``map`` in order. Unlike an executor's, it runs only a little ahead of its consumer, and stops with it."""
    threads = threads or min(usable_cores(), _MAX_READERS)
    pool = ThreadPoolExecutor(threads)
    ahead: deque[Future[Result]] = deque()
    try:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
