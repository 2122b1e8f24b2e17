"""How time and memory grow with the cohort, for the commands and functions that have no plain script beside them.

    python benchmarks/growth.py [--scans 300 3000]

The synthetic scans are those of connectome_speed.py. A function's time leaves out its imports.
"""

import argparse
import tempfile
from pathlib import Path

from connectome_speed import write_derivatives
from timing import time_call, time_python

import adpipe

TARGETS = {"age": ("--target", "age"), "conversion": ("--task", "conversion"), "two": ("--task", "CN-vs-AD")}


def time_commands(scans: Path, out: Path) -> None:
    def command(title: str, *arguments: object) -> None:
        time_python(f"adpipe {title}", "-m", "adpipe", *title.split(), *arguments)

    for name, flags in TARGETS.items():
        command(f"train {' '.join(flags)}", "-d", scans, "-o", out / name)
    command("train --task CN-vs-AD --model tangent_logistic", "-d", scans, "-o", out / "usual")
    command("sensitivity", out / "two", out / "usual", "-o", out / "both")
    command("stats --task CN-vs-AD", "-d", scans, "-o", out / "groups")
    command("stats --target age", "-d", scans, "-o", out / "slopes")
    command("remove", adpipe.Derivatives(scans).read_scans()["scan_id"].iloc[0], "-d", scans)


def time_functions(scans: Path, out: Path) -> None:
    time_call("adpipe:sensitivity", [out / "two", out / "usual"], out / "both-2")
    time_call("adpipe:stats", scans, out / "groups-2", task="CN-vs-AD")
    time_call("adpipe:remove", adpipe.Derivatives(scans).read_scans()["scan_id"].iloc[-1], scans)
    time_call("adpipe:known_at_scan", adpipe.Derivatives(scans))
    time_call("adpipe:load_cohort", scans)
    data = adpipe.load_cohort(scans)
    for step in (adpipe.Connectivity(), adpipe.SiteEffects(), adpipe.ClinicalEncoder()):
        time_call(f"adpipe:{type(step).__name__}.fit_transform", step, data.X)
    for model, options in (
        (adpipe.TransformerCNNClassifier(), {}),
        (adpipe.TransformerCNNRegressor(), {"target": "age"}),
        (adpipe.TransformerCNNSurvival(), {"task": "conversion"}),
    ):
        data = adpipe.load_cohort(scans, **options)
        time_call(f"adpipe:{type(model).__name__}.fit", model, data.X, data.y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, nargs="+", default=[300, 3000])
    with tempfile.TemporaryDirectory() as scratch:
        roots = [Path(scratch, str(n_scans)) for n_scans in parser.parse_args().scans]
        # A child's peak memory starts at its parent's, so the functions, which import torch here, come last.
        for root in roots:
            write_derivatives(root, int(root.name))
            print(f"== {root.name} scans", flush=True)
            time_commands(root / "derivatives", root)
        for root in roots:
            print(f"== {root.name} scans", flush=True)
            time_functions(root / "derivatives", root)


if __name__ == "__main__":
    main()
