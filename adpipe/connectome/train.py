"""``adpipe train``: cross-validate a model beside its baselines, then fit it to the whole sample."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from adpipe._utils import files, tsv
from adpipe._utils.progress import log
from adpipe._utils.sideline import on_the_sideline
from adpipe.connectome import controls
from adpipe.connectome.cross_validation import FoldFit, FoldRecord, job_runner
from adpipe.connectome.final_model import save_final_model
from adpipe.connectome.models.baselines import TANGENT_LOGISTIC
from adpipe.connectome.results import RESEARCH_ONLY, Inflated, PermutationTest, Results, sample_warnings
from adpipe.connectome.sample.folds import folds_fingerprint, make_folds
from adpipe.connectome.sample.load import Sample, load_sample
from adpipe.connectome.scoring import predictions, score_run
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation import metrics, store
from adpipe.evaluation.fold_runner import Job, collect
from adpipe.evaluation.run_folder import FOLDS, METRICS, MODEL, PREDICTIONS, REPORT, RunFolder
from adpipe.evaluation.splits import Fold
from adpipe.nn.devices import check_device

# Work that is needed to resume, and not once the run is finished.
_SCRATCH = "scratch"
_REPORT = "adpipe.connectome.pages.report"


def train(
    derivatives: str | Path = "derivatives",
    output: str | Path | None = None,
    settings: TrainSettings | None = None,
    *,
    recipe: str | Path | None = None,
    estimators: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    **overrides: Any,
) -> Results:
    """Cross-validate a model beside its baselines, split by person, and then fit it to the whole sample.

    It predicts classes, a number or a conversion. The same call finishes an interrupted run, and returns a
    finished one without training again.

    Parameters
    ----------
    derivatives : path
        The folder that ``preprocess`` or ``import_connectomes`` wrote.
    output : path, optional
        The run folder; by default ``runs/<task>``.
    settings : TrainSettings, optional
    recipe : str or path, optional
        A named set of settings, such as ``"paper"``, or a TOML file with a ``[train]`` table.
    estimators : dict, optional
        scikit-learn classifiers or regressors, or scikit-survival's models, by name, to score on the same folds. One
        that holds a transformer of adpipe's is given the scans, and any other the model's own inputs.
    overwrite : bool
        Replace the run that is in ``output``.
    device : str
        ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. ``"auto"`` leaves to the CPU what it finishes sooner.
    jobs : int, optional
        Folds at once; by default one for each core, or up to eight on each GPU.
    **overrides
        Settings by name, such as ``task="CN-vs-AD"``. They outrank ``settings`` and ``recipe``.

    Returns
    -------
    Results
        What the run's ``metrics.json`` holds.
    """
    settings = TrainSettings.resolve(settings, recipe, overrides).for_model()
    estimators = estimators or {}
    check_device(device)
    run = RunFolder(output or Path("runs") / settings.run_name, "train")
    with job_runner(settings.has_network, device, jobs) as run_jobs:
        sample = load_sample(derivatives, settings)
        if estimators:
            from adpipe.connectome.models.foreign import check_estimators

            check_estimators(estimators, sample.outcome.kind)
        folds = make_folds(sample, settings)
        log.info("\n".join([*sample_warnings(sample.confounds, sample.circular, sample.target), repr(sample)]))
        parameters = {name: (repr(one), repr(one.get_params())) for name, one in estimators.items()}
        fingerprint = store.fingerprint(sample.fingerprint(), folds_fingerprint(folds), parameters)
        if not overwrite and run.holds(settings, fingerprint):
            log.info(f"{run.root} already holds this run, finished. --overwrite would train it again.")
            results = store.read_json(run.root / METRICS, Results)
        else:
            report = on_the_sideline(f"{_REPORT}:write_training_report", warm_up=f"{_REPORT}:warm_up")
            with report as write_report, run.start(settings, fingerprint, overwrite) as work:
                results = _Run(sample, folds, settings, estimators, work).finish(run_jobs, write_report)
    log.info(f"\n{results.summary()}\n{RESEARCH_ONLY}\nReport: {run.root / REPORT}")
    return results


class _Run:
    def __init__(
        self, sample: Sample, folds: Sequence[Fold], settings: TrainSettings, estimators: Mapping[str, Any], work: Path
    ) -> None:
        self.sample, self.settings, self.estimators, self.work = sample, settings, estimators, work
        with_reference = settings.connectivity == "tangent" and settings.model != TANGENT_LOGISTIC
        self.folds = FoldFit(sample, settings, True, with_reference, estimators).jobs(folds, work / FOLDS)
        everyone = Fold("all", np.arange(len(sample.labels)), np.empty(0, int))
        fit = FoldFit(sample, settings, True, with_reference)
        self.final = replace(self.folds[0], title="Final model", fold=everyone, stem=work / _SCRATCH / MODEL, fit=fit)
        self.inflated: _Control | None = None
        if settings.protocol == "paper":
            factor = settings.swap_factor or controls.PAPER_SWAP_FACTOR
            leaky = controls.augmented_before_splitting(sample, factor, settings.seed)
            by_sample = settings.replace(swap_factor=0.0, folds_from=None)
            self.inflated = _Control(leaky, by_sample, "Paper's protocol", work)
        self.shuffles = [
            _Control(controls.with_labels_permuted(sample, settings.seed, n), settings, f"Shuffle {n + 1}", work)
            for n in range(settings.permutations)
        ]

    def finish(self, run_jobs: Callable[[Sequence[Job]], None], write_report: Callable[..., None]) -> Results:
        extra = [job for control in (self.inflated, *self.shuffles) if control for job in control.jobs]
        # The longest job goes first.
        run_jobs([self.final, *self.folds, *extra])
        sample, tested = self.sample, collect(self.folds, FoldRecord)
        results = score_run(sample, self.settings, tested, list(self.estimators))
        results.derivatives = str(sample.scans.folder.root.absolute()) if sample.scans.folder else None
        if self.inflated:
            results.inflated = Inflated(evaluation=self.inflated.evaluation())
        if self.shuffles:
            real, shuffled = results.score() or 0.0, [control.main_score() for control in self.shuffles]
            p_value = (1 + sum(score >= real for score in shuffled)) / (1 + len(shuffled))
            results.permutation_test = PermutationTest(
                score=results.main_score, p_value=p_value, auc=real, shuffled_aucs=shuffled
            )
        save_final_model(self.work / MODEL, self.final.stem, sample, tested)
        tsv.write_frame(self.work / PREDICTIONS, predictions(sample, tested, list(results.models)))
        sample.write_lists(self.work)
        write_report(self.work, results, sample, tested)
        files.write_json(self.work / METRICS, results)
        shutil.rmtree(self.work / _SCRATCH)
        return results


class _Control:
    """The model alone, split and trained again on an altered sample."""

    def __init__(self, sample: Sample, settings: TrainSettings, title: str, work: Path) -> None:
        self.sample, self.model = sample, settings.model
        fit, folder = FoldFit(sample, settings, keep_model=False), work / _SCRATCH / "".join(filter(str.isalnum, title))
        self.jobs = fit.jobs(make_folds(sample, settings), folder, f"{title}, fold")

    def evaluation(self) -> metrics.Evaluation:
        tested = collect(self.jobs, FoldRecord)
        return self.sample.outcome.take(tested.rows).score(tested.logits[self.model], tested.rows).evaluation()

    def main_score(self) -> float:
        found = self.evaluation()
        return found.scores[found.main_score].value or 0.0
