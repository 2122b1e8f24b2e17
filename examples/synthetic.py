"""Synthetic inputs for the other examples. They say nothing about any disease.

python examples/synthetic.py download|time-series FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from adpipe.demo.brain import Protocol, synthesise
from adpipe.demo.cohort import plan_cohort
from adpipe.demo.dicom import write_series
from adpipe.demo.tables import write_tables


def write_download(folder: Path, n_scans: int = 6) -> None:
    """DICOM and CSV files as ADNI lays them out: up to six scans, of two CN and two AD people."""
    scans, protocol = [scan for scan in plan_cohort(2, seed=0) if scan.stage in ("CN", "AD")][:n_scans], Protocol()
    for seed, scan in enumerate(scans):
        write_series(folder, scan, synthesise(scan.stage, seed, protocol).bold, protocol.tr_s)
    write_tables(folder, scans, 0, n_slices=protocol.shape[0])


def write_time_series(folder: Path, people: range = range(40)) -> None:
    """``series/`` with 150 frames by 90 regions for each person, and ``participants.csv``.

    In one group the first ten regions share a signal, which is the difference for a model to find.
    """
    (folder / "series").mkdir(parents=True, exist_ok=True)
    rows = ["participant_id,group,age"]
    for person in people:
        random, is_coupled = np.random.default_rng(person), person % 2
        series = random.normal(size=(150, 90))
        series[:, :10] += 0.7 * is_coupled * random.normal(size=(150, 1))
        np.savetxt(folder / "series" / f"sub-{person:03}.csv", series, fmt="%.4f", delimiter=",")
        rows.append(f"sub-{person:03},synthetic-{'coupled' if is_coupled else 'plain'},{random.integers(60, 85)}")
    (folder / "participants.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    kind, target = sys.argv[1], Path(sys.argv[2])
    if kind == "download":
        write_download(target)
    else:
        write_time_series(target)
