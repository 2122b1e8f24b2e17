"""What a command tells its user while it works."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Imported on first use, so that a usage error is quick.
    from tqdm import tqdm

log = logging.getLogger("adpipe")
# Names the line on which a worker draws its bars.
BAR_LINE = "TQDM_POSITION"


def listed(names: Sequence[str], at_most: int = 12) -> str:
    return ", ".join(names[:at_most]) + (f" and {len(names) - at_most} more" if len(names) > at_most else "")


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table for the terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def progress_bar(description: str, items: Iterable[Any] | None = None, total: int | None = None) -> "tqdm[Any]":
    """Drawn only on a terminal, so that batch logs stay readable."""
    from tqdm import tqdm

    class Bar(tqdm):
        # The monitor is a thread that never ends, and no worker could be forked beside it.
        monitor_interval = 0

    line = int(os.environ.get(BAR_LINE, 0)) or None
    return Bar(items, desc=description, total=total, disable=None, leave=False, dynamic_ncols=True, position=line)


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        with suppress(BrokenPipeError):  # `adpipe ... | head` must not stop the work.
            tqdm.write(record.getMessage(), file=sys.stderr if record.levelno >= logging.WARNING else sys.stdout)


def print_messages() -> None:
    """Send ``log`` to the terminal. The command line calls this; Python callers configure logging as they like."""
    log.handlers = [_AboveBars()]
    log.setLevel(logging.INFO)
    log.propagate = False
