"""Multi-head attention for a CPU, a head at a time.

A head's matrices are too small for torch's products to reach their speed. Here its weights never leave the cache, and
the backward pass computes them again. They are held as ``(attended token, attending token)``, so that a softmax runs
down the columns, several at once.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adpipe._utils.arrays import FloatArray
from adpipe._utils.compiled import kernel, kernel_for
from adpipe._utils.simd import LANES, exp2, full, load, maximum, store

# Weights under two to this power would be subnormal in the products, which is slow.
_LEAST_EXPONENT = -64.0


@kernel_for("(f4[:, :], f4[:, :], f4[:, :])")
def _multiply(out: FloatArray, a: FloatArray, b: FloatArray) -> None:
    """``out[:] = a @ b``, eight rows at a time. The rows of ``out`` and ``b`` must be contiguous."""
    # At the end, the last row stands in for those that are lacking.
    last = len(out) - 1
    for r0 in range(0, len(out), 8):
        r1, r2, r3, r4 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last), min(r0 + 4, last)
        r5, r6, r7 = min(r0 + 5, last), min(r0 + 6, last), min(r0 + 7, last)
        for column in range(0, out.shape[1], LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full(0)
            for k in range(len(b)):
                row = load(b, k, column)
                s0, s1 = s0 + full(a[r0, k]) * row, s1 + full(a[r1, k]) * row
                s2, s3 = s2 + full(a[r2, k]) * row, s3 + full(a[r3, k]) * row
                s4, s5 = s4 + full(a[r4, k]) * row, s5 + full(a[r5, k]) * row
                s6, s7 = s6 + full(a[r6, k]) * row, s7 + full(a[r7, k]) * row
            store(out, r0, column, s0)
            store(out, r1, column, s1)
            store(out, r2, column, s2)
            store(out, r3, column, s3)
            store(out, r4, column, s4)
            store(out, r5, column, s5)
            store(out, r6, column, s6)
            store(out, r7, column, s7)


@kernel
def _multiply_transposed(out: FloatArray, a: FloatArray, b: FloatArray, spare: FloatArray) -> None:
    """``out[:] = a @ b.T``."""
    for row in range(len(b)):
        for column in range(b.shape[1]):
            spare[column, row] = b[row, column]
    _multiply(out, a, spare)


@kernel
def _weights(out: FloatArray, queries: FloatArray, keys: FloatArray, spare: FloatArray) -> None:
    _multiply_transposed(out, keys, queries, spare)
    scale = full(math.log2(math.e) / math.sqrt(keys.shape[1]))
    for column in range(0, out.shape[1], LANES):
        highest, total = full(-np.inf), full(0)
        for row in range(len(out)):
            highest = maximum(highest, load(out, row, column))
        for row in range(len(out)):
            weight = exp2(maximum(full(_LEAST_EXPONENT), (load(out, row, column) - highest) * scale))
            store(out, row, column, weight)
            total = total + weight
        share = full(1) / total
        for row in range(len(out)):
            store(out, row, column, load(out, row, column) * share)


@kernel
def _through_softmax(gradient: FloatArray, weights: FloatArray, scale: float) -> None:
    for column in range(0, weights.shape[1], LANES):
        mean = full(0)
        for row in range(len(weights)):
            mean = mean + load(weights, row, column) * load(gradient, row, column)
        for row in range(len(weights)):
            centred = load(gradient, row, column) - mean
            store(gradient, row, column, load(weights, row, column) * centred * full(scale))


@kernel
def _scratch(n_rows: int, n_tokens: int) -> FloatArray:
    return np.zeros((n_rows, (n_tokens + LANES - 1) // LANES * LANES), np.float32)


@kernel_for("(f4[:, :, :, :, ::1], f4[:, :, :, ::1])")
def _forward(parts: FloatArray, out: FloatArray) -> None:
    n_scans, n_tokens, n_heads, width = out.shape
    weights, spare = _scratch(n_tokens, n_tokens), _scratch(width, n_tokens)
    for scan in range(n_scans):
        for head in range(n_heads):
            _weights(weights, parts[scan, :, 0, head], parts[scan, :, 1, head], spare)
            _multiply(out[scan, :, head], weights.T, parts[scan, :, 2, head])


@kernel_for("(f4[:, :, :, :, ::1], f4[:, :, :, ::1], f4[:, :, :, :, ::1])")
def _backward(parts: FloatArray, d_out: FloatArray, d_parts: FloatArray) -> None:
    n_scans, n_tokens, n_heads, width = d_out.shape
    weights, d_scores, spare = _scratch(n_tokens, n_tokens), _scratch(n_tokens, n_tokens), _scratch(width, n_tokens)
    for scan in range(n_scans):
        for head in range(n_heads):
            queries, keys, values = parts[scan, :, 0, head], parts[scan, :, 1, head], parts[scan, :, 2, head]
            _weights(weights, queries, keys, spare)
            _multiply(d_parts[scan, :, 2, head], weights, d_out[scan, :, head])
            _multiply_transposed(d_scores, values, d_out[scan, :, head], spare)
            _through_softmax(d_scores, weights, 1 / math.sqrt(width))
            _multiply(d_parts[scan, :, 0, head], d_scores.T, keys)
            _multiply(d_parts[scan, :, 1, head], d_scores, queries)


class FusedAttention(torch.autograd.Function):
    """Queries, keys and values ``(batch, tokens, 3, heads, width)`` to ``(batch, tokens, heads, width)``."""

    @staticmethod
    def forward(ctx: Any, parts: Tensor) -> Tensor:
        ctx.parts, out = parts.detach().contiguous().numpy(), parts.new_empty(parts[:, :, 0].shape)
        _forward(ctx.parts, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Tensor:
        d_parts = d_out.new_empty(ctx.parts.shape)
        _backward(ctx.parts, d_out.contiguous().numpy(), d_parts.numpy())
        return d_parts
