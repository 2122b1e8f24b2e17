"""Runs while the image is built: compiles Numba's kernels, and stops the build if a scan cannot be processed."""

import tempfile
from pathlib import Path

import numpy as np

from adpipe.connectome.models.networks import fused_attention, fused_conv  # noqa: F401  (importing compiles them)
from adpipe.demo.brain import Head, Protocol, synthesise, synthesise_t1
from adpipe.demo.cohort import plan_cohort
from adpipe.demo.dicom import write_series, write_t1
from adpipe.imaging.bold.slice_timing import _mix
from adpipe.preprocessing.run import preprocess

with tempfile.TemporaryDirectory() as name:
    folder, protocol, scan = Path(name), Protocol(), plan_cohort(1, seed=0)[0]
    head = Head.of(0)
    run = synthesise(scan.stage, 0, protocol, head=head)
    write_series(folder / "download", scan, run.bold, protocol.tr_s)
    write_t1(folder / "download", scan, synthesise_t1(head, run.from_mni, 0))
    preprocess(folder / "download", folder / "bold-only", anat="none")
    summary = preprocess(folder / "download", folder / "derivatives", slice_timing=protocol.order, save_bold=True)
    if not summary.count("ok"):
        raise SystemExit(f"The synthetic scan did not pass: {summary.records[0].reason}")

# The one kernel that reads voxels as the scanner stored them.
for stored_as in (np.int16, np.uint16, np.float32):
    _mix(np.zeros((1, 1, 1), stored_as), np.zeros(1, np.intp), np.ones((1, 1), np.float32))
