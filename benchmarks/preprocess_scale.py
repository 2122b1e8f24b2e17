"""Time and memory of `adpipe preprocess` as runs get longer and cohorts larger. All data is synthetic.

    python benchmarks/preprocess_scale.py frames       a multiband run of 244, 488 and 976 frames
    python benchmarks/preprocess_scale.py cohort 700   a first run and a rerun over that many scans

A cohort needs 12 MB of disk a scan.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import run_together

from adpipe.demo.brain import Protocol, synthesise
from adpipe.demo.cohort import plan_cohort
from adpipe.demo.dicom import write_series


def preprocess(source: Path, output: Path, title: str) -> None:
    timing = run_together([[sys.executable, "-m", "adpipe", "preprocess", source, "-o", output]])
    print(f"| {title} | {timing.seconds:.1f} | {timing.peak_gb:.2f} |", flush=True)


def write_long_runs(folder: Path) -> None:
    """ADNI-3's multiband protocol: 88 × 88 × 64 voxels of 2.5 mm, every 0.607 s."""
    bold = synthesise("CN", 0, Protocol((64, 88, 88), 2.5, 976, 0.607)).bold
    for count in (244, 488, 976):
        image = bold.grid.image(bold.stored[:count])
        image.header.set_zooms((2.5, 2.5, 2.5, 0.607))
        image.to_filename(folder / f"{count}.nii")


def frames(folder: Path) -> None:
    # In another process, because a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_long_runs, folder).result()
    os.sync()
    for count in (244, 488, 976):
        preprocess(folder / f"{count}.nii", folder / f"out{count}", f"{count} frames")


def cohort(folder: Path, count: int) -> None:
    run, scan = synthesise("CN", 0), plan_cohort(1, 0)[0]
    for number in range(count):
        person = dataclasses.replace(scan, ptid=f"901_S_{1000 + number}", image_id=f"I{9_900_000 + number}")
        if not (folder / "download" / "ADNI" / person.ptid).exists():
            write_series(folder / "download", person, run.bold, run.protocol.tr_s)
    os.sync()
    files = count * len(run.bold) * run.bold.grid.shape[0]
    for title in ("first run", "rerun"):
        preprocess(folder / "download", folder / "out", f"{count} scans in {files:,} files, {title}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["frames", "cohort"])
    parser.add_argument("scans", type=int, nargs="?", default=700)
    parser.add_argument("--keep", type=Path, help="a folder for the cohort, which a later call reuses")
    arguments = parser.parse_args()
    print("| Input | Seconds | Largest process, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "frames":
            frames(Path(scratch))
        else:
            cohort(arguments.keep or Path(scratch), arguments.scans)
