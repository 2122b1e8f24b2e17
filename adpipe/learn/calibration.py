"""Temperature scaling (Guo et al. 2017): probabilities that mean what they say, with the same predicted class."""

import numpy as np
from scipy.special import log_softmax, softmax

from adpipe.arrays import FloatArray, IntArray

_TEMPERATURES = np.geomspace(0.01, 100, 185)


def probabilities(logits: FloatArray, temperature: float = 1.0) -> FloatArray:
    return softmax(np.asarray(logits, float) / temperature, axis=1)


def log_loss(logits: FloatArray, labels: IntArray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean())


def fit_temperature(logits: FloatArray, labels: IntArray) -> float:
    """The divisor of ``logits`` with the least log loss. They must be of rows that the model was not trained on.

    Targets are softened as in Platt scaling, so that a few rows without a mistake do not give certainty.
    """
    n_rows, n_classes = logits.shape
    targets = (n_rows * np.eye(n_classes)[labels] + 1) / (n_rows + n_classes)
    losses = [-(targets * log_softmax(logits / temperature, axis=1)).sum() for temperature in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)])


def calibration_error(labels: IntArray, predicted: FloatArray, n_bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins of confidence, from class probabilities."""
    confidence = predicted.max(axis=1)
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - (predicted.argmax(axis=1) == labels))).sum() / len(labels))
