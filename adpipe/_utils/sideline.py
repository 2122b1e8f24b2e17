"""Uses a spare core for a slow import, such as torch's or the drawing libraries', or for a part of a page.

Where there is no fork or no core for it, the work is done in this process, when it is asked for.
"""

import gc
import importlib
import multiprocessing
import os
import pickle
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from adpipe._utils.machine import usable_cores
from adpipe._utils.processes import can_fork, end_with_parent, mark_as_fresh

Result = TypeVar("Result")


def on_the_sideline(
    function: str, *modules: str, warm_up: str | None = None
) -> AbstractContextManager[Callable[..., Any]]:
    """``module:function``, to be called once, in a fork that imports it meanwhile.

    ``modules`` are further ones that it will need, and ``warm_up`` names a function that fills its caches.
    """

    def prepare() -> None:
        # An import leaves little garbage, and much to search.
        gc.disable()
        for module in (*modules, function.partition(":")[0]):
            importlib.import_module(module)
        if warm_up:
            pkgutil.resolve_name(warm_up)()
        gc.freeze()
        gc.enable()
        mark_as_fresh()

    return _in_a_fork(lambda *arguments: pkgutil.resolve_name(function)(*arguments), prepare)


def meanwhile(work: Callable[[], Result]) -> AbstractContextManager[Callable[..., Result]]:
    """Starts ``work`` in a fork, and gives the function that waits for its result."""
    return _in_a_fork(work, None)


@contextmanager
def _in_a_fork(function: Callable[..., Result], prepare: Callable[[], None] | None) -> Iterator[Callable[..., Result]]:
    """With ``prepare``, the fork does that and waits for the arguments. Without, there are none to wait for."""
    if not can_fork() or usable_cores() < 2:
        yield function
        return
    ours, theirs = socket.socketpair()
    fork = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, os.getpid(), function, prepare))
    fork.start()
    theirs.close()

    def there(*arguments: Any) -> Result:
        try:
            _send(ours, arguments)
            result, trace = _receive(ours)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            # Whatever stopped the fork will be raised here too, with its own message and traceback.
            return function(*arguments)
        if trace:
            raise result from ChildProcessError(trace)
        return result

    try:
        yield there
    finally:
        fork.kill()
        fork.join()
        ours.close()


def _serve(
    parent_end: socket.socket, parent: int, function: Callable[..., Any], prepare: Callable[[], None] | None
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent(parent)
    try:
        arguments = ()
        if prepare:
            prepare()
            arguments = _receive(parent_end)
        try:
            answer: tuple[Any, str | None] = function(*arguments), None
        except Exception as error:
            answer = error, traceback.format_exc()
        _send(parent_end, answer)
    finally:
        os._exit(0)


def _send(end: socket.socket, message: object) -> None:
    """This protocol writes arrays as they lie, where multiprocessing's pipes would copy them several times."""
    # Two processes write one log, which must stay in order.
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    with end.makefile("wb") as stream:
        pickle.dump(message, stream, protocol=5)


def _receive(end: socket.socket) -> Any:
    with end.makefile("rb") as stream:
        return pickle.load(stream)
