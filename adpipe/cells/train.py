"""``adpipe cells train``: scores the hybrid on images it has not seen, then fits it to all of them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from adpipe._utils.progress import log
from adpipe._utils.sideline import meanwhile
from adpipe.cells.backbones import cpu_seconds, hybrid_backbones
from adpipe.cells.results import Results
from adpipe.cells.sample.dataset import load_images, require_groups
from adpipe.cells.settings import CellSettings
from adpipe.evaluation.metrics import Estimate
from adpipe.evaluation.run_folder import RunFolder
from adpipe.nn.devices import check_device, choose_devices


def train(
    images: str | Path,
    output: str | Path = "runs/cells",
    settings: CellSettings | None = None,
    *,
    recipe: str | Path | None = None,
    labels: str | Path | None = None,
    weights: str | Path | None = None,
    device: str = "auto",
    overwrite: bool = False,
    **overrides: Any,
) -> Results:
    """Cross-validate the hybrid beside a baseline, then fit it to all the images.

    The same call finishes an interrupted run, and returns a finished one without training again.

    Parameters
    ----------
    images : path
        A folder of PNG, TIFF or JPEG files.
    output : path
        The run folder.
    settings : CellSettings, optional
        The values that it was given outrank the recipe's.
    recipe : str or path, optional
        ``"paper"``, or a TOML file with a ``[cells]`` table.
    labels : path, optional
        A table of images and classes. Without it, each folder is a class.
    weights : path, optional
        A folder of pretrained weights, looked in before the hub.
    device : str
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    overwrite : bool
        Replace another run in ``output``.
    **overrides
        Any setting by name, such as ``folds=3``. These outrank ``settings``.

    Returns
    -------
    Results
        With the keys ``models``, ``warnings``, ``holdout``, ``classes``, ``n_folds``, ``backbones`` and ``images``.
    """
    settings = CellSettings.resolve(settings, recipe, overrides)
    backbones = hybrid_backbones(settings)
    check_device(device)
    run = RunFolder(output, "cells train")
    with meanwhile(lambda: load_images(images, labels, settings)) as loaded:
        # These take as long as reading a few hundred images.
        from adpipe.cells.models.network import pretrained_encoder
        from adpipe.cells.training_run import write_run

        image_set = loaded()
    n_embedded = len(image_set.paths) + settings.altered_copies
    devices = choose_devices(device, math.inf if settings.epochs else cpu_seconds(backbones, n_embedded))
    require_groups(image_set, 3 if settings.holdout else 2, "scoring on unseen images")
    if not overwrite and run.holds(settings, image_set.fingerprint):
        log.info(f"{run.root} already holds this run.")
        return Results(run.root, _summary)
    encoder = pretrained_encoder(backbones, settings, weights)
    if settings.epochs and devices == ["cpu"]:
        log.warning("Fine-tuning on a CPU can take days. The default recipe needs none, and no GPU.")
    with run.start(settings, image_set.fingerprint, overwrite) as work:
        write_run(encoder, image_set, settings, work, devices)
    return Results(run.root, _summary)


def _summary(metrics: dict[str, Any]) -> str:
    lines = []
    for name, evaluation in metrics["models"].items():
        right, count = np.trace(evaluation["confusion"]), evaluation["n_samples"]
        balanced = Estimate(**evaluation["scores"]["balanced_accuracy"]).text()
        lines.append(f"{name}: {right} of {count} right out of fold; balanced accuracy {balanced}.")
    return "\n".join(lines)
