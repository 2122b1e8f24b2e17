"""A finished run's test scans, each with the model of the fold that left it out."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from adpipe._utils import tsv
from adpipe._utils.arrays import Array, BoolArray, FloatArray
from adpipe._utils.errors import AdpipeError
from adpipe._utils.progress import progress_bar
from adpipe.connectome.cross_validation import ATTENTION, FoldRecord
from adpipe.connectome.explaining.attribution import integrated_gradients
from adpipe.connectome.final_model import FinalModel
from adpipe.connectome.models.stored import MIGRATIONS, load_model
from adpipe.connectome.results import Results
from adpipe.connectome.sample.copies import group_copies
from adpipe.connectome.sample.load import table_for_model
from adpipe.connectome.sample.outcomes import as_outcome
from adpipe.connectome.sample.scans import Scans, read_scans
from adpipe.connectome.sample.volumes import is_volume, with_volumes
from adpipe.connectome.scoring import person_weights
from adpipe.derivatives import Derivatives
from adpipe.evaluation import store
from adpipe.evaluation.run_folder import FOLDS, MODEL, PREDICTIONS
from adpipe.nn.devices import choose_devices

# As a share of the logits' spread. A GPU rounds differently from a CPU.
_LOGIT_TOLERANCE = 0.02
_WORTH_FUSING_S = 0.4


@dataclass(frozen=True)
class HeldOut:
    """Row ``i`` of every array is one scan."""

    scans: Scans
    # The scans of each class; or those above and below what the sample leads one to expect.
    sides: dict[str, BoolArray]
    folds: Array
    # The edges as the models saw them
    inputs: FloatArray
    # Attributions, (scans, edges) and (scans, variables)
    edges: FloatArray
    variables: FloatArray
    attention: FloatArray | None
    # The worst fold's share of the evidence that its attributions miss
    error: float
    # The mean weight on the network beside the linear path
    trust: float


def attribute_held_out(run: Path, results: Results, folder: Derivatives, device: str) -> HeldOut:
    predictions = tsv.read_frame(run / PREDICTIONS, ["model", "scan_id", "fold", "label"])
    tested = predictions[predictions["model"] == results.model].set_index("scan_id")
    stems = [run / FOLDS / str(number) for number in range(1, tested["fold"].nunique() + 1)]
    records = [store.read_json(stem.with_suffix(".json"), FoldRecord, MIGRATIONS) for stem in stems]
    scans = _read_tested_scans(records, folder, run)
    final = store.read_json(run / f"{MODEL}.json", FinalModel, MIGRATIONS)
    then = tested.loc[scans.ids].reset_index()
    _check_labels(run, folder, scans, final, then)
    outcome = as_outcome(final.as_labels(then), results.classes, final.horizon)
    folds = np.repeat(np.arange(len(records)), [len(record.test_scans) for record in records])
    # Against what the whole sample leads one to expect, so that an input which says nothing of the label averages 0.
    contrasts = outcome.residuals(person_weights(scans.people))
    sides = {name: outcome.labels == number for number, name in enumerate(results.classes)}
    if not sides:
        high, low = ("converters", "others") if results.kind == "event" else ("high", "low")
        is_high = outcome.labels["event"] if results.kind == "event" else contrasts[:, 0] > 0
        sides = {high: is_high, low: ~is_high}

    # Some sixteen steps along the path, each about as costly as an epoch; a network with no say takes none.
    n_integrated = sum(len(record.test_scans) for record in records if record.trust)
    seconds = results.settings.replace(epochs=16, swap_factor=0).network_seconds(n_integrated)
    device = choose_devices(device, seconds)[0]
    inputs, edges, variables, attention, errors = [], [], [], [], []
    for number, stem in enumerate(progress_bar("Explaining folds", stems)):
        rows = np.flatnonzero(folds == number)
        arrays = store.load(stem, FoldRecord, MIGRATIONS)[0]
        model = load_model(stem, idle_network=ATTENTION not in arrays)
        if model.network_ is not None:
            from adpipe.connectome.models.networks.layers import fuse

            model.network_.requires_grad_(False).to(device)
            if seconds > _WORTH_FUSING_S:
                fuse(model.network_)
        encoded = model.encode(scans.take(rows))
        logits = store.under("logits", arrays)[results.model]
        if np.abs(model.logits(encoded) - logits).max() > _LOGIT_TOLERANCE * logits.std() + 1e-4:
            raise _other_data(run, folder, "its scans or clinical values are not those that the run was tested on")
        typical, widths = model.clinical_.transform(scans).mean(axis=0, keepdims=True), model.clinical_.widths
        found = integrated_gradients(model, encoded, typical, contrasts[rows])
        inputs.append(encoded.edges)
        edges.append(found.edges)
        variables.append(found.clinical @ np.eye(len(widths)).repeat(widths, axis=0))
        attention.append(arrays[ATTENTION] if ATTENTION in arrays else model.attention(encoded))
        errors.append(found.error)
    attended = [part for part in attention if part is not None]
    return HeldOut(
        scans=scans,
        sides={name: mine for name, mine in sides.items() if mine.any()},
        folds=folds,
        inputs=np.concatenate(inputs),
        edges=np.concatenate(edges),
        variables=np.concatenate(variables),
        attention=np.concatenate(attended) if attended else None,
        error=max(errors),
        trust=float(np.mean([record.trust for record in records])),
    )


def _read_tested_scans(records: list[FoldRecord], folder: Derivatives, run: Path) -> Scans:
    """Fold after fold. Scans added to the folder since the run do no harm."""
    ids = [scan_id for record in records for scan_id in record.test_scans]
    about = records[0].classifier
    if folder.description.regions != about.regions:
        raise _other_data(run, folder, "it has other regions")
    table = table_for_model(folder, about.settings).set_index("scan_id", drop=False)
    if absent := [scan_id for scan_id in ids if scan_id not in table.index]:
        raise _other_data(run, folder, f"it lacks {len(absent)} of the run's scans, such as {absent[0]}")
    table = table.loc[ids].reset_index(drop=True)
    if any(is_volume(variable.name) for variable in about.variables):
        table = with_volumes(folder, table, nothing_later=about.kind == "event")
    scans = read_scans(folder, table, about.edges.needs_series)
    if about.edges.needs_series and scans.robust is None:
        raise _other_data(run, folder, "it lacks time series that the run used")
    return replace(scans, groups=group_copies(scans.pearson, scans.people)[0])


def _check_labels(run: Path, folder: Derivatives, scans: Scans, final: FinalModel, then: pd.DataFrame) -> None:
    now, are_numbers = final.labels(folder, scans.table), not final.classifier.classes
    if are_numbers:
        changed = ~np.isclose(now, then[now.columns].astype(float)).all(axis=1)
    else:
        changed = now["label"].to_numpy() != then["label"].to_numpy()
    if changed.any():
        raise AdpipeError(
            f"The labels of {changed.sum()} scans in {folder.root}, such as {scans.ids[changed.argmax()]}, have "
            f"changed since {run} was trained, so its scores are not current. Train again with --overwrite."
        )


def _other_data(run: Path, folder: Derivatives, how: str) -> AdpipeError:
    return AdpipeError(
        f"{folder.root} cannot explain {run}: {how}. Name the folder that it was trained on with -d, or train again."
    )
