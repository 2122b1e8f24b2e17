import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from adpipe._utils.errors import AdpipeError
from adpipe.cli import main
from adpipe.connectome.controls import with_labels_permuted
from adpipe.connectome.cross_validation import FoldFit
from adpipe.connectome.models.stored import load_model
from adpipe.connectome.sample.folds import make_folds
from adpipe.connectome.sample.load import load_sample
from adpipe.connectome.settings import TrainSettings
from adpipe.connectome.train import train
from adpipe.evaluation.calibration import probabilities
from adpipe.evaluation.fold_runner import Job
from adpipe.evaluation.linear import log_prior
from adpipe.evaluation.metrics import point_scores
from tests.connectome.cohorts import edit_table, write_cohort
from tests.connectome.fitting import cross_validated, fitted

QUICK = TrainSettings(epochs=2, folds=3)


def adpipe(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_predictions(run):
    return pd.read_csv(run / "predictions.tsv", sep="\t", dtype={"fold": str})


@pytest.fixture(scope="module")
def six_stage(tmp_path_factory):
    root = tmp_path_factory.mktemp("six")
    stages = ("CN", "SMC", "EMCI", "MCI", "LMCI", "AD")
    folder = write_cohort(root / "derivatives", stages, people_per_stage=4, scans_each=2, n_regions=18, effect=2)
    edit_table(folder.clinical_file, [0], stage="SMC")
    edit_table(folder.scans_file, [47], status="excluded", reason="<script>alert(1)</script>")
    done = adpipe("train", "--task", "six-stage", "-d", folder.root, "-o", root / "run")
    assert done.exit_code == 0, done.output
    return folder, root / "run", done.output


def test_planted_effects_are_learned_and_credited_to_the_scans(six_stage):
    _, run, output = six_stage
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["models"]["transformer_cnn"]["scores"]["accuracy"]["value"] > 0.85
    assert metrics["models"]["clinical_only"]["scores"]["accuracy"]["value"] < 0.5
    assert metrics["comparisons"][0]["second"] == "clinical_only"
    assert metrics["comparisons"][0]["difference"]["auc"]["low"] > 0
    assert output.count("not a diagnosis") == 1
    assert all(text in output for text in ("synthetic", "fewer people than folds", "class changes: 1"))


def test_every_model_predicts_every_scan_once_and_no_person_is_in_two_folds(six_stage):
    table = read_predictions(six_stage[1])
    assert list(table.columns[:7]) == ["model", "scan_id", "participant_id", "fold", "label", "predicted", "p_CN"]
    models = ["transformer_cnn", "linear_path", "majority", "linear", "clinical_only", "linear_combined"]
    models += ["nuisance_only", "tangent_logistic"]
    assert table.groupby("model", sort=False)["scan_id"].nunique().to_dict() == dict.fromkeys(models, 47)
    assert (table.groupby("participant_id")["fold"].nunique() == 1).all()
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1)


def test_the_report_stands_alone_and_keeps_text_as_text(six_stage):
    run = six_stage[1]
    page = (run / "report.html").read_text()
    assert (
        "&lt;script&gt;alert(1)" in page
        and "<script>alert" not in page
        and "http" not in page.replace("http-equiv", "")
    )
    assert "data are synthetic" in page and "5-fold cross-validation" in page
    drawn = {path.stem for path in run.glob("figures/*.svg")}
    assert drawn >= {"confusion", "roc", "baselines", "loss", "accuracy", "flow"}
    assert all(f'href="figures/{name}.svg"' in page for name in drawn)


def test_a_folds_saved_model_gives_its_out_of_fold_predictions(six_stage):
    folder, run, _ = six_stage
    scans = load_sample(folder.root, TrainSettings()).scans
    expected = read_predictions(run).query("model == 'transformer_cnn' and fold == '2'")
    tested = scans.take(np.flatnonzero(np.isin(scans.ids, expected["scan_id"])))
    model = load_model(run / "folds" / "2")
    found = probabilities(model.logits(model.encode(tested)))
    np.testing.assert_allclose(found, expected.filter(like="p_"), atol=1e-6)


def test_a_finished_run_is_kept(six_stage):
    folder, run, _ = six_stage
    written = (run / "metrics.json").stat().st_mtime_ns
    assert "already holds" in adpipe("train", "--task", "six-stage", "-d", folder.root, "-o", run).output
    refused = adpipe("train", "--task", "CN-vs-AD", "-d", folder.root, "-o", run)
    assert refused.exit_code == 2 and "--overwrite" in refused.output
    assert (run / "metrics.json").stat().st_mtime_ns == written


def test_random_labels_score_at_chance_by_person_and_far_above_under_the_papers_protocol(tmp_path):
    folder = write_cohort(tmp_path / "derivatives", people_per_stage=25, scans_each=4, effect=0, n_regions=20)
    results = train(folder.root, tmp_path / "run", QUICK.replace(protocol="paper", folds=5))
    accuracy = results.models["transformer_cnn"].scores["accuracy"]
    assert accuracy.low < 0.5 and accuracy.value < 0.62
    assert results.inflated.evaluation.scores["accuracy"].value > 0.85
    assert "INFLATED" in results.summary() and "INFLATED" in (tmp_path / "run" / "report.html").read_text()


def test_a_clinical_effect_is_not_credited_to_the_scans(tmp_path):
    folder = write_cohort(tmp_path / "derivatives", people_per_stage=25, effect=0, moca_effect=3, series=False)
    results = train(folder.root, tmp_path / "run", QUICK)
    assert min(results.score(), results.score(model="clinical_only")) > 0.9 > 0.7 > results.score(model="linear")
    assert results.comparisons[0].verdict != "better"


@pytest.mark.parametrize("settings", [QUICK, QUICK.replace(harmonise="combat", swap_factor=2.0, linear_path=False)])
def test_nothing_fitted_depends_on_the_test_people(tmp_path, settings):
    sample = load_sample(write_cohort(tmp_path / "derivatives").root, settings)
    fold = make_folds(sample, settings)[0]

    def fit():
        outcome = FoldFit(sample, settings, True, True)(Job("", fold, tmp_path / "fold", None), "cpu")
        first_scan = {model: logits[0] for model, logits in outcome.logits.items()}
        # These baselines add the whole sample's class shares, which are the same for every scan.
        prior = log_prior(sample.labels, 2)
        evidence = {name: (first_scan[name] - prior).round(9) for name in ("clinical_only", "nuisance_only")}
        arrays = {name: array[0] if name == "attention" else array for name, array in outcome.arrays.items()}
        return arrays, first_scan | evidence | {"majority": None}

    before = fit()
    sample = replace(sample, labels=np.where(np.isin(np.arange(20), fold.test), 0, sample.labels))
    others = fold.test[1:]
    sample.scans.pearson[others] = sample.scans.robust[others] = np.eye(12)
    sample.scans.table.loc[others, ["age", "sex", "moca"]] = [500.0, "X", np.nan]
    np.testing.assert_equal(fit(), before)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_network_learns_what_no_linear_model_can(tmp_path, seed):
    settings = TrainSettings(clinical=False, robust=False, connectivity="pearson")
    sample = load_sample(write_cohort(tmp_path, people_per_stage=2, series=False).root, settings)
    sample = sample.take(np.arange(500) % 4)
    sample = replace(sample, scans=replace(sample.scans, groups=np.arange(500)))
    random = np.random.default_rng(0)
    sample.scans.pearson[:] = random.normal(scale=0.1, size=(500, 12, 12))
    # One class has a group of edges either raised or lowered.
    sample.scans.pearson[:, :4, 4:8] += (0.2 * sample.labels * random.choice([-1, 1], 500))[:, None, None]
    classifier = fitted(sample.take(np.arange(400)), settings.replace(seed=seed))
    test = sample.take(np.arange(400, 500))
    assert point_scores(test.labels, classifier.predict_proba(test.scans))["accuracy"] > 0.9


def test_hold_out_and_leave_site_out(tmp_path):
    folder = write_cohort(tmp_path / "derivatives", n_sites=3)
    settings = QUICK.replace(model="linear_path", clinical=False)
    held = train(folder.root, tmp_path / "held", settings.replace(split="hold-out"))
    assert held.models["linear_path"].n_groups == 6 and "clinical_only" not in held.models
    train(folder.root, tmp_path / "sites", settings.replace(split="leave-site-out"))
    table = read_predictions(tmp_path / "sites").merge(folder.read_scans()[["scan_id", "site"]])
    assert (table["fold"] == table["site"]).all() and table["scan_id"].nunique() == 20


def test_the_permutation_test_retrains_on_labels_shuffled_between_people(tmp_path):
    folder = write_cohort(tmp_path / "derivatives", scans_each=2, effect=2)
    settings = QUICK.replace(model="linear_path", clinical=False, permutations=9)
    sample = load_sample(folder.root, settings)
    shuffled = with_labels_permuted(sample, 0, 0).labels
    assert (shuffled[::2] == shuffled[1::2]).all() and shuffled.sum() == 20 and (shuffled != sample.labels).any()
    sites = sample.scans.sites
    unequal = replace(sample, labels=np.where(sites == "000", sample.labels, 1))
    assert with_labels_permuted(unequal, 0, 0).labels[sites != "000"].all()
    test = train(folder.root, tmp_path / "run", settings).permutation_test
    assert test.p_value == 0.1 and 0.3 < np.mean(test.shuffled_aucs) < 0.6


def test_a_killed_run_leaves_no_worker_and_resumes_to_the_same_result(tmp_path):
    folder = write_cohort(tmp_path / "derivatives")
    options = ["train", "-d", folder.root, "--epochs", "25", "--set", "patience=0", "--device", "cpu", "-o"]
    command = [sys.executable, "-m", "adpipe", *map(str, options), tmp_path / "killed", "--jobs", "2"]
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        while not any(tmp_path.glob("killed/unfinished/folds/?.json")):
            assert process.poll() is None
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    _, remaining = psutil.wait_procs(workers, timeout=5)
    assert len(workers) >= 2 and all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining)
    assert "already fitted" in adpipe(*options, tmp_path / "killed").output
    adpipe(*options, tmp_path / "unbroken")
    pd.testing.assert_frame_equal(
        read_predictions(tmp_path / "killed"), read_predictions(tmp_path / "unbroken"), atol=1e-4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "transformercnn"], "Did you mean 'transformer_cnn'"),
        (["--folds", "1"], "folds"),
        (["--set", "mlp=wide"], "layer widths"),
        (["--features", "age", "--no-clinical"], "Give one"),
        (["--harmonise", "combat", "--split", "leave-site-out"], "not seen"),
        (["-d", "nowhere"], "no processed scans"),
    ],
)
def test_bad_usage_is_refused(arguments, message):
    refused = adpipe("train", *arguments)
    assert refused.exit_code == 2 and message in refused.output


def test_a_device_that_is_not_there_is_refused(six_stage, tmp_path):
    with pytest.raises(AdpipeError, match="no device 'cuda:99'"):
        train(six_stage[0].root, tmp_path, device="cuda:99")


def test_one_telling_variable_among_many_is_found_by_the_baselines(tmp_path):
    folder = write_cohort(tmp_path / "derivatives", people_per_stage=40, effect=0, moca_effect=2, series=False)
    sample, random = load_sample(folder.root, QUICK), np.random.default_rng(0)
    noise = {f"history_{number}": random.normal(size=80) for number in range(60)}
    table = sample.scans.table.assign(
        **noise, mean_fd=sample.scans.table["moca"], site=random.integers(30, size=80).astype(str)
    )
    groups = sample.scans.features | dict.fromkeys(noise, "medical_history")
    sample = replace(sample, scans=replace(sample.scans, table=table, features=groups))
    tested = cross_validated(sample, QUICK.replace(model="linear_path"))
    best = point_scores(sample.labels, np.outer(table["moca"], [1, -1]))["auc"]
    for name in ("linear_path", "clinical_only", "nuisance_only"):
        assert point_scores(sample.labels, tested.probabilities(name))["auc"] > best - 0.04
