"""Fits and scores the models of ``cells train``, and writes what the run folder holds."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from adpipe._utils import files, tsv
from adpipe.cells import protocol
from adpipe.cells.models.learner import Learner
from adpipe.cells.models.network import Encoder
from adpipe.cells.models.stored import CellModel
from adpipe.cells.pages.training import write_training_report
from adpipe.cells.protocol import TESTED, FoldRecord
from adpipe.cells.results import one_class_warnings
from adpipe.cells.sample.dataset import ImageSet
from adpipe.cells.settings import CellSettings
from adpipe.evaluation.fold_runner import Job, collect
from adpipe.evaluation.metrics import evaluate
from adpipe.evaluation.run_folder import FOLDS, METRICS, MODEL, PREDICTIONS
from adpipe.evaluation.splits import Fold

HOLDOUT_PREDICTIONS = "holdout_predictions.tsv"


def write_run(encoder: Encoder, images: ImageSet, settings: CellSettings, work: Path, devices: Sequence[str]) -> None:
    learner = Learner(encoder, images, settings, work / FOLDS, devices)
    tests: dict[str, protocol.Test] = {
        "hybrid": learner.test,
        "intensity": partial(protocol.intensity_baseline, images),
    }
    folds, holdouts = {}, {}
    for name, test in tests.items():
        folds[name] = protocol.k_fold_jobs(name, test, images, settings, work / FOLDS)
        if settings.holdout:
            holdouts[name] = protocol.holdout_jobs(name, test, images, settings, work / FOLDS)
    everything = Fold("all", np.arange(len(images.paths)), np.empty(0, int))
    final = Job("Final model", everything, work / MODEL, learner.final_model)
    learner.run([*(job for jobs in (*folds.values(), *holdouts.values()) for job in jobs), final])

    tested = {name: collect(jobs, FoldRecord) for name, jobs in folds.items()}
    table = protocol.predictions("hybrid", images, tested["hybrid"])
    tsv.write_frame(work / PREDICTIONS, table)
    if holdouts:
        held_out = collect(holdouts["hybrid"], FoldRecord)
        tsv.write_frame(work / HOLDOUT_PREDICTIONS, protocol.predictions("hybrid", images, held_out))
    model = CellModel.load(work / MODEL)
    metrics = {
        "warnings": one_class_warnings(table, ["model"]),
        "classes": images.classes,
        "n_folds": len(folds["hybrid"]),
        "models": {
            name: evaluate(
                images.labels, each.probabilities(TESTED), images.groups, images.classes, cross_validated=True
            )
            for name, each in tested.items()
        },
        "holdout": {name: protocol.holdout_scores(jobs, images) for name, jobs in holdouts.items()},
        "backbones": model.description.backbones,
        "images": images.summary(),
    }
    write_training_report(work, metrics, settings, images, tested["hybrid"], model)
    files.write_json(work / METRICS, metrics)
    shutil.rmtree(work / FOLDS)
