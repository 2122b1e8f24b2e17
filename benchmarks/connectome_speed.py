"""Times train, predict, explain and compare on synthetic scans: as commands, from Python, and as plain scripts.

    python benchmarks/connectome_speed.py [--scans 3000] [--keep FOLDER] [--only train predict] [--python]

The scans have 130 frames, six stages with a weak planted effect, and ADNI-style tables.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from timing import time_call, time_python

from adpipe.clinical import STAGES
from adpipe.demo.cohort import plan_cohort
from adpipe.demo.tables import write_tables
from adpipe.importing import import_connectomes

PLAIN = Path(__file__).with_name("plain_connectome.py")
MODULES = {"train": "train", "predict": "predict", "explain": "explaining.run", "compare": "comparing.run"}
LINEAR_REFERENCES = "tangent_logistic,pearson_logistic"


def write_derivatives(root: Path, n_scans: int) -> None:
    random, scans = np.random.default_rng(0), plan_cohort(n_scans // len(STAGES), seed=0)
    write_tables(root / "tables", scans, seed=0)
    (root / "series").mkdir()
    for scan in scans:
        series = random.normal(size=(130, 90)) + 0.5 * random.normal(size=(130, 7))[:, np.arange(90) % 7]
        first = 12 * STAGES.index(scan.stage)
        series[:, first : first + 10] += 0.2 * random.normal(size=(130, 1))
        np.save(root / "series" / f"{scan.ptid}_{scan.image_id}.npy", series)
    import_connectomes(root / "series", [root / "tables"], root / "derivatives")


def time_all(scans: Path, out: Path, names: list[str], python: bool, model_name: str) -> None:
    run, model = out / "run", out / "plain.joblib"
    quick = {"models": LINEAR_REFERENCES, "stage_tasks": False}
    # The command's arguments, the call's, and the plain script's.
    cases = {
        "train": (["-o", run, "--model", model_name], (scans, out / "run-2"), {"model": model_name}, model),
        "predict": ([run, "-o", out / "p.tsv"], (run, scans, out / "p.tsv"), {}, model),
        "explain": ([run], (run, scans), {}, run),
        "compare": (
            ["-o", out / "c", "--models", LINEAR_REFERENCES, "--no-stage-tasks"],
            (scans, out / "c-2"),
            quick,
            out,
        ),
    }
    for name, (flags, arguments, options, plain) in cases.items():
        if name in names:
            time_python(f"adpipe {name}", "-m", "adpipe", name, "-d", scans, *flags)
            if python:
                time_call(f"adpipe.connectome.{MODULES[name]}:{name}", *arguments, **options)
            time_python("  plain script", PLAIN, name, scans, plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scans", type=int, default=3000)
    parser.add_argument("--keep", type=Path, help="Make the input here, or reuse it if it is there.")
    parser.add_argument("--only", nargs="+", choices=MODULES, default=MODULES, help="predict and explain need train")
    parser.add_argument("--python", action="store_true", help="Time the functions too.")
    parser.add_argument("--model", default="transformer_cnn", help="With network_only, predict and explain need torch.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        if not (root / "derivatives").exists():
            write_derivatives(root, options.scans)
        time_all(root / "derivatives", Path(scratch), options.only, options.python, options.model)


if __name__ == "__main__":
    main()
