"""Where training runs. A device is ``cpu`` or ``cuda:N``, and torch is imported only if there may be a GPU."""

import ctypes
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from adpipe._utils.errors import AdpipeError
from adpipe._utils.progress import log

if TYPE_CHECKING:
    import torch

# Starting CUDA and loading its kernels takes several seconds.
_WORTH_A_GPU_S = 10.0


def check_device(choice: str) -> None:
    """Refuses at once a device that was named and will not work."""
    choose_devices(choice, cpu_seconds=0)


def choose_devices(choice: str = "auto", cpu_seconds: float = math.inf) -> list[str]:
    """``auto`` is every GPU on which a kernel runs, or else the CPU; also ``cpu``, ``cuda`` and ``cuda:N``.

    ``cpu_seconds`` is how long the CPU would take. ``auto`` leaves it a job that is too short to repay a GPU.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", choice):
        raise AdpipeError(f"There is no device '{choice}'. Choose auto, cpu, cuda or cuda:N.")
    if choice == "cpu" or (choice == "auto" and cpu_seconds < _WORTH_A_GPU_S):
        return ["cpu"]
    gpus = _gpus()
    faults = {gpu: _fault(gpu) for gpu in gpus if choice in ("auto", "cuda", gpu)}
    working = [gpu for gpu, fault in faults.items() if fault is None]
    failing = "; ".join(f"{gpu} cannot run this build of torch ({fault})" for gpu, fault in faults.items() if fault)
    if choice != "auto" and not faults:
        raise AdpipeError(f"There is no device '{choice}'. Choose from: {', '.join(['auto', 'cpu', *gpus])}.")
    if choice != "auto" and not working:
        raise AdpipeError(f"{failing}. Install a torch made for this card and driver, or pass --device cpu.")
    if failing:
        log.warning(f"Using {', '.join(working) or 'the CPU'}, since {failing}.")
    return working or ["cpu"]


@contextmanager
def using(name: str) -> Iterator["torch.device"]:
    """Make ``name`` torch's current device, with kernels that give the same result each time."""
    import torch

    device = torch.device(name)
    if device.type != "cuda":
        yield device
        return
    with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        yield device


@contextmanager
def one_thread_per_operation() -> Iterator[int]:
    """Gives the number of torch's threads, for the caller to spend on whole inputs instead."""
    import torch

    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield cores
    finally:
        torch.set_num_threads(cores)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's driver, whose cards torch also calls cuda.
    return True


def _gpus() -> list[str]:
    if not _has_driver():
        return []
    import torch

    return [f"cuda:{number}" for number in range(torch.cuda.device_count())]


@cache
def _fault(gpu: str) -> str | None:
    """Why no kernel runs there. torch counts a card that it has no kernels for, or whose driver is too old."""
    import torch

    try:
        torch.ones(2, device=gpu).add(1).sum().item()
    except RuntimeError as error:
        return str(error).strip().splitlines()[0]
    return None
