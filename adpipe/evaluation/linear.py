"""Ridge-penalised logistic regression whose penalty is chosen on inner folds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import entr, log_softmax

from adpipe._utils.arrays import Array, FloatArray, IntArray
from adpipe.evaluation.calibration import MIN_SPREAD, soft_targets
from adpipe.evaluation.logistic import solve
from adpipe.evaluation.splits import assign_parts

INNER_FOLDS = 5
# For features scaled to a mean squared norm of 1, and a loss summed over rows.
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
# Keeps the prior alike between folds; see MIN_SPREAD.
_PSEUDO_COUNT = 10
_BIAS_PENALTY = 1.0
# Twice the log-likelihood that held-out logits gain by chance alone in about one fit of twenty.
CHANCE_GAIN = 6.0


@dataclass(frozen=True)
class Linear:
    """Logits are ``features @ weights + bias``."""

    weights: FloatArray
    bias: FloatArray
    # Each training row's logits from the inner fold that left its group out.
    held_out: FloatArray


def unit_design(features: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Centred features in single precision with a mean squared norm of 1, and the mean and scale that made them so."""
    mean = features.mean(axis=0, dtype=float)
    design = np.subtract(features, mean, out=np.empty(features.shape, np.float32))
    design[:, np.ptp(features, axis=0) == 0] = 0
    scale = float(np.sqrt(np.einsum("ij,ij->i", design, design).mean())) or 1.0
    design /= scale
    return design, mean, scale


def fit_evidence(
    features: FloatArray,
    labels: IntArray,
    groups: Array,
    n_classes: int,
    seed: int,
    penalties: Sequence[float] | None = None,
) -> Linear:
    """Classes are weighted equally, so the logits hold the features' evidence and not the classes' sizes."""
    centred, mean, scale = unit_design(features)
    design = np.column_stack([centred, np.ones(len(labels), np.float32)])
    parts = assign_parts(labels, groups, [1.0] * INNER_FOLDS, seed)
    # The last fit leaves nothing out.
    used = parts[:, None] != np.append(np.arange(parts.max() + 1), -1)
    targets = np.eye(n_classes)[labels]
    counts = targets.T @ used
    row_weights = used * used.sum(axis=0) / n_classes / np.maximum(counts, 1)[labels]
    # With more features than rows, weaker penalties than these only cost time.
    penalties = penalties or (PENALTIES[:4] if design.shape[1] > len(design) else PENALTIES)
    weights, logits = solve(design, targets, row_weights, penalties)
    # An inner fit's own bias depends on which classes it is short of, so the last fit's stands in for all.
    held_out = (logits - logits.mean(axis=0))[np.arange(len(labels)), parts]
    held_out -= held_out.mean(axis=0)
    best = 0
    if len(penalties) > 1:
        best = int(np.argmin([_fit_scales([held_out[:, number]], labels)[1] for number in range(len(penalties))]))
    slopes = weights[:-1, best] / scale * np.any(centred, axis=0, keepdims=True).T
    return Linear(slopes, weights[-1, best] - mean @ slopes, held_out[:, best] + weights[-1, best])


def combine(blocks: Sequence[Linear], labels: IntArray, n_classes: int) -> Linear:
    """One calibrated model over the blocks' features side by side, each trusted as far as its inner folds earned.

    Fitted as one, a few telling clinical variables would drown among thousands of edges.
    """
    prior = log_prior(labels, n_classes)
    if not blocks:
        return Linear(np.zeros((0, n_classes)), prior, np.tile(prior, (len(labels), 1)))
    centres = np.stack([block.held_out.mean(axis=0) for block in blocks])
    centred = [block.held_out - centre for block, centre in zip(blocks, centres, strict=True)]
    scales = _fit_scales(centred, labels)[0]
    bias = prior + _fit_bias(np.tensordot(scales, centred, 1), labels) - scales @ centres
    scaled = list(zip(scales, blocks, strict=True))
    return Linear(
        weights=np.vstack([scale * block.weights for scale, block in scaled]),
        bias=bias + sum(scale * block.bias for scale, block in scaled),
        held_out=bias + sum(scale * block.held_out for scale, block in scaled),
    )


def has_evidence(block: Linear, labels: IntArray) -> bool:
    """Whether the inner folds' logits follow the labels by over a standard error.

    Where classes were matched on a variable, the class that is short of a value in training has it in the test fold.
    A fit to such a variable is wrong more often than chance, and its inner folds show that.
    """
    truth = np.eye(block.held_out.shape[1])[labels]
    agreement = ((block.held_out - block.held_out.mean(axis=0)) * (truth - truth.mean(axis=0))).sum(axis=1)
    return bool(block.weights.any() and agreement.sum() > np.linalg.norm(agreement - agreement.mean()))


def log_prior(labels: IntArray, n_classes: int) -> FloatArray:
    return log_softmax(np.log(np.maximum(np.bincount(labels, minlength=n_classes), _PSEUDO_COUNT) + _PSEUDO_COUNT))


def _fit_bias(centred: FloatArray, labels: IntArray) -> FloatArray:
    """What centred logits need added to be ratios of likelihoods, held near 0 unless many rows say otherwise.

    A fit's own bias will not do. The fewer rows a class has, the further new rows fall short of them, so a rare class
    would score lowest in just the folds that test it.
    """
    counts = np.bincount(labels, minlength=centred.shape[1])
    row_weights, truth = counts[counts > 0].min() / counts[labels], np.eye(len(counts))[labels]
    present = np.where(counts > 0, 0, -1e3)

    def loss(bias: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(centred + bias + present, axis=1)
        gradient = row_weights @ (np.exp(log_probabilities) - truth) + _BIAS_PENALTY * bias
        return _BIAS_PENALTY * bias @ bias / 2 - row_weights @ (truth * log_probabilities).sum(axis=1), gradient

    return scipy.optimize.minimize(loss, np.zeros(len(counts)), jac=True).x


def _fit_scales(centred: Sequence[FloatArray], labels: IntArray) -> tuple[FloatArray, float]:
    """The positive factor on each block's centred logits with the least log loss, and that loss."""
    n_rows, n_classes = centred[0].shape
    spreads = np.array([block.std() or 1.0 for block in centred])
    stacked = np.stack(centred, axis=-1) / spreads
    prior, targets = log_prior(labels, n_classes), soft_targets(labels, n_classes)

    def loss(values: FloatArray) -> tuple[float, FloatArray]:
        scales, bias = np.split(values, [len(centred)])
        log_probabilities = log_softmax(stacked @ scales + prior + bias, axis=1)
        residuals = np.exp(log_probabilities) - targets
        gradient = np.append(np.tensordot(residuals, stacked, 2), residuals.sum(axis=0))
        return -(targets * log_probabilities).sum() / n_rows, gradient / n_rows

    bounds = [(0.01, None)] * len(centred) + [(None, None)] * n_classes
    found = scipy.optimize.minimize(
        loss, np.append(np.ones(len(centred)), np.zeros(n_classes)), jac=True, bounds=bounds
    )
    # A fold that was sure of itself by luck would outrank the other folds when they are pooled.
    gain = 2 * n_rows * (entr(targets.mean(axis=0)).sum() - found.fun)
    scales = found.x[: len(centred)] * max(1 - CHANCE_GAIN / max(gain, CHANCE_GAIN), 1e-3)
    return scales * max(1, MIN_SPREAD / np.linalg.norm(scales)) / spreads, float(found.fun)
