"""Builds, trains and applies a network."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from adpipe._utils.arrays import Array, FloatArray
from adpipe.connectome.features.sites import SiteEffects
from adpipe.connectome.models.augmentation import plan_swaps
from adpipe.connectome.models.networks.layers import fuse
from adpipe.connectome.models.registry import MODELS, Shape
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation.outcomes import Outcome
from adpipe.evaluation.outcomes.events import GREATEST_LOGIT
from adpipe.evaluation.splits import Fold, hold_out
from adpipe.imaging.connectivity import square
from adpipe.nn import loop
from adpipe.nn.adamw import AdamW

VALIDATION_SHARE = 0.2
TRUST_LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
_SCANS_AT_ONCE = 64


def start_network(shape: Shape, settings: TrainSettings, edges: SiteEffects, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    network = MODELS[settings.model].build(shape, settings)
    # A network may want to know the edges' original centre and scale, or to load pretrained weights.
    if start := getattr(network, "start", None):
        start(square(edges.mean_), float(edges.spread_))
    return network


@torch.no_grad()
def apply(network: nn.Module, matrices: FloatArray, clinical: FloatArray) -> FloatArray:
    """Logits in evaluation mode, a few scans at a time."""
    device = next(network.eval().parameters()).device
    batches = zip(*(torch.from_numpy(array).split(_SCANS_AT_ONCE) for array in (matrices, clinical)), strict=True)
    return np.concatenate([network(some.to(device), rows.to(device)).cpu().double().numpy() for some, rows in batches])


@torch.no_grad()
def received_attention(network: nn.Module, matrices: FloatArray) -> FloatArray | None:
    """``(scans, regions)`` from the last layer, over heads and attending regions."""
    if (attention := getattr(network, "attention", None)) is None:
        return None
    device, parts = next(network.eval().parameters()).device, []
    for some in torch.from_numpy(matrices).split(_SCANS_AT_ONCE):
        if (weights := attention(some.to(device))) is None:
            return None
        parts.append(weights.mean(dim=1).sum(dim=1).cpu().numpy())
    return np.concatenate(parts)


def _squared_error(logits: Tensor, values: Tensor) -> Tensor:
    return (logits[:, 0] - values).square().mean() / 2


def _hazard_loss(logits: Tensor, goals: Tensor) -> Tensor:
    log_hazards, (event, exposure) = logits[:, 0], goals.T
    return (exposure * log_hazards.clamp(max=GREATEST_LOGIT).exp() - event * log_hazards).mean()


# The mean of each outcome's `row_losses`.
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "classes": nn.functional.cross_entropy,
    "number": _squared_error,
    "event": _hazard_loss,
}


class NetworkFit:
    """Trains the network to add to ``offsets``, stopping early on people kept aside from the training scans.

    ``offsets``, like the network's outputs, are in the outcome's unit.
    """

    def __init__(
        self,
        network: nn.Module,
        settings: TrainSettings,
        matrices: FloatArray,
        clinical: FloatArray,
        offsets: FloatArray,
        outcome: Outcome,
        people: Array,
    ) -> None:
        self.network, self.device, self.settings = network, next(network.parameters()).device, settings
        self.outcome, labels, goals = outcome, outcome.strata(people), outcome.goals(offsets)
        fold = Fold("all", np.arange(len(labels)), np.empty(0, int))
        if settings.patience or settings.linear_path:
            fold = hold_out(labels, people, VALIDATION_SHARE, settings.seed)
        swap_factor = settings.swap_factor if outcome.kind == "classes" else 0
        swaps = plan_swaps(labels[fold.train], people[fold.train], matrices.shape[1], swap_factor, settings.seed)
        rows = fold.train[swaps.recipients]
        arrays = (swaps.apply(matrices[fold.train]), clinical[rows], offsets[rows].astype(np.float32), goals[rows])
        self.training = [torch.from_numpy(array).to(self.device) for array in arrays]
        self.validation = (matrices[fold.test], clinical[fold.test])
        self.validation_offsets: FloatArray = offsets[fold.test]
        self.validation_goals: Array = goals[fold.test]
        self.validation_rows = fold.test

    def train(self, checkpoint: Path | None, title: str) -> loop.History:
        settings = self.settings
        on_gpu = self.device.type == "cuda"
        graphed = on_gpu and MODELS[settings.model].graph_safe
        fuse(self.network)
        return loop.Training(
            model=self.network,
            batches=self._batches,
            steps_per_epoch=math.ceil(len(self.training[0]) / settings.batch_size),
            loss=self._loss,
            optimizer=AdamW([(self.network.parameters(), settings.learning_rate)], settings.weight_decay),
            epochs=settings.epochs,
            seed=settings.seed,
            schedule=loop.cosine if settings.schedule == "cosine" else loop.constant,
            validate=self._validate if len(self.validation_rows) else None,
            keep_best=settings.patience > 0,
            patience=settings.patience or None,
            checkpoint=checkpoint,
            mixed_precision=on_gpu,
            cuda_graph=graphed,
            description=title,
        ).run()

    def _batches(self, random: np.random.Generator) -> Iterator[tuple[Tensor]]:
        batches = loop.shuffled_rows(len(self.training[0]), self.settings.batch_size, random)
        # One transfer an epoch; the rows are gathered inside the step, where a CUDA graph can replay it.
        return zip(torch.cat(batches).to(self.device).split([len(rows) for rows in batches]), strict=True)

    def _loss(self, rows: Tensor) -> Tensor:
        matrices, clinical, offsets, goals = (tensor.index_select(0, rows) for tensor in self.training)
        return _LOSSES[self.outcome.kind](offsets + self.network(matrices, clinical), goals)

    def _validate(self) -> dict[str, float]:
        outputs = apply(self.network, *self.validation)
        if not self.settings.linear_path:
            # A network grows overconfident long before it stops learning, so its raw loss is least when untrained.
            scale, bias = self.outcome.rescaling(self.validation_offsets, outputs, self.validation_goals)
            outputs = scale * outputs + bias
        logits = self.validation_offsets + outputs
        found = {"validation_loss": float(self.outcome.row_losses(logits, self.validation_goals).mean())}
        if self.outcome.kind == "classes":
            found["validation_accuracy"] = float((logits.argmax(axis=1) == self.validation_goals).mean())
        return found

    def weighting(self) -> tuple[float, FloatArray]:
        """The factor on the trained network's logits, and a bias to add to them."""
        no_bias = np.zeros(self.validation_offsets.shape[1])
        if self.settings.linear_path:
            return self._trust(), no_bias
        if not len(self.validation_rows):
            return 1.0, no_bias
        return self.outcome.rescaling(
            self.validation_offsets, apply(self.network, *self.validation), self.validation_goals
        )

    def _trust(self) -> float:
        """The least weight on the correction whose validation loss is within a standard error of the best."""
        if len(self.validation_rows) < 2:
            return TRUST_LEVELS[0]
        correction = apply(self.network, *self.validation)
        tried = (self.validation_offsets + level * correction for level in TRUST_LEVELS)
        losses = np.stack([self.outcome.row_losses(logits, self.validation_goals) for logits in tried])
        excess = losses - losses[losses.mean(axis=1).argmin()]
        standard_errors = excess.std(axis=1, ddof=1) / math.sqrt(excess.shape[1])
        return TRUST_LEVELS[np.argmax(excess.mean(axis=1) <= standard_errors)]
