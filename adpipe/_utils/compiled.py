"""The one way that adpipe compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
# NaN and infinity keep their meaning; only the order of sums is free.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy", "nogil": True}


def kernel(function: Function, signature: str | None = None) -> Function:
    try:
        return cast(Function, numba.njit(signature, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # A read-only installation and no home folder: nowhere to keep the machine code.
        return cast(Function, numba.njit(signature, **_OPTIONS)(function))


def kernel_for(signature: str) -> Callable[[Function], Function]:
    """For these arguments alone, and loaded on import, so that forked workers inherit it."""
    return lambda function: kernel(function, signature)
