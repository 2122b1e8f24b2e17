"""Numbers: the one logit is the predicted value, fitted by least squares."""

from dataclasses import dataclass

import numpy as np
import scipy

from adpipe._utils.arrays import Array, FloatArray
from adpipe.evaluation.bootstrap import Bootstrapped, quadratic_kappa, weighted_mean
from adpipe.evaluation.outcomes.one_output import OneOutput

# What a ridge's equations may leave over, as a share of the labels' spread.
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Numbers(OneOutput):
    """``steps`` are the values in order, if they are so few as to be stages."""

    kind = "number"
    headline = ("mae", "r2", "r")
    linear_model = "ridge regression"
    guess = "mean"
    penalties = (100, 30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 0.003)

    steps: FloatArray | None = None

    @property
    def unit(self) -> float:
        return float(self.labels.std()) or 1.0

    @property
    def least_spread(self) -> float:
        # With nothing to find, this costs as much R² as one more parameter would.
        return 1 / np.sqrt(len(self.labels))

    def residuals(self, weights: FloatArray | None = None) -> FloatArray:
        return (self.labels - np.average(self.labels, weights=weights))[:, None] / self.unit

    def solve(self, rotated: FloatArray, curvatures: FloatArray, penalties: FloatArray) -> FloatArray:
        return (rotated.T @ (self.labels - self.labels.mean()))[:, None] / (curvatures[:, None] + penalties)

    def axes(self, gram: FloatArray, least_penalty: float) -> tuple[FloatArray, FloatArray]:
        """Within the few directions that ``gram`` leads to from the labels (Lanczos), which hold every ridge fit."""
        basis, direction = np.empty(gram.shape), self.residuals()[:, 0]
        diagonal: list[float] = []
        beside: list[float] = []
        length, pivot, left_over = float(np.linalg.norm(direction)), np.inf, 1.0
        if not length:
            return np.zeros(1), direction[:, None]
        while left_over > _TOLERANCE and len(diagonal) < len(gram):
            basis[len(diagonal)] = last = direction / length
            direction = (gram @ last.astype(gram.dtype)).astype(float)
            diagonal.append(float(direction @ last))
            pivot, known = diagonal[-1] + least_penalty - length**2 / pivot, basis[: len(diagonal)]
            # Once is not enough to keep them at right angles.
            for _ in range(2):
                direction -= known @ direction @ known
            beside.append(length := float(np.linalg.norm(direction)))
            left_over *= length / abs(pivot)
        curvatures, mixtures = scipy.linalg.eigh_tridiagonal(diagonal, beside[:-1])
        return curvatures, known.T @ mixtures

    def profile_loss(self, logits: FloatArray) -> tuple[FloatArray, FloatArray]:
        errors = (logits - logits.mean(axis=0)) / self.unit - self.residuals()
        variance = np.square(errors).mean(axis=0) + 1e-6
        return len(errors) * np.log(variance) / 2, errors / variance / self.unit

    def intercept(self, logits: FloatArray) -> float:
        return float(self.labels.mean() - logits.mean())

    def goals(self, offsets: FloatArray) -> Array:
        return (self.labels / self.unit).astype(np.float32)

    def row_losses(self, logits: FloatArray, goals: Array) -> FloatArray:
        return np.square(logits[:, 0] - goals) / 2

    def score(
        self, logits: FloatArray, groups: Array, cross_validated: bool = False, row_weights: FloatArray | None = None
    ) -> Bootstrapped:
        errors = logits[:, 0] - self.labels
        true, predicted = self.labels - self.labels.mean(), logits[:, 0] - logits.mean()

        def covariance(first: FloatArray, second: FloatArray, weights: FloatArray) -> FloatArray:
            means = weighted_mean(first, weights) * weighted_mean(second, weights)
            return weighted_mean(first * second, weights) - means

        def scoring(weights: FloatArray) -> dict[str, FloatArray]:
            squared, variance = weighted_mean(errors**2, weights), covariance(true, true, weights)
            variance[variance <= 1e-12 * self.unit**2] = np.nan
            r = covariance(true, predicted, weights) / np.sqrt(variance * covariance(predicted, predicted, weights))
            scores = {
                "mae": weighted_mean(np.abs(errors), weights),
                "rmse": np.sqrt(squared),
                "r2": 1 - squared / variance,
                # One value for all tells nobody apart.
                "r": r if np.ptp(predicted) > 1e-9 * self.unit else 0 * variance,
            }
            if self.steps is not None:
                nearest = (
                    np.abs(values[:, None] - self.steps).argmin(axis=1) for values in (self.labels, logits[:, 0])
                )
                scores["weighted_kappa"] = quadratic_kappa(next(nearest), next(nearest), weights)
            return scores

        return Bootstrapped(scoring, groups, cross_validated, row_weights)

    def calibration_error(self, logits: FloatArray) -> None:
        return None

    def label_columns(self) -> dict[str, Array]:
        return {"label": self.labels}

    def predicted_columns(self, logits: FloatArray) -> dict[str, Array]:
        return {"predicted": logits[:, 0]}
