"""Linear fits for the outcomes that a model answers with one number: a value, or a log hazard."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy

from adpipe._utils.arrays import Array, BoolArray, FloatArray, IntArray
from adpipe.evaluation.linear import CHANCE_GAIN, INNER_FOLDS, Linear, unit_design
from adpipe.evaluation.outcomes.base import Outcome
from adpipe.evaluation.splits import assign_parts

_MOST_BANDS = 10
_LEAST_SCALE = 1e-3


class OneOutput(Outcome):
    # From the strongest, for features scaled to a mean squared norm of 1 and a loss summed over rows.
    penalties: ClassVar[tuple[float, ...]]

    @abstractmethod
    def solve(self, rotated: FloatArray, curvatures: FloatArray, penalties: FloatArray) -> FloatArray:
        """``(axes, penalties)`` coefficients of centred, orthogonal columns whose squared norms are ``curvatures``."""

    @abstractmethod
    def profile_loss(self, logits: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The negative log-likelihood of each column of ``(rows, fits)`` at its best intercept, and the gradient."""

    @abstractmethod
    def intercept(self, logits: FloatArray) -> float:
        """What ``(rows, 1)`` logits need added."""

    @property
    @abstractmethod
    def least_spread(self) -> float:
        """In ``unit``. A fold's intercept is lowest when its test rows' labels are highest, so unless logits vary more
        between rows than intercepts do between folds, pooled folds score under chance."""

    @property
    def prior(self) -> FloatArray:
        return np.array([self.intercept(np.zeros((len(self.labels), 1)))])

    def strata(self, groups: Array) -> IntArray:
        """Bands of equal size, by each group's mean."""
        means = pd.Series(self.residuals()[:, 0]).groupby(groups).mean()
        n_bands = np.clip(len(means) // INNER_FOLDS, 2, _MOST_BANDS)
        bands = np.searchsorted(np.quantile(means, np.arange(1, n_bands) / n_bands), means.loc[groups])
        return np.unique(bands, return_inverse=True)[1]

    def fit_block(
        self,
        features: FloatArray,
        groups: Array,
        seed: int,
        penalties: Sequence[float] | None,
        batches: IntArray | None,
    ) -> Linear:
        design, mean, scale = unit_design(features)
        tried = np.array(penalties or self.penalties)
        parts = assign_parts(self.strata(groups), groups, [1.0] * INNER_FOLDS, seed)
        held_out = np.zeros((len(design), len(tried)))
        # With more features than rows, their inner products are all that a fit needs.
        gram = design @ design.T if design.shape[1] > len(design) else None
        for known in (parts != part for part in np.unique(parts)):
            if known.sum() < 2:
                continue
            inner, weaker = self.take(known), tried * known.mean()
            if gram is None:
                rows = _centred_on(known, design, batches)
                held_out[~known] = rows[~known] @ inner._weights(rows[known], weaker)
            else:
                rows = _centred_on(known, _centred_on(known, gram, batches)[known].T, batches)
                held_out[~known] = rows[~known] @ inner._row_weights(rows[known], weaker)
        held_out -= held_out.mean(axis=0)
        best = self._best_column(held_out) if len(tried) > 1 else 0
        if gram is None:
            weights = self._weights(design, tried[[best]]) / scale
        else:
            weights = design.T @ self._row_weights(gram, tried[[best]]) / scale
        return Linear(weights, -mean @ weights, held_out[:, [best]])

    def _weights(self, design: FloatArray, penalties: FloatArray) -> FloatArray:
        """``(features, penalties)``, solved in the principal axes of the centred ``design``."""
        curvatures, vectors = _beyond_rounding(*scipy.linalg.eigh(design.T @ design, driver="evd"))
        if not len(curvatures):
            return np.zeros((design.shape[1], len(penalties)))
        return vectors @ self.solve(design @ vectors, curvatures, penalties)

    def _row_weights(self, gram: FloatArray, penalties: FloatArray) -> FloatArray:
        """``(rows, penalties)``: the weights as sums of the centred rows whose inner products are ``gram``."""
        curvatures, vectors = _beyond_rounding(*self.axes(gram, penalties.min()))
        if not len(curvatures):
            return np.zeros((len(gram), len(penalties)))
        return vectors / np.sqrt(curvatures) @ self.solve(vectors * np.sqrt(curvatures), curvatures, penalties)

    def axes(self, gram: FloatArray, least_penalty: float) -> tuple[FloatArray, FloatArray]:
        """Eigenvalues and eigenvectors, as far as ``solve`` needs them."""
        return scipy.linalg.eigh(gram, driver="evd")

    def _best_column(self, held_out: FloatArray) -> int:
        """Each is judged at its best scale, since ``combine`` will find that."""
        columns = self._standardised(held_out)

        def loss(scales: FloatArray) -> tuple[float, FloatArray]:
            losses, gradient = self.profile_loss(columns * scales)
            return losses.sum() / len(columns), (gradient * columns).mean(axis=0)

        n_columns = columns.shape[1]
        scales = scipy.optimize.minimize(loss, np.full(n_columns, 0.5), jac=True, bounds=[(0, None)] * n_columns).x
        return int(self.profile_loss(columns * scales)[0].round(6).argmin())

    def combine(self, blocks: Sequence[Linear]) -> Linear:
        held_out = np.hstack([np.empty((len(self.labels), 0)), *(block.held_out for block in blocks)])
        centres, varies = held_out.mean(axis=0), np.ptp(held_out, axis=0) > 1e-9 * self.unit
        scales = np.zeros(len(blocks))
        if varies.any():
            scales[varies] = self._scales((held_out - centres)[:, varies])
        blend = (held_out - centres) @ scales[:, None]
        intercept, scaled = self.intercept(blend), list(zip(scales, blocks, strict=True))
        return Linear(
            weights=np.vstack([np.empty((0, 1)), *(scale * block.weights for scale, block in scaled)]),
            bias=np.array([intercept - scales @ centres]) + sum(scale * block.bias for scale, block in scaled),
            held_out=intercept + blend,
        )

    def _scales(self, centred: FloatArray) -> FloatArray:
        """The positive factor on each column with the greatest likelihood, less what chance would earn."""
        columns = self._standardised(centred)

        def loss(scales: FloatArray) -> tuple[float, FloatArray]:
            losses, gradient = self.profile_loss(columns @ scales[:, None])
            return losses[0] / len(columns), (gradient * columns).mean(axis=0)

        start = np.full(columns.shape[1], 0.5 / columns.shape[1])
        found = scipy.optimize.minimize(loss, start, jac=True, bounds=[(_LEAST_SCALE, None)] * len(start))
        gain = 2 * len(columns) * (loss(0 * start)[0] - found.fun)
        scales = found.x * max(1 - CHANCE_GAIN / max(gain, CHANCE_GAIN), _LEAST_SCALE)
        scales *= max(1, self.least_spread * self.unit / ((columns @ scales).std() or 1))
        return scales * self.unit / centred.std(axis=0)

    def _standardised(self, columns: FloatArray) -> FloatArray:
        spreads = columns.std(axis=0)
        return columns * self.unit / np.where(spreads > 0, spreads, 1)

    def has_evidence(self, block: Linear) -> bool:
        agreement = ((block.held_out - block.held_out.mean()) * self.residuals())[:, 0]
        return bool(block.weights.any() and agreement.sum() > np.linalg.norm(agreement - agreement.mean()))

    def rescaling(self, offsets: FloatArray, outputs: FloatArray, goals: Array) -> tuple[float, FloatArray]:
        """A unit Gaussian prior holds the two near 1 and 0, so that a handful of rows changes little."""

        def loss(values: FloatArray) -> float:
            scale, bias = values
            return self.row_losses(offsets + scale * outputs + bias, goals).sum() + ((scale - 1) ** 2 + bias**2) / 2

        least = self.least_spread / max(outputs.std(), self.least_spread)
        scale, bias = scipy.optimize.minimize(loss, np.array([1.0, 0.0]), bounds=[(least, None), (None, None)]).x
        return float(scale), np.array([bias])


def _beyond_rounding(curvatures: FloatArray, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    kept = curvatures > max(1e-6 * curvatures[-1], 1e-9)
    return curvatures[kept].astype(float), vectors[:, kept].astype(float)


def _centred_on(known: BoolArray, design: FloatArray, batches: IntArray | None) -> FloatArray:
    """A row that helped to centre its batch is minus the sum of the others, so its batch's labels would show in it."""
    rows = design.copy()
    if batches is not None:
        for batch in np.unique(batches[known & (batches >= 0)]):
            rows[batches == batch] -= rows[known & (batches == batch)].mean(axis=0)
    return rows - rows[known].mean(axis=0)
