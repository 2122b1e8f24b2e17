"""Logistic regression on edges and on variables: the baselines, and the blocks of the model's linear path."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from adpipe.arrays import FloatArray
from adpipe.connectome.edges import EdgeEncoder, EdgeRecipe
from adpipe.connectome.sample import Sample
from adpipe.connectome.scans import Scans
from adpipe.connectome.settings import TrainSettings
from adpipe.connectome.variables import VariableEncoder
from adpipe.learn.linear import Linear, combine, fit_evidence

BASELINES = {
    "majority": "Majority class",
    "linear": "Linear on connectivity",
    "clinical_only": "Clinical data only",
    "linear_combined": "Linear on connectivity and clinical data",
    "nuisance_only": "Nuisance only",
}


def fit_edges(sample: Sample, edges: FloatArray, seed: int) -> Linear:
    return fit_evidence(edges, sample.labels, sample.scans.people, len(sample.classes), seed)


def fit_variables(sample: Sample, variables: VariableEncoder, encoded: FloatArray, seed: int) -> Linear:
    scale = variables.linear_scale(encoded)
    linear = fit_evidence(encoded * scale, sample.labels, sample.scans.people, len(sample.classes), seed)
    return replace(linear, weights=linear.weights * scale[:, None])


def baseline_logits(
    training: Sample, test: Scans, settings: TrainSettings, study_sites: Collection[str]
) -> dict[str, FloatArray]:
    """The test scans' logits under each of ``BASELINES``. Those of clinical data need at least one feature."""
    labels, n_classes = training.labels, len(training.classes)

    def logits(*blocks: tuple[Linear, FloatArray]) -> FloatArray:
        linear = combine([fitted for fitted, _ in blocks], labels, n_classes)
        return np.hstack([features for _, features in blocks]) @ linear.weights + linear.bias

    def table_block(known: pd.DataFrame, new: pd.DataFrame) -> tuple[Linear, FloatArray]:
        variables = VariableEncoder.fit(known, list(known.columns))
        return fit_variables(training, variables, variables.encode(known), settings.seed), variables.encode(new)

    certain = np.where(np.arange(n_classes) == np.bincount(labels).argmax(), 0.0, -np.inf)
    encoder = EdgeEncoder(EdgeRecipe.for_baselines(settings, training.scans))
    edges = fit_edges(training, encoder.fit(training.scans, study_sites), settings.seed), encoder.encode(test)
    results = {"majority": np.tile(certain, (len(test), 1)), "linear": logits(edges)}
    if training.features:
        clinical = table_block(training.scans.table[training.features], test.table)
        results |= {"clinical_only": logits(clinical), "linear_combined": logits(edges, clinical)}
    results["nuisance_only"] = logits(table_block(_nuisance(training, training.scans), _nuisance(training, test)))
    return results


def _nuisance(training: Sample, scans: Scans) -> pd.DataFrame:
    """Who was scanned where and how, and which values are missing: nothing about the brain."""
    names = training.nuisance
    missing = scans.table[list(dict.fromkeys([*names, *training.features]))].isna().add_prefix("missing ")
    missing["missing regions"] = np.isnan(scans.pearson).all(axis=2).sum(axis=1)
    return pd.concat([scans.table[names], missing], axis=1)
