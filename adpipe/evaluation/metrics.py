"""Scores of class probabilities, with intervals from resampling whole groups (people, wells)."""

from collections.abc import Iterator
from functools import lru_cache

import msgspec
import numpy as np
import scipy

from adpipe._utils.arrays import Array, BoolArray, FloatArray, IntArray
from adpipe.evaluation.limits import Limits, auc_limits, binomial_limits, few_groups_stretch

CHANCE_AUC = 0.5
# The scores that verdicts go by. An evaluation's is the first that it has.
CHANCE = {"concordance": 0.5, "r": 0.0, "auc": CHANCE_AUC}
# Two groups in different folds each help to train the other's model. With nothing to find, that doubles the variance.
SHARED_TRAINING = 2.0
N_RESAMPLES = 2000
_RESAMPLES_AT_ONCE = 250
SCORE_TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "auc": "AUC",
}


class Estimate(msgspec.Struct, frozen=True):
    """A value and its 95 % interval; ``None`` where it is undefined, as AUC is with one class."""

    value: float | None
    low: float | None
    high: float | None

    def text(self, sign: str = "") -> str:
        """``0.712 (0.671 to 0.750)``; pass ``"+"`` for a difference."""
        if self.value is None:
            return "n/a"
        interval = "" if self.low is None else f" ({self.low:{sign}z.3f} to {self.high:{sign}z.3f})"
        return f"{self.value:{sign}z.3f}{interval}"


class Evaluation(msgspec.Struct, kw_only=True):
    """Precision, recall, F1 and one-against-rest AUC are means over the classes that occur in the labels.

    A number or a time to an event has no ``per_class`` and no ``confusion``.
    """

    n_samples: int
    n_groups: int
    scores: dict[str, Estimate]
    per_class: dict[str, dict[str, Estimate]] = {}
    # Rows are true classes and columns predicted ones.
    confusion: list[list[int]] = []

    @property
    def main_score(self) -> str:
        return next(name for name in CHANCE if name in self.scores)

    @property
    def beats_chance(self) -> bool:
        low = self.scores[self.main_score].low
        return low is not None and low > CHANCE[self.main_score]

    @property
    def only_prediction(self) -> str | None:
        """The class that was predicted for every row, if there is one."""
        predicted = [name for number, name in enumerate(self.per_class) if any(row[number] for row in self.confusion)]
        return predicted[0] if len(predicted) == 1 and self.n_samples > 1 else None


def point_scores(labels: IntArray, probabilities: FloatArray) -> dict[str, float]:
    """The scores in ``SCORE_TITLES`` with no interval; NaN where undefined."""
    overall, _ = _weighted_scores(labels, probabilities, np.ones((1, len(labels))))
    return {name: float(values[0]) for name, values in overall.items()}


class Resampled:
    """One model's scores on the sample and on its resamples, which are the same for every model of that sample.

    ``cross_validated`` says that each tested group also helped to train the other groups' models.
    """

    def __init__(
        self,
        labels: IntArray,
        probabilities: FloatArray,
        groups: Array,
        cross_validated: bool = False,
        row_weights: FloatArray | None = None,
    ) -> None:
        self._labels, self._predicted, self._groups = labels, probabilities.argmax(axis=1), groups
        self._is_constant = not np.ptp(probabilities, axis=0).any()
        self._inflation = SHARED_TRAINING if cross_validated else 1.0
        self._overall, self._per_class = _resampled_scores(labels, probabilities, groups, row_weights)
        self._class_sizes = np.array([self._n_groups(labels == number) for number in range(probabilities.shape[1])])

    def evaluation(self, classes: list[str]) -> Evaluation:
        confusion = np.zeros((len(classes),) * 2, int)
        np.add.at(confusion, (self._labels, self._predicted), 1)
        exact = [self._small_sample_limits(number) for number in range(len(classes))]
        per_class = {
            label: {
                name: self._estimate(values[:, number], exact[number][name]) for name, values in self._per_class.items()
            }
            for number, label in enumerate(classes)
        }
        n_groups = len(np.unique(self._groups))
        limits = {"accuracy": binomial_limits(self._overall["accuracy"][0], n_groups)}
        for name, values in self._per_class.items():
            limits[name] = _limits_of_mean(values[0], np.array([of_class[name] for of_class in exact]))
        limits["balanced_accuracy"] = limits["recall"]
        if np.count_nonzero(self._class_sizes) == 2:
            # The two classes' AUCs are one and the same.
            limits["auc"] = exact[self._labels[0]]["auc"]
        return Evaluation(
            n_samples=len(self._labels),
            n_groups=n_groups,
            scores={name: self._estimate(values, limits[name]) for name, values in self._overall.items()},
            per_class=per_class,
            confusion=confusion.tolist(),
        )

    def minus(self, other: "Resampled") -> dict[str, Estimate]:
        """Each score less the other model's, resample by resample. A lead in AUC counts only from chance up."""
        stretch = np.sqrt(self._inflation) * few_groups_stretch(self._class_sizes[self._class_sizes > 0])
        differences = {}
        for name in self._overall:
            first, second = (_stretched(one._overall[name], stretch).clip(0, 1) for one in (self, other))
            if name == "auc":
                second = np.maximum(second, np.minimum(first, CHANCE_AUC))
            differences[name] = percentiles(first - second)
        return differences

    def _n_groups(self, rows: BoolArray) -> int:
        return len(np.unique(self._groups[rows]))

    def _small_sample_limits(self, number: int) -> dict[str, Limits]:
        """One class's limits from its count of groups alone. Resampling two people who are both right finds no flaw."""
        value = {name: values[0, number] for name, values in self._per_class.items()}
        if self._is_constant:
            return {name: (found, found) for name, found in value.items()}
        true, predicted = self._labels == number, self._predicted == number
        overlap = binomial_limits(value["f1"] / (2 - value["f1"]), self._n_groups(true | predicted))
        return {
            "precision": binomial_limits(value["precision"], self._n_groups(predicted)),
            "recall": binomial_limits(value["recall"], self._n_groups(true)),
            "f1": (2 * overlap[0] / (1 + overlap[0]), 2 * overlap[1] / (1 + overlap[1])),
            "auc": auc_limits(value["auc"], self._n_groups(true), self._n_groups(~true), self._inflation),
        }

    def _estimate(self, values: FloatArray, at_least: Limits) -> Estimate:
        found = percentiles(_stretched(values, np.sqrt(self._inflation)).clip(0, 1))
        if found.low is None or found.high is None:
            return found
        return Estimate(found.value, float(min(found.low, at_least[0])), float(max(found.high, at_least[1])))


def evaluate(
    labels: IntArray, probabilities: FloatArray, groups: Array, classes: list[str], cross_validated: bool = False
) -> Evaluation:
    return Resampled(labels, probabilities, groups, cross_validated).evaluation(classes)


def _stretched(values: FloatArray, factor: float) -> FloatArray:
    """``values[0]`` is the sample's own score and the rest are resamples."""
    return values[0] + factor * (values - values[0])


def percentiles(values: FloatArray) -> Estimate:
    if np.isnan(values[0]):
        return Estimate(None, None, None)
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return Estimate(float(values[0]), float(low), float(high))


def _limits_of_mean(values: FloatArray, limits: FloatArray) -> Limits:
    """How far the mean over classes moves when the least certain class goes to its limit."""
    present = ~np.isnan(values)
    if not present.any():
        return np.nan, np.nan
    moves = (limits[present] - values[present, None]) / present.sum()
    return values[present].mean() + moves[:, 0].min(), values[present].mean() + moves[:, 1].max()


_Scores = dict[str, FloatArray]


def resampling_weights(groups: Array, row_weights: FloatArray | None = None) -> Iterator[FloatArray]:
    """``(resamples, rows)`` counts times ``row_weights``, a block at a time. The very first is the sample itself."""
    group_of_row = np.unique(groups, return_inverse=True)[1]
    each = np.ones(len(groups)) if row_weights is None else row_weights
    yield each[None]
    for counts in _times_drawn(int(group_of_row.max()) + 1):
        yield counts[group_of_row].T * each


@lru_cache(maxsize=1)
def _times_drawn(n_groups: int) -> list[Array]:
    """Blocks of ``(groups, resamples)``. A fixed seed gives every model the same resamples, which pairs them."""
    random, blocks = np.random.default_rng(0), []
    starts = n_groups * np.arange(_RESAMPLES_AT_ONCE)[:, None]
    for _ in range(N_RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = starts + random.integers(n_groups, size=(_RESAMPLES_AT_ONCE, n_groups))
        counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        blocks.append(np.ascontiguousarray(counts.T, np.uint8))
    return blocks


def _resampled_scores(
    labels: IntArray, probabilities: FloatArray, groups: Array, row_weights: FloatArray | None
) -> tuple[_Scores, _Scores]:
    parts = [_weighted_scores(labels, probabilities, weights) for weights in resampling_weights(groups, row_weights)]
    overall, per_class = (
        {name: np.concatenate([part[name] for part in side]) for name in side[0]} for side in zip(*parts, strict=True)
    )
    return overall, per_class


def _weighted_scores(labels: IntArray, probabilities: FloatArray, weights: FloatArray) -> tuple[_Scores, _Scores]:
    """Overall ``(resamples,)`` and per-class ``(resamples, classes)`` scores from ``(resamples, rows)`` weights."""
    one_hot = np.eye(probabilities.shape[1])
    truth, predicted = one_hot[labels], one_hot[probabilities.argmax(axis=1)]
    hits, n_true, n_predicted = weights @ (truth * predicted), weights @ truth, weights @ predicted
    with np.errstate(invalid="ignore", divide="ignore"):
        aucs = [weighted_auc(labels == column, scores, weights) for column, scores in enumerate(probabilities.T)]
        per_class = {
            "precision": np.where(n_true > 0, hits / np.where(n_predicted > 0, n_predicted, 1), np.nan),
            "recall": hits / n_true,
            "f1": np.where(n_true > 0, 2 * hits / (n_true + n_predicted), np.nan),
            "auc": np.stack(aucs, axis=1),
        }
        macro = {name: np.nansum(part, axis=1) / (~np.isnan(part)).sum(axis=1) for name, part in per_class.items()}
    return {"accuracy": hits.sum(axis=1) / n_true.sum(axis=1), "balanced_accuracy": macro["recall"], **macro}, per_class


def weighted_auc(positive: Array, scores: FloatArray, weights: FloatArray) -> FloatArray:
    """The weighted chance that a positive row outscores a negative one, with ties counted as half."""
    levels = np.unique(scores[positive])
    under, up_to = (np.searchsorted(levels, scores, side) for side in ("left", "right"))
    # The negatives between and at the positives' scores, by turns; and then the positives at each.
    n_bins = 2 * len(levels) + 1
    bins = np.where(positive, n_bins + under, under + up_to)
    shape = n_bins + len(levels), len(scores)
    sums = scipy.sparse.csc_array((np.ones(len(scores)), bins, np.arange(len(scores) + 1)), shape) @ weights.T
    between, tied, positives = sums[:n_bins:2], sums[1:n_bins:2], sums[n_bins:]
    beaten = (between[:-1] + tied).cumsum(axis=0) - tied / 2
    return np.einsum("ij,ij->j", positives, beaten) / (positives.sum(axis=0) * sums[:n_bins].sum(axis=0))
