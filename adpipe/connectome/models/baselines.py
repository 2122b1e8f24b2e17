"""What a model is scored beside: the simplest things that could explain its score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pandas as pd

from adpipe._utils.arrays import Array, FloatArray
from adpipe.connectome.features import stored
from adpipe.connectome.features.sites import SiteEffects
from adpipe.connectome.features.variables import Categorical, ClinicalEncoder, Continuous
from adpipe.connectome.models.linear import LinearFitter
from adpipe.connectome.models.model import (
    ANATOMY,
    CLINICAL,
    EDGES,
    ConnectomeModel,
    Inputs,
    centred_batches,
    edge_encoder,
)
from adpipe.connectome.models.registry import USUAL_INPUTS
from adpipe.connectome.sample.confounds import MISSING_PREFIX
from adpipe.connectome.sample.load import Sample
from adpipe.evaluation import store
from adpipe.evaluation.linear import Linear

LINEAR_PATH, TANGENT_LOGISTIC = "linear_path", "tangent_logistic"
BASELINES = {
    "majority": "Majority class",
    "mean": "The mean",
    "average_risk": "The average risk",
    "linear": "Linear on the model's connectivity",
    "clinical_only": "Clinical data only",
    "anatomy_only": "Volumes only",
    "clinical_and_anatomy": "Clinical data and volumes",
    "linear_and_anatomy": "Linear on the model's connectivity and volumes",
    "linear_combined": "Linear on all the model's inputs",
    "nuisance_only": "Nuisance only",
}
_NUISANCE, _TANGENT = "nuisance", "tangent"


class BaselinesDescription(msgspec.Struct, kw_only=True):
    # The parts of the inputs that each baseline reads.
    reads: dict[str, list[str]]
    nuisance: list[Continuous | Categorical]
    tangent: stored.EdgeRecipe | None


@dataclass
class Baselines:
    """Linear models of the scans, and the very inputs, that a model was fitted to."""

    reads: dict[str, list[str]]
    # NAME.weights and NAME.bias
    coefficients: dict[str, Array]
    nuisance: ClinicalEncoder
    tangent: SiteEffects | None = None

    @classmethod
    def fit(cls, model: ConnectomeModel, sample: Sample, training: Sample, tangent_logistic: bool) -> Self:
        """``training`` is the part of ``sample`` that ``model`` was fitted to."""
        fitter = LinearFitter(training.outcome, training.groups, model.settings_.seed, model.shared)
        blocks = dict(model.blocks_ or model.fit_blocks(fitter, model.encode(training.scans), training.scans))
        tables = [part for part in blocks if part != EDGES]
        reads = {"linear": [EDGES], **{f"{part}_only": [part] for part in (*tables, _NUISANCE)}}
        if tables:
            reads["linear_combined"] = [EDGES, *tables]
        if len(tables) > 1:
            reads |= {"clinical_and_anatomy": [CLINICAL, ANATOMY], "linear_and_anatomy": [EDGES, ANATOMY]}
        nuisance, blocks[_NUISANCE] = _fit_nuisance(fitter, training.nuisance)
        tangent = None
        if tangent_logistic:
            # The field's usual model, on the field's usual estimate of tangent connectivity.
            tangent = edge_encoder(model.settings_.replace(**USUAL_INPUTS, connectivity="tangent"))
            edges = tangent.fit_transform(training.scans)
            blocks[_TANGENT] = fitter.edges(edges, model.regions_, 0, centred_batches(tangent, training.scans))
            reads[TANGENT_LOGISTIC] = [_TANGENT, *tables]
        reads[sample.outcome.guess] = []
        coefficients: dict[str, Array] = {}
        for name, parts in reads.items():
            weights, bias = _coefficients({part: blocks[part] for part in parts}, fitter, sample)
            coefficients |= {f"{name}.weights": weights, f"{name}.bias": bias}
        return cls(reads, coefficients, nuisance, tangent)

    def logits(self, model: ConnectomeModel, inputs: Inputs, tested: Sample) -> dict[str, FloatArray]:
        """Under each baseline, and under the model's own linear path. ``inputs`` are ``model.encode(tested.scans)``."""
        parts = model.parts(inputs) | {_NUISANCE: self.nuisance.transform(tested.nuisance)}
        if self.tangent is not None:
            parts[_TANGENT] = self.tangent.transform(tested.scans)
        logits = {}
        for name, reads in self.reads.items():
            features = np.hstack([inputs.edges[:, :0], *(parts[part] for part in reads)])
            logits[name] = features @ self.coefficients[f"{name}.weights"] + self.coefficients[f"{name}.bias"]
        if model.settings_.linear_path:
            # These are one model, and must not differ by rounding.
            logits["linear_combined" if "linear_combined" in logits else "linear"] = model.linear_logits(inputs)
            if model.settings_.has_network:
                logits[LINEAR_PATH] = model.linear_logits(inputs)
        return logits

    def describe(self) -> BaselinesDescription:
        recipe = None if self.tangent is None else stored.recipe_of(self.tangent)
        return BaselinesDescription(reads=self.reads, nuisance=self.nuisance.variables_, tangent=recipe)

    def arrays(self) -> dict[str, Array]:
        edges = {} if self.tangent is None else stored.edge_arrays(self.tangent)
        return store.prefixed("baselines", self.coefficients | store.prefixed(_TANGENT, edges))

    @classmethod
    def load(cls, about: BaselinesDescription, batch_of_site: dict[str, int], arrays: Mapping[str, Array]) -> Self:
        own, tangent = store.under("baselines", arrays), None
        if about.tangent is not None:
            tangent = stored.load_edge_encoder(about.tangent, batch_of_site, store.under(_TANGENT, own))
        return cls(about.reads, own, ClinicalEncoder.of(about.nuisance), tangent)


def _fit_nuisance(fitter: LinearFitter, table: pd.DataFrame) -> tuple[ClinicalEncoder, Linear]:
    encoder = ClinicalEncoder().fit(table)
    group_of = {name: MISSING_PREFIX if name.startswith(MISSING_PREFIX) else name for name in table.columns}
    return encoder, fitter.variables(encoder, encoder.transform(table), group_of)


def _coefficients(blocks: dict[str, Linear], fitter: LinearFitter, whole: Sample) -> tuple[FloatArray, FloatArray]:
    """A baseline with no edges may have found nothing, and then has the whole sample's prior, which tells none apart.

    A fold's own prior is lowest for what the fold tests most. Scans would be ranked by it, and score far under chance.
    """
    if not blocks and whole.classes:
        shares = np.bincount(whole.labels, minlength=len(whole.classes)) / len(whole.labels)
        return np.empty((0, len(whole.classes))), np.log(np.maximum(shares, 1e-12))
    if len(blocks) == 1 and not blocks.keys() & {EDGES, _TANGENT} and whole.classes:
        (block,) = blocks.values()
        return block.weights, block.bias + whole.outcome.prior
    linear = fitter.combine(list(blocks.values()))
    return linear.weights, linear.bias if linear.weights.any() else whole.outcome.prior
