"""One fold of a connectome model, for the fold runner."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from adpipe._utils.processes import can_fork
from adpipe._utils.sideline import on_the_sideline
from adpipe.connectome.age_gap import AgeBias
from adpipe.connectome.models import stored
from adpipe.connectome.models.baselines import Baselines, BaselinesDescription
from adpipe.connectome.models.model import ConnectomeModel
from adpipe.connectome.models.registry import MODELS
from adpipe.connectome.sample.load import Sample
from adpipe.connectome.settings import TrainSettings
from adpipe.evaluation import fold_runner
from adpipe.evaluation.fold_runner import Job, Outcome, fold_jobs
from adpipe.evaluation.splits import Fold
from adpipe.evaluation.spread import usable_threads
from adpipe.nn.devices import choose_devices

# Seconds of work below which starting workers costs more than it saves.
_WORTH_FORKING, _WORTH_SPAWNING = 0.5, 8.0
_LINEAR_SECONDS_A_SCAN = 0.002
# Among a fold's arrays, so that `explain` needs no torch for a network that has no say. Runs of 0.1.0 lack it.
ATTENTION = "attention"
_NETWORK_MODULES = [
    f"adpipe.connectome.models.{name}" for name in ("fitting", "networks.fused_attention", "networks.fused_conv")
]


class FoldRecord(msgspec.Struct, kw_only=True):
    """``folds/N.json``. The arrays beside it are the model's, and the test scans' logits under ``logits``."""

    name: str
    test_scans: list[str]
    n_parameters: int
    # The weight on the network's logits.
    trust: float
    # For the model alone, without the baselines.
    seconds: float
    history: dict[str, list[float]]
    classifier: stored.ClassifierDescription
    # From the inner folds, if the target is age.
    age_bias: AgeBias | None = None
    # Kept only for the final model, whose baselines ``predict`` scores too.
    baselines: BaselinesDescription | None = None


@dataclass(frozen=True)
class FoldFit:
    """Fits the model to a job's training scans, so nothing fitted can have seen a test person."""

    sample: Sample
    settings: TrainSettings
    baselines: bool = False
    tangent_logistic: bool = False
    estimators: Mapping[str, Any] = field(default_factory=dict)
    keep_model: bool = True
    # A folder in which the models of one sample share their fits.
    shared: Path | None = None

    def __call__(self, job: Job, device: str) -> Outcome:
        started = time.perf_counter()
        settings, training, test = self.settings, self.sample.take(job.fold.train), self.sample.take(job.fold.test)
        if self.sample.target == "site":
            settings = settings.replace(centre_sites=False)
        model = ConnectomeModel(settings, device, self.shared)
        model.fit_outcome(training.scans, training.outcome, checkpoint=job.checkpoint, title=job.title)
        logits = {}
        if len(test.scans):
            inputs = model.encode(test.scans)
            logits[settings.model] = model.logits(inputs)
        record = FoldRecord(
            name=job.fold.name,
            test_scans=test.scans.ids,
            n_parameters=model.n_parameters,
            trust=round(model.trust_, 4),
            seconds=time.perf_counter() - started,
            history=model.history_,
            classifier=stored.describe(model, training.outcome.kind, training.classes),
        )
        if settings.predicts_age and not training.classes:
            rows, predicted = model.held_out_
            record.age_bias = AgeBias.fit(training.labels[rows], predicted[:, 0])
        arrays = stored.arrays_of(model) if self.keep_model else {}
        if self.keep_model and len(test.scans) and (attention := model.attention(inputs)) is not None:
            arrays[ATTENTION] = attention
        if self.baselines:
            baselines = Baselines.fit(model, self.sample, training, self.tangent_logistic)
            if not len(test.scans):
                record.baselines = baselines.describe()
                return Outcome(logits, record, arrays | baselines.arrays())
            logits |= baselines.logits(model, inputs, test)
            for name, estimator in self.estimators.items():
                from adpipe.connectome.models.foreign import estimator_logits

                logits[name] = estimator_logits(estimator, model, training, test.scans, inputs)
        return Outcome(logits, record, arrays)

    def jobs(self, folds: Sequence[Fold], folder: Path, title: str = "Fold") -> list[Job]:
        return fold_jobs(self, folds, folder, title, MODELS[self.settings.model].graph_safe)


def run_jobs(
    jobs: Sequence[Job],
    device: str = "cpu",
    n_workers: int | None = None,
    on_cpu: Callable[..., None] = fold_runner.run_jobs,
) -> None:
    """Small jobs stay in this process, unless ``n_workers`` says otherwise; and on the CPU, unless ``device`` does."""
    waiting = [
        (job.fit.settings, len(job.fold.train)) for job in jobs if isinstance(job.fit, FoldFit) and not job.is_done
    ]
    networks = [settings.network_seconds(n_scans) for settings, n_scans in waiting]
    devices = choose_devices(device, max([sum(networks) / usable_threads(), *networks]))
    seconds = sum(networks) + _LINEAR_SECONDS_A_SCAN * sum(n_scans for _, n_scans in waiting)
    if devices == ["cpu"] and seconds < (_WORTH_FORKING if can_fork() else _WORTH_SPAWNING):
        n_workers = n_workers or 1
    (on_cpu if devices == ["cpu"] else fold_runner.run_jobs)(jobs, devices, n_workers, _modules(any(networks)))


@contextmanager
def job_runner(has_network: bool, device: str, n_workers: int | None) -> Iterator[Callable[[Sequence[Job]], None]]:
    """``run_jobs``, to be called once. torch is imported meanwhile, which takes as long as reading a small sample."""
    if not has_network:
        yield partial(run_jobs, device=device, n_workers=n_workers)
        return
    with on_the_sideline(f"{fold_runner.__name__}:run_jobs", *_modules(has_network), "joblib") as on_cpu:
        yield partial(run_jobs, device=device, n_workers=n_workers, on_cpu=on_cpu)


def _modules(has_network: bool) -> list[str]:
    return ["scipy.optimize", *(_NETWORK_MODULES if has_network else ())]
