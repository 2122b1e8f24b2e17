"""adpipe from Python: a scan to a matrix, then a classifier that is trained, explained and applied to new people.

    python examples/python_api.py [FOLDER]

All the data are synthetic, so the scores say nothing about any disease.
"""

import logging
import sys
from pathlib import Path

from synthetic import write_download, write_time_series

import adpipe


def scan_to_matrix(folder: Path) -> None:
    write_download(folder / "download", n_scans=1)

    # Every flag of the command is a keyword. A scan that fails is a record with a reason, not an exception.
    summary = adpipe.preprocess(folder / "download", folder / "derivatives", fwhm_mm=6, global_signal=False)
    derivatives = adpipe.Derivatives(summary.folder)
    for record in summary.records:
        print(record.scan_id, record.status, record.reason or "")
        if record.scan_id and record.status == "ok":
            print("Matrix:", derivatives.scan(record.scan_id).read_matrix().shape)
    print(derivatives.read_scans()[["scan_id", "n_frames", "mean_fd"]].to_string(index=False))


def train_and_predict(folder: Path) -> None:
    for name, people in (("study", range(40)), ("new", range(40, 46))):
        write_time_series(folder / name, people)
        adpipe.import_connectomes(folder / name / "series", folder / name / "participants.csv", folder / name / "scans")

    # Few folds and epochs, to keep the example quick.
    settings = adpipe.TrainSettings(target="group", clinical=False, folds=2, epochs=3)
    results = adpipe.train(folder / "study" / "scans", folder / "run", settings, jobs=1)
    print(f"Synthetic AUC: {results.score('auc'):.2f}; linear baseline: {results.score('auc', 'linear'):.2f}")
    print(adpipe.explain(folder / "run", folder / "study" / "scans").text())

    prediction = adpipe.predict(folder / "run", folder / "new" / "scans", folder / "predictions.tsv")
    print(prediction.table[["participant_id", "label", "predicted"]].to_string(index=False))


def main(folder: Path) -> None:
    scan_to_matrix(folder)
    train_and_predict(folder)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")  # adpipe's warnings; the logger "adpipe" at INFO gives all its messages.
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "python-example"))
