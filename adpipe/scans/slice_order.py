"""Slice orders by name."""

import numpy as np

from adpipe.arrays import FloatArray


def order_times_s(order: str, n_slices: int, tr_s: float) -> FloatArray:
    """Evenly spaced times for slices numbered from 1 at the bottom of the head."""
    slices = np.arange(n_slices)[:: -1 if order.endswith("descending") else 1]
    if order.startswith(("odd", "even")):
        first = int(order.startswith("even"))
        slices = np.concatenate([slices[first::2], slices[1 - first :: 2]])
    return np.argsort(slices) * tr_s / n_slices
