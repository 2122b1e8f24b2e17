"""What the commands spare themselves in a fresh process, which gives them the same results."""

import subprocess
import sys

import pandas as pd
import pytest

import adpipe
from tests.connectome.cohorts import write_cohort

HEAVY = ("matplotlib", "sklearn", "torch", "torch._dynamo")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return str(write_cohort(tmp_path_factory.mktemp("cohort"), people_per_stage=10, effect=1.5).root)


def imported_by(call):
    code = f"import sys, adpipe; adpipe.{call}; print(*[name for name in {HEAVY} if name in sys.modules])"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_a_linear_model_needs_no_torch_and_its_predictions_nothing_heavy(cohort, tmp_path):
    run = str(tmp_path / "run")
    assert imported_by(f"train({cohort!r}, {run!r}, model='linear_path')") <= {"matplotlib"}
    assert not imported_by(f"predict({run!r}, {cohort!r}, {run + '.tsv'!r})")
    assert "torch" not in imported_by(f"explain({run!r}, {cohort!r})")


def test_a_network_that_has_no_say_is_explained_without_torch(cohort, tmp_path):
    run = tmp_path / "run"
    results = adpipe.train(cohort, run, epochs=1)
    assert "Validation switched the network's correction off in 5 of 5 folds." in results.notes
    assert "torch" not in imported_by(f"explain({str(run)!r}, {cohort!r})")
    assert (run / "explain" / "attention.tsv").exists()


def test_forked_workers_give_what_one_process_gives(cohort, tmp_path):
    options = {"model": "network_only", "epochs": 2, "folds": 2, "device": "cpu"}
    assert imported_by(f"train({cohort!r}, {str(tmp_path / 'a')!r}, jobs=2, **{options})") <= {"matplotlib", "torch"}
    adpipe.train(cohort, tmp_path / "b", jobs=1, **options)
    forked, alone = (pd.read_csv(tmp_path / name / "predictions.tsv", sep="\t") for name in "ab")
    pd.testing.assert_frame_equal(forked, alone, atol=1e-5)
    assert (tmp_path / "a" / "report.html").exists()
