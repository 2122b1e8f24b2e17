"""Runs while the image is built: compiles Numba's kernels, and stops the build if a scan cannot be processed."""

import tempfile
from pathlib import Path

import torch

from adpipe.cohort.run import preprocess
from adpipe.connectome.networks.fused_conv import FusedConv
from adpipe.demo.brain import Protocol, synthesise
from adpipe.demo.cohort import plan_cohort
from adpipe.demo.dicom import write_series

with tempfile.TemporaryDirectory() as name:
    folder, protocol, scan = Path(name), Protocol(), plan_cohort(1, seed=0)[0]
    write_series(folder / "download", scan, synthesise(scan.stage, 0, protocol).bold, protocol.tr_s)
    summary = preprocess(folder / "download", folder / "derivatives", slice_timing=protocol.order, save_bold=True)
    if not summary.count("ok"):
        raise SystemExit(f"The synthetic scan did not pass: {summary.records[0].reason}")

shapes = (1, 2, 4, 4), (2, 2, 3, 3), (2,), (1, 2, 3, 3)
FusedConv.apply(*(torch.ones(shape, requires_grad=True) for shape in shapes)).sum().backward()
