"""Many ridge-penalised logistic regressions on one design, solved together by conjugate gradients.

A step for all of them is one or two large matrix products, which is many times faster than fitting them one by one.
Arrays are ``(problems, classes, rows or coordinates)`` in single precision, so that a softmax runs along memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from adpipe._utils.arrays import FloatArray

_MAX_ITERATIONS = 300
# The distance to the optimum that is left, as a share of the coefficients' length.
_TOLERANCE = 0.005
# A step that moves no logit this far is following rounding errors.
_LEAST_MOVE = 1e-5
_LEADING_AXES = 32


class _Vector(NamedTuple):
    """Coefficients, with their logits and with what gives their inner product with others' ``values``."""

    values: FloatArray
    logits: FloatArray
    dual: FloatArray


class _FewFeatures:
    """Coefficients on the principal axes, along which the loss curves about as much as the data spread."""

    def __init__(self, design: FloatArray, weights: FloatArray) -> None:
        # SciPy stays in single precision, where NumPy would take twice as long.
        spreads, axes = scipy.linalg.eigh(design.T * weights @ design, driver="evd")
        kept = spreads > 1e-6 * spreads[-1]
        self.spreads, self.basis = spreads[kept], axes.T[kept]
        self.rotated = self.basis @ design.T

    def gradient(self, residuals: FloatArray, pull: FloatArray) -> tuple[FloatArray, FloatArray]:
        gradient = _product(residuals, self.rotated.T) + pull
        return gradient, gradient

    def newton_step(self, gradient: FloatArray, _dual: FloatArray, curvatures: FloatArray) -> _Vector:
        step = gradient / curvatures
        return _Vector(step, _product(step, self.rotated), step)


class _ManyFeatures:
    """Coefficients as sums of the rows. All the principal axes would take longer than the fit, and a few will do."""

    def __init__(self, design: FloatArray, weights: FloatArray) -> None:
        self.basis, self.gram = design, design @ design.T
        tried = np.random.default_rng(0).standard_normal((len(design), _LEADING_AXES), np.float32)
        for _ in range(2):
            tried = np.linalg.qr(weights[:, None] * (self.gram @ tried))[0]
        logits = self.gram @ tried
        lengths, mixtures = np.linalg.eigh(tried.T.astype(float) @ logits)
        kept = lengths > 1e-5 * lengths[-1]
        unit = mixtures[:, kept] / np.sqrt(lengths[kept])
        spreads, rotation = np.linalg.eigh((logits @ unit).T * weights @ (logits @ unit))
        self.spreads = spreads.astype(np.float32)
        self.axes, self.logits = ((part @ unit @ rotation).T.astype(np.float32) for part in (tried, logits))

    def gradient(self, residuals: FloatArray, pull: FloatArray) -> tuple[FloatArray, FloatArray]:
        gradient = residuals + pull
        return gradient, _product(gradient, self.gram)

    def newton_step(self, gradient: FloatArray, dual: FloatArray, curvatures: FloatArray) -> _Vector:
        """Every other axis is taken to curve as the least of the leading ones does."""
        excess = _product(gradient, self.logits.T) * (curvatures[..., :1] / curvatures - 1)
        logits = dual + _product(excess, self.logits)
        return _Vector(gradient + _product(excess, self.axes), logits, logits)


def solve(
    design: FloatArray, targets: FloatArray, row_weights: FloatArray, penalties: Sequence[float]
) -> tuple[FloatArray, FloatArray]:
    """Minimise ``sum(weight * cross-entropy) + penalty * |w|² / 2`` for each column of weights and each penalty.

    Returns the last column's coefficients ``(features, penalties, classes)`` and every fit's logits
    ``(rows, fits, penalties, classes)``.
    """
    n_fits, row_weights = row_weights.shape[1], row_weights.astype(np.float32)
    space = (_ManyFeatures if design.shape[1] > len(design) else _FewFeatures)(design, row_weights.max(axis=1))
    weight = row_weights.T.repeat(len(penalties), axis=0)[:, None]
    penalty = np.tile(np.asarray(penalties, np.float32), n_fits)[:, None, None]
    values, logits = _descend(space, np.ascontiguousarray(targets.T, np.float32), weight, penalty)
    coefficients = _product(values[-len(penalties) :], space.basis)
    logits = logits.reshape(n_fits, len(penalties), *logits.shape[1:])
    return np.moveaxis(coefficients, -1, 0).astype(float), np.moveaxis(logits, -1, 0).astype(float)


def _descend(
    space: _FewFeatures | _ManyFeatures, truth: FloatArray, weight: FloatArray, penalty: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Every problem's coefficients and logits. Those that have settled drop out."""
    values = np.zeros((len(weight), len(truth), len(space.basis)), np.float32)
    logits = np.zeros((len(weight), *truth.shape), np.float32)
    unsolved = np.arange(len(weight))
    here = direction = _Vector(values.copy(), logits.copy(), values.copy())
    last_gradient, last_gain = values.copy(), np.ones_like(penalty)
    for _ in range(_MAX_ITERATIONS):
        # With a few variables, the time goes to calls and not to sums, so SciPy's softmax is not used.
        shares = np.exp(here.logits - here.logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        gradient, dual = space.gradient(weight * (shares - truth), penalty * here.values)
        # The distance to the optimum is at most the gradient's length over the penalty.
        is_far = _dot(gradient, dual) > (_TOLERANCE * penalty) ** 2 * _dot(here.values, here.dual) + 1e-10
        step = space.newton_step(gradient, dual, space.spreads / len(truth) + penalty)
        gain = _dot(gradient, step.dual)
        # Polak and Ribière's share of the last direction
        kept = np.maximum(gain - _dot(last_gradient, step.dual), 0) / np.maximum(last_gain, 1e-30)
        direction = _moved(step, direction, kept)
        length, move = _line_search(direction, _dot(gradient, direction.dual), shares, weight, penalty)
        here, last_gradient, last_gain = _moved(here, direction, -length * is_far), gradient, gain
        values[unsolved], logits[unsolved] = here.values, here.logits
        going = (is_far & (move > _LEAST_MOVE)).ravel()
        if not going.any():
            break
        if not going.all():
            here, direction = (_Vector(*(part[going] for part in vector)) for vector in (here, direction))
            unsolved, weight, penalty = unsolved[going], weight[going], penalty[going]
            last_gradient, last_gain = last_gradient[going], last_gain[going]
    return values, logits


def _line_search(
    direction: _Vector, slope: FloatArray, shares: FloatArray, weight: FloatArray, penalty: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """How far to go, and how far that moves any logit from another.

    Newton's step, shortened so that the loss surely falls: its curvature grows at most e-fold for a logit's move of 1.
    """
    change = direction.logits - (shares * direction.logits).sum(axis=1, keepdims=True)
    curvature = _dot(weight * shares * change, change) + penalty * _dot(direction.values, direction.dual)
    reach = np.maximum(np.ptp(direction.logits, axis=1, keepdims=True).max(axis=2, keepdims=True), 1e-30)
    move = np.log1p(reach * np.abs(slope) / np.maximum(curvature, 1e-30))
    return np.sign(slope) * move / reach, move


def _moved(start: _Vector, direction: _Vector, amount: FloatArray) -> _Vector:
    return _Vector(*(first + amount * second for first, second in zip(start, direction, strict=True)))


def _product(values: FloatArray, matrix: FloatArray) -> FloatArray:
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


def _dot(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.einsum("pci,pci->p", first, second)[:, None, None]
